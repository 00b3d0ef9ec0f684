//! Freezes the actors of a `State` while they are saved or restored, and retries if one was active after all.

use std::cell::Cell;
use std::time::Duration;

use humantime::format_duration;
use tokio::time::Instant;

use super::state::State;
use crate::base::{Result, Site, ensure};
use crate::collective::Frozen;
use crate::rank::World;

/// The pause between two attempts starts at the first of these durations, and doubles up to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_secs(1)];

/// A task whose message is held may be forwarding what an actor sent it, or may go on sending for ever. For this long
/// the freeze assumes the former, and retries.
const GRACE: Duration = Duration::from_millis(250);

/// The attempts of one save or restore. All its async methods are collectives.
pub(super) struct ActorFreeze<'a> {
    world: &'a World,
    site: Site,
    start: Instant,
    limit: Duration,
    pause: Duration,
    /// `None` between attempts, and if there are no actors.
    frozen: Option<Frozen>,
    /// The reason why this attempt is invalid, if this rank knows of one.
    pub disturbance: Cell<Option<String>>,
}

impl<'a> ActorFreeze<'a> {
    pub fn new(world: &'a World, site: Site, limit: Duration) -> Self {
        Self { world, site, start: Instant::now(), limit, pause: PAUSES[0], frozen: None, disturbance: Cell::new(None) }
    }

    /// Begins an attempt, once no message is in flight and the actors are frozen.
    pub async fn begin(&mut self, state: &State<'_>) -> Result<()> {
        while state.actors().next().is_some() {
            let actors = state.actors().map(|actors| actors.listed().actor).collect();
            let frozen = self.world.freeze(actors, self.site, self.start, self.limit).await?;
            state.actors().for_each(|actors| actors.mark());
            let bridge = || self.world.rank_state().bridge();
            let waits_for_task = bridge().drain.has_held_task() && self.start.elapsed() < GRACE.min(self.limit / 2);
            let was_disturbed = waits_for_task || bridge().drain.was_disturbed();
            self.disturbance.set(was_disturbed.then(|| "messages keep arriving".into()));
            self.frozen = Some(frozen);
            if self.holds().await? {
                break;
            }
        }
        Ok(())
    }

    /// Ends an attempt. Returns false if it has to be repeated.
    pub async fn end(&mut self) -> Result<bool> {
        let holds = self.frozen.is_none() || self.holds().await?;
        self.frozen = None;
        Ok(holds)
    }

    /// Returns whether the freeze has held on all ranks. If not, the actors first get to run for a pause.
    async fn holds(&mut self) -> Result<bool> {
        let own = (self.disturbance.take(), self.start.elapsed() > self.limit);
        let join =
            |lower: (Option<String>, bool), higher: (Option<String>, bool)| (lower.0.or(higher.0), lower.1 | higher.1);
        let reserved = self.world.reserve_call("confirms that its actors have not changed".into(), self.site);
        let (Some(cause), is_late) = reserved.merge(Ok(own), join).await? else { return Ok(true) };
        self.frozen = None;
        let limit = format_duration(self.limit);
        ensure!(!is_late, Stall, "the actors have not become idle for a checkpoint in {limit}: {cause}");
        tokio::time::sleep(self.pause).await;
        self.pause = (2 * self.pause).min(PAUSES[1]);
        Ok(false)
    }
}
