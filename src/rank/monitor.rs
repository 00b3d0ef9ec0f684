//! Detects an actor or a task that blocks its rank's thread and never yields.
//!
//! A blocked rank cannot report anything itself. So each rank increments a heartbeat, and another thread checks that
//! the count advances.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use humantime::format_duration;

use super::settings::Settings;
use crate::base::{Result, error, lock, print_diagnostic};
use crate::bridge::{ActorId, RankStatus};
use crate::observe::milestone;

const PERIOD: Duration = Duration::from_millis(250);
/// A busy machine may keep a healthy thread waiting for nearly this long, so shorter limits are raised to it.
const SHORTEST: Duration = Duration::from_secs(2);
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
}

impl Monitor {
    pub fn start(settings: &Settings) -> Result<Self> {
        let (alive, ended) = mpsc::channel();
        let monitor = Self { ranks: Arc::default(), _alive: alive };
        let timeout = settings.watchdog.timeout.or(settings.is_sweep.then_some(SWEEP_TIMEOUT));
        let [warning, timeout] = [settings.watchdog.warning, timeout].map(|limit| limit.map(|time| time.max(SHORTEST)));
        let ranks = monitor.ranks.clone();
        let watch = move || {
            while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                lock(&ranks).retain_mut(|rank| rank.check(warning, timeout));
            }
        };
        if warning.or(timeout).is_some() {
            let thread = std::thread::Builder::new().name("watchdog".into()).spawn(watch);
            thread.map_err(|cause| error!(Launch, "cannot start the watchdog's thread: {cause}"))?;
        }
        Ok(monitor)
    }

    pub fn watch(&self, status: &Arc<RankStatus>) {
        lock(&self.ranks).push(Watched { status: Arc::downgrade(status), beats: None, blocked: Duration::ZERO });
    }
}

impl Watched {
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
            print_diagnostic(format_args!("warning: rank {} {}", status.rank, describe(&status, time)));
        }
        true
    }
}
