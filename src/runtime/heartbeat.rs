//! Notices an actor or a task that never gives its rank's thread back.
//!
//! Such a rank can report nothing itself. So it counts its turns, and another thread looks whether the count moves.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use humantime::format_duration;

use super::settings::Settings;
use crate::base::{Result, error, lock, say};
use crate::bridge::ActorId;
use crate::observe::milestone;
use crate::rank::RankHandle;

const PERIOD: Duration = Duration::from_millis(250);
/// A busy machine may keep a healthy thread waiting for nearly this long, so shorter limits are raised to it.
const SHORTEST: Duration = Duration::from_secs(2);
/// In a sweep, which has no stall timeout unless one is set.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(20);

/// What has the rank's thread.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum ThreadOwner {
    /// The closure may compute for as long as it likes, and so may the host of an embedded rank.
    Unwatched,
    HostedActor,
    Task,
}

/// Only the rank's own thread writes it.
#[derive(Default)]
pub(crate) struct Heartbeat {
    beats: AtomicU64,
    occupant: AtomicU8,
    /// The last actor that ranktor has run.
    actor: AtomicU64,
    /// If that is an array: one more than the index of the element.
    element: AtomicUsize,
}

impl Heartbeat {
    #[inline]
    pub fn beat(&self) {
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
    }

    #[inline(always)]
    pub fn during<R>(&self, occupant: ThreadOwner, work: impl FnOnce() -> R) -> R {
        let outer = self.occupant.load(Relaxed);
        self.beat();
        self.occupant.store(occupant as u8, Relaxed);
        let result = work();
        self.occupant.store(outer, Relaxed);
        result
    }

    #[inline]
    pub fn note_actor(&self, actor: ActorId) {
        self.actor.store(actor.0, Relaxed);
        self.element.store(0, Relaxed);
    }

    #[inline]
    pub fn note_element(&self, index: usize) {
        self.beat();
        self.element.store(index + 1, Relaxed);
    }
}

/// Completes "rank 3 ...".
fn describe(handle: &RankHandle, time: Duration) -> String {
    let Heartbeat { occupant, actor, element, .. } = &handle.heartbeat;
    let name = lock(&handle.actor_types).describe(ActorId(actor.load(Relaxed)), element.load(Relaxed).checked_sub(1));
    let culprit = match name {
        Some(name) if occupant.load(Relaxed) == ThreadOwner::HostedActor as u8 => name,
        Some(name) => format!("a task or a plain actix actor (the last remote message went to {name})"),
        None => "a task or a plain actix actor".into(),
    };
    format!(
        "has been blocked for over {} by {culprit}, which does not give the thread back; a loop of `ctx.notify` never \
         does, and one of `ctx.notify_later` or `do_send` does",
        format_duration(time)
    )
}

/// The thread that watches the ranks of one job in this process. It ends when this is dropped.
pub(crate) struct Monitor {
    ranks: Arc<Mutex<Vec<Watched>>>,
    _alive: mpsc::Sender<()>,
}

struct Watched {
    handle: Weak<RankHandle>,
    beats: u64,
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
                lock(&ranks).retain_mut(|rank| rank.look(warning, timeout));
            }
        };
        if warning.or(timeout).is_some() {
            let thread = std::thread::Builder::new().name("watchdog".into()).spawn(watch);
            thread.map_err(|cause| error!(Launch, "cannot start the watchdog's thread: {cause}"))?;
        }
        Ok(monitor)
    }

    pub fn watch(&self, handle: &Arc<RankHandle>) {
        lock(&self.ranks).push(Watched { handle: Arc::downgrade(handle), beats: 0, blocked: Duration::ZERO });
    }
}

impl Watched {
    /// False once there is nothing more to see.
    fn look(&mut self, warning: Option<Duration>, timeout: Option<Duration>) -> bool {
        let Some(handle) = self.handle.upgrade() else { return false };
        let beats = handle.heartbeat.beats.load(Relaxed);
        let is_unwatched = handle.heartbeat.occupant.load(Relaxed) == ThreadOwner::Unwatched as u8;
        let has_moved = std::mem::replace(&mut self.beats, beats) != beats;
        self.blocked = if has_moved || is_unwatched { Duration::ZERO } else { self.blocked + PERIOD };
        if let Some(timeout) = timeout.filter(|&timeout| self.blocked >= timeout) {
            handle.job.abandon(error!(Stall, "this rank {}", describe(&handle, timeout)).on_rank(handle.rank.0));
            return false;
        }
        let reached = warning.and_then(|first| milestone(first, self.blocked));
        if let Some(time) = reached.filter(|&time| time + PERIOD > self.blocked) {
            say(format_args!("warning: rank {} {}", handle.rank, describe(&handle, time)));
        }
        true
    }
}
