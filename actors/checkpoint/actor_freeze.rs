//! Freezes the actors of a `State` while they are saved or restored, and retries if one was active after all.

use std::cell::Cell;
use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::state::State;
use crate::base::{Result, Site, ensure};
use crate::bridge::Clients;
use crate::collective::Frozen;
use crate::rank::World;

/// The pause between two attempts starts at the first of these durations, and doubles up to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_secs(1)];

/// The freeze retries for as long as a task forwards an actor's data. [`Clients`] may go on sending for ever, so it
/// retries for those only until its pauses for them add up to this. Only pauses count, because a task cannot send
/// while the call waits for a late rank, a slow handler or the disk.
const GRACE: Duration = Duration::from_millis(250);

/// What some ranks know of an attempt.
#[derive(Serialize, Deserialize)]
struct Outcome {
    disturbance: Option<String>,
    is_late: bool,
    waits_for_task: bool,
}

impl Outcome {
    fn join(self, higher: Self) -> Self {
        Self {
            disturbance: self.disturbance.or(higher.disturbance),
            is_late: self.is_late || higher.is_late,
            waits_for_task: self.waits_for_task || higher.waits_for_task,
        }
    }
}

/// The attempts of one save or restore. All its async methods are collectives.
pub(super) struct ActorFreeze<'a> {
    world: &'a World,
    site: Site,
    start: Instant,
    limit: Duration,
    pause: Duration,
    /// What is left of [`GRACE`]. It is the same on all ranks.
    grace: Duration,
    clients: Clients,
    /// `None` between attempts, and if there are no actors.
    frozen: Option<Frozen>,
    /// The reason why this attempt is invalid, if this rank knows of one.
    pub disturbance: Cell<Option<String>>,
}

impl<'a> ActorFreeze<'a> {
    pub fn new(world: &'a World, site: Site, limit: Duration) -> Self {
        let start = Instant::now();
        Self {
            world,
            site,
            start,
            limit,
            pause: PAUSES[0],
            grace: GRACE,
            clients: Clients::default(),
            frozen: None,
            disturbance: Cell::new(None),
        }
    }

    /// Begins an attempt, once no message is in flight and the actors are frozen.
    pub async fn begin(&mut self, state: &State<'_>) -> Result<()> {
        while state.actors().next().is_some() {
            let actors = state.actors().map(|actors| actors.listed().actor).collect();
            let frozen = self.world.freeze(actors, self.site, self.start, self.limit).await?;
            state.actors().for_each(|actors| actors.mark());
            if self.has_forwarder() {
                // A task that a timer wakes gets time to show that it is a client.
                tokio::time::sleep(self.pause / 4).await;
            }
            let waits_for_task = self.judge();
            self.frozen = Some(frozen);
            if self.holds(waits_for_task).await? {
                break;
            }
        }
        Ok(())
    }

    fn has_forwarder(&self) -> bool {
        self.world.rank_state().bridge().drain.held_tasks().is_some_and(|held| !self.clients.sent_all(held))
    }

    /// Sets the disturbance from what this rank has seen of the drain. Returns whether a retry uses up the grace.
    fn judge(&mut self) -> bool {
        let has_forwarder = self.has_forwarder();
        let bridge = self.world.rank_state().bridge();
        let held = bridge.drain.held_tasks().expect("the actors are frozen");
        self.clients.learn(held);
        let has_time = !self.grace.is_zero() && self.start.elapsed() < self.limit / 2;
        let waits_for_task = has_time && !held.is_empty();
        self.disturbance.set(if has_forwarder {
            Some(format!("tasks on rank {} keep sending messages that actors may have given them", self.world.rank()))
        } else {
            (waits_for_task || bridge.drain.was_disturbed()).then(|| "messages keep arriving".into())
        });
        waits_for_task
    }

    /// Ends an attempt. Returns false if it has to be repeated.
    pub async fn end(&mut self) -> Result<bool> {
        let holds = self.frozen.is_none() || self.holds(false).await?;
        self.frozen = None;
        Ok(holds)
    }

    /// Returns whether the freeze has held on all ranks. If not, the actors first get to run for a pause.
    async fn holds(&mut self, waits_for_task: bool) -> Result<bool> {
        let is_late = self.start.elapsed() > self.limit;
        let own = Outcome { disturbance: self.disturbance.take(), is_late, waits_for_task };
        let reserved = self.world.reserve_call("confirms that its actors have not changed".into(), self.site);
        let Outcome { disturbance, is_late, waits_for_task } = reserved.merge(Ok(own), Outcome::join).await?;
        let Some(cause) = disturbance else { return Ok(true) };
        self.frozen = None;
        let limit = format_duration(self.limit);
        ensure!(!is_late, Stall, "the actors have not become idle for a checkpoint in {limit}: {cause}");
        tokio::time::sleep(self.pause).await;
        if waits_for_task {
            self.grace = self.grace.saturating_sub(self.pause);
        }
        self.pause = (2 * self.pause).min(PAUSES[1]);
        Ok(false)
    }
}
