//! The part of a bridge that all threads of its rank can read and change.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use rustc_hash::FxHashSet;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::address::{ActorId, Address};
use super::inbound::ActorTypes;
use crate::base::{Error, JobStatus, Rank, RunningCode, Topology, lock};
use crate::observe::{Activity, Heartbeat, Meters, Notes, Recorder, WaitClock};

thread_local! {
    /// The status of the rank that runs on this thread. The pointer is only compared.
    static CURRENT: Cell<*const RankStatus> = const { Cell::new(std::ptr::null()) };
}

/// A rank remembers this many stopped actors. If it sends to one that it has forgotten, it is told again.
const REMEMBERED: usize = 4096;

/// The actors that a sender knows to have stopped.
#[derive(Default)]
pub(crate) struct StoppedActors {
    addresses: FxHashSet<Address>,
    oldest_first: VecDeque<Address>,
    /// The arrays that this rank has closed. They are never forgotten, because no rank could report them again.
    pub closed: FxHashSet<ActorId>,
}

impl StoppedActors {
    pub fn insert(&mut self, address: Address) {
        let address = address.plain();
        if self.addresses.insert(address) {
            self.oldest_first.push_back(address);
        }
        if self.oldest_first.len() > REMEMBERED {
            self.oldest_first.pop_front().inspect(|oldest| _ = self.addresses.remove(oldest));
        }
    }

    pub fn contains(&self, address: Address) -> bool {
        let address = address.plain();
        self.addresses.contains(&address) || address.element().is_some() && self.closed.contains(&address.actor)
    }
}

#[derive(Default)]
pub(crate) struct RankStatus {
    pub rank: Rank,
    pub size: usize,
    pub topology: Arc<Topology>,
    pub queue_limit: u64,
    /// Whether the host has more ranks than cores, so that a rank that spins delays one that has work.
    pub is_crowded: bool,
    /// Whether the rank runs on a thread of the user's program, and only inside `block_on`.
    pub is_embedded: bool,
    pub clock: WaitClock,
    pub notes: Notes,
    /// Set once the job has been asked to stop. Unlike a `watch` channel, this wakes its waiters in a deterministic
    /// order.
    pub stop_request: SetOnce<()>,
    pub heartbeat: Heartbeat,
    pub meters: Meters,
    pub actor_types: Mutex<ActorTypes>,
    pub stopped: Mutex<StoppedActors>,
    job: Arc<JobStatus>,
    recorder: Option<Arc<Recorder>>,
    /// Counts the reasons why the rank is not quiescent, although its thread may have nothing to run.
    holds: AtomicUsize,
    full_flows: Mutex<FxHashSet<Address>>,
    progress: OnceLock<Waker>,
}

impl RankStatus {
    pub fn new(rank: Rank, size: usize, job: Arc<JobStatus>, recorder: Option<Recorder>) -> Self {
        Self { rank, size, job, recorder: recorder.map(Arc::new), ..Self::default() }
    }

    /// Records which rank runs on this thread from now on.
    pub fn set_current(status: Option<&Self>) {
        CURRENT.set(status.map_or(std::ptr::null(), std::ptr::from_ref));
    }

    /// Whether this rank runs on the calling thread.
    #[inline]
    pub fn is_current(&self) -> bool {
        std::ptr::eq(CURRENT.get(), self)
    }

    #[inline]
    pub fn is_any_current() -> bool {
        !CURRENT.get().is_null()
    }

    pub fn has_failed(&self) -> bool {
        self.job.failure().is_some()
    }

    /// Fails the job with this error.
    pub fn fail(&self, error: Error) {
        self.job.fail(error.on_rank(self.rank.0));
    }

    /// Fails the job because this rank's thread is permanently blocked.
    pub fn abandon(&self, error: Error) {
        // The blocked thread is the caller's own, so nothing could return the error.
        if self.is_embedded {
            error.report();
            std::process::exit(1);
        }
        self.job.abandon(error);
    }

    /// See [`RunningCode::run`].
    #[inline(always)]
    pub fn run_as<R>(&self, code: RunningCode, work: impl FnOnce() -> R) -> R {
        code.run(|panic| self.fail(panic), work)
    }

    #[inline]
    pub fn recorder(&self) -> Option<&Arc<Recorder>> {
        self.recorder.as_ref()
    }

    #[inline]
    pub fn is_traced(&self) -> bool {
        self.recorder().is_some_and(|recorder| recorder.keeps_spans())
    }

    /// Returns the start time of a span if the rank is recorded, and otherwise `None` at almost no cost.
    #[inline]
    pub fn start_span(&self) -> Option<Instant> {
        self.recorder().map(|_| Instant::now())
    }

    #[inline]
    pub fn end_span(&self, start: Option<Instant>, activity: Activity, name: impl Display) {
        if let Some((start, recorder)) = start.zip(self.recorder()) {
            recorder.record(activity, &name, start, None);
        }
    }

    /// Records whether a flow can take a message, for [`Self::has_credit`] on other threads.
    pub fn note_room(&self, flow: Address, has_room: bool) {
        let mut full = lock(&self.full_flows);
        if has_room {
            full.remove(&flow)
        } else {
            full.insert(flow)
        };
    }

    #[inline]
    pub fn register_progress(&self, waker: &Waker) {
        self.progress.get_or_init(|| waker.clone());
    }

    pub fn wake_progress(&self) {
        if let Some(waker) = self.progress.get() {
            waker.wake_by_ref();
        }
    }

    #[inline]
    pub fn hold(&self) {
        self.holds.fetch_add(1, Ordering::SeqCst);
    }

    /// Releases a hold. The rank's own thread checks the holds before it parks, but any other thread has to wake it.
    #[inline]
    pub fn release(&self) {
        if self.holds.fetch_sub(1, Ordering::SeqCst) == 1 && !self.is_current() {
            self.wake_progress();
        }
    }

    pub fn is_held(&self) -> bool {
        self.holds.load(Ordering::SeqCst) > 0
    }

    /// Whether a flow has credit, as far as another thread can know. Returns `None` if the actor has stopped or its
    /// rank does not exist.
    pub fn has_credit(&self, to: Address) -> Option<bool> {
        // Only the bridge knows where an element lives, so any full flow to its array counts.
        let is_shared = |full: &Address| to.element().is_some() && full.element().is_none() && full.actor == to.actor;
        let is_full = lock(&self.full_flows).iter().any(|full| *full == to || is_shared(full));
        (to.rank().0 < self.size && !lock(&self.stopped).contains(to)).then_some(!is_full)
    }
}
