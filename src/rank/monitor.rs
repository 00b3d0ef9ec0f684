//! Detects an actor or a task that blocks its rank's thread and never yields.
//!
//! A blocked rank cannot report anything itself. So each rank increments a heartbeat, and another thread checks that
//! the count advances.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use humantime::format_duration;

use super::settings::{Settings, TransportKind};
use crate::base::{Result, error, lock, warn};
use crate::bridge::{ActorId, RankStatus};
use crate::observe::{milestone, stop_timed_out};

const PERIOD: Duration = Duration::from_millis(250);
/// A busy machine may keep a healthy thread waiting for nearly this long, so shorter limits are raised to it.
const SHORTEST: Duration = Duration::from_secs(2);
/// A rank that runs notices the end of its time to stop within this, and gives a better report.
const STOP_GRACE: Duration = Duration::from_secs(8);
/// The timeout in a sweep of seeds, which has no stall timeout unless one is set.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(20);

/// Returns text that completes the sentence "rank 3 ...".
fn describe(status: &RankStatus, time: Duration) -> String {
    let (actor, element) = status.heartbeat.last_actor();
    let name = lock(&status.actor_types).describe(ActorId(actor), element);
    let culprit = match name {
        Some(name) if status.heartbeat.is_in_hosted_actor() => name,
        Some(name) => format!("a task or a plain actix actor (the last remote message went to {name})"),
        None => "a task or a plain actix actor".into(),
    };
    format!(
        "has been blocked for over {} by {culprit}, which does not give the thread back; a loop of `ctx.notify` never \
         does, and one of `ctx.notify_later` or `do_send` does",
        format_duration(time)
    )
}

/// The thread that watches the ranks of one job in this process. The thread ends when the monitor is dropped.
pub(crate) struct Monitor {
    ranks: Arc<Mutex<Vec<Watched>>>,
    _alive: mpsc::Sender<()>,
}

struct Watched {
    status: Weak<RankStatus>,
    beats: Option<u64>,
    blocked: Duration,
    /// How long ago the job was asked to stop.
    stopping: Duration,
}

impl Monitor {
    pub fn start(settings: &Settings) -> Result<Self> {
        let (alive, ended) = mpsc::channel();
        let monitor = Self { ranks: Arc::default(), _alive: alive };
        let timeout = settings.watchdog.timeout.or(settings.is_sweep.then_some(SWEEP_TIMEOUT));
        let [warning, timeout] = [settings.watchdog.warning, timeout].map(|limit| limit.map(|time| time.max(SHORTEST)));
        // The simulator's clock is not this thread's.
        let is_simulated = settings.transport == Some(TransportKind::Sim);
        let stop_timeout = settings.watchdog.stop_timeout.filter(|_| !is_simulated);
        let ranks = monitor.ranks.clone();
        let watch = move || {
            while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                lock(&ranks).retain_mut(|rank| rank.check(warning, timeout) && rank.check_stop(stop_timeout));
            }
        };
        if warning.or(timeout).or(stop_timeout).is_some() {
            let thread = std::thread::Builder::new().name("watchdog".into()).spawn(watch);
            thread.map_err(|cause| error!(Launch, "cannot start the watchdog's thread: {cause}"))?;
        }
        Ok(monitor)
    }

    pub fn watch(&self, status: &Arc<RankStatus>) {
        lock(&self.ranks).push(Watched {
            status: Arc::downgrade(status),
            beats: None,
            blocked: Duration::ZERO,
            stopping: Duration::ZERO,
        });
    }

    pub fn forget(&self, status: &Arc<RankStatus>) {
        let ranks = &mut *lock(&self.ranks);
        let place = ranks.iter().position(|rank| rank.status.as_ptr() == Arc::as_ptr(status));
        place.inspect(|&place| drop(ranks.swap_remove(place)));
    }
}

impl Watched {
    /// Ends a job that has been asked to stop, and whose rank is too busy to notice that its time is up. Returns false
    /// then.
    fn check_stop(&mut self, timeout: Option<Duration>) -> bool {
        let status = self.status.upgrade().filter(|status| status.stop_request.initialized() && !status.is_embedded);
        let Some((status, timeout)) = status.zip(timeout) else { return true };
        self.stopping += PERIOD;
        if self.stopping < timeout + STOP_GRACE.min(timeout + SHORTEST) {
            return true;
        }
        let cause = match self.blocked >= SHORTEST {
            true => describe(&status, self.blocked),
            false => "computes, and does not await often enough to notice".into(),
        };
        status.abandon(stop_timed_out(timeout, format_args!(" this rank {cause}")).on_rank(status.rank.0));
        false
    }

    /// Returns false once the rank needs no more watching, because it has ended or timed out.
    fn check(&mut self, warning: Option<Duration>, timeout: Option<Duration>) -> bool {
        let Some(status) = self.status.upgrade() else { return false };
        let beats = status.heartbeat.beats();
        let has_moved = std::mem::replace(&mut self.beats, beats) != beats;
        self.blocked = if has_moved || beats.is_none() { Duration::ZERO } else { self.blocked + PERIOD };
        if let Some(timeout) = timeout.filter(|&timeout| self.blocked >= timeout) {
            status.abandon(error!(Stall, "this rank {}", describe(&status, timeout)).on_rank(status.rank.0));
            return false;
        }
        let reached = warning.and_then(|first| milestone(first, self.blocked));
        if let Some(time) = reached.filter(|&time| time + PERIOD > self.blocked) {
            warn(format_args!("rank {} {}", status.rank, describe(&status, time)));
        }
        true
    }
}
