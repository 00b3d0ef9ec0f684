//! Schedules the hosted actors that have no task of their own: the elements of an array on one rank, or its entities.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use tokio::time::Instant;

use crate::base::{SeededRng, lock};
use crate::rank::RankState;

/// The scheduler yields to the rank's other actors after this many time slices, or after `MAX_TIME`.
const MAX_SLICES: usize = 1024;
pub(crate) const MAX_TIME: Duration = Duration::from_micros(200);

/// The actors that are due to run. Their wakers may be called from any thread.
pub(crate) struct RunQueue {
    due: Mutex<Due>,
    is_random: bool,
}

struct Due {
    indices: VecDeque<usize>,
    scheduler: Option<Waker>,
    /// In the simulator, this picks the next actor at random.
    rng: Option<SeededRng>,
}

impl RunQueue {
    pub fn new(rng: Option<SeededRng>) -> Self {
        Self { is_random: rng.is_some(), due: Mutex::new(Due { indices: VecDeque::new(), scheduler: None, rng }) }
    }

    /// Whether the simulator chooses the order.
    #[inline]
    pub fn is_random(&self) -> bool {
        self.is_random
    }

    /// Returns true once in this many calls on average, if the simulator chooses the order. Otherwise returns false.
    #[inline]
    pub fn one_in(&self, calls: u64) -> bool {
        self.is_random && lock(&self.due).rng.as_mut().is_some_and(|rng| rng.among(1..=calls) == 1)
    }

    /// Runs actors for a while. `run` takes an index and the time, and returns the time at which the slice has ended.
    pub fn run(&self, rank_state: &RankState, waker: &Waker, mut run: impl FnMut(usize, Instant) -> Instant) {
        let mut clock = None;
        for _ in 0..MAX_SLICES {
            let Some(index) = self.next(waker) else { return };
            let (start, now) = clock.get_or_insert_with(|| (Instant::now(), Instant::now()));
            *now = run(index, *now);
            if *now - *start > MAX_TIME {
                break;
            }
        }
        // Without this, tokio would run this task again before it polls timers and the bridge.
        rank_state.poll();
        waker.wake_by_ref();
    }

    /// Takes the index of the next actor to run. If there is none, `waker` is woken when an actor becomes due.
    fn next(&self, waker: &Waker) -> Option<usize> {
        let Due { indices, scheduler, rng } = &mut *lock(&self.due);
        match (indices.len(), rng) {
            (0, _) => {
                indices.shrink_to(1024);
                *scheduler = Some(waker.clone());
                None
            }
            (count, Some(rng)) => indices.swap_remove_front(rng.among(0..=count as u64 - 1) as usize),
            (_, None) => indices.pop_front(),
        }
    }
}

pub(crate) struct QueueWaker {
    pub index: usize,
    is_due: AtomicBool,
    /// The actor's entries in the queue, beside the one that `is_due` stands for.
    extra_entries: AtomicU32,
    run_queue: Arc<RunQueue>,
}

impl QueueWaker {
    pub fn new(run_queue: &Arc<RunQueue>, index: usize) -> Arc<Self> {
        Arc::new(Self { index, is_due: false.into(), extra_entries: 0.into(), run_queue: run_queue.clone() })
    }

    /// Whether the actor has been woken, and has not had its place in the queue since.
    pub fn is_woken(&self) -> bool {
        self.is_due.load(Ordering::SeqCst)
    }

    /// Call this when the queue has given the actor a time slice. Returns [`Self::is_woken`] as it was.
    pub fn begin_slice(&self) -> bool {
        let extra = self.extra_entries.load(Ordering::Relaxed);
        self.extra_entries.store(extra.saturating_sub(1), Ordering::Relaxed);
        if extra > 0 { self.is_woken() } else { self.is_due.swap(false, Ordering::SeqCst) }
    }

    /// Gives the actor one more time slice, before all others. Only the rank's thread may call this.
    pub fn wake_first(&self) {
        self.extra_entries.fetch_add(1, Ordering::Relaxed);
        let Due { indices, scheduler, .. } = &mut *lock(&self.run_queue.due);
        indices.push_front(self.index);
        scheduler.take().into_iter().for_each(Waker::wake);
    }
}

impl Wake for QueueWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_due.swap(true, Ordering::SeqCst) {
            let Due { indices: due, scheduler, .. } = &mut *lock(&self.run_queue.due);
            due.push_back(self.index);
            scheduler.take().into_iter().for_each(Waker::wake);
        }
    }
}
