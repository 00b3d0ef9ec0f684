//! One tokio runtime with a paused clock, on which the ranks run in time slices.
//!
//! Each rank has its own actix system on that runtime, whose tasks run only during the rank's slices. tokio's park hook
//! reports when the rank has nothing left to run, and ends the slice before tokio would advance the clock.
//!
//! A task that is woken outside its rank's slice (by a timer, by another thread, or by another rank through a shared
//! channel) wakes whichever future is in `block_on` at the time. The executor can therefore tell that *some* rank was
//! woken, but not which.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::time::Instant;

use crate::base::{Result, error, lock};
use crate::rank::RankState;
use crate::runtime::rank_thread::RankThread;

#[derive(Default)]
enum ExecutorState {
    #[default]
    Empty,
    /// A rank is running.
    Slice(Waker),
    /// No rank runs, and tokio advances the clock from timer to timer, up to the given instant.
    Interval(Waker, Option<Instant>),
    /// The park hook has ended the slice or the interval.
    Over { has_more: bool },
}

/// The state that the park hook shares with the executor, and with the thread that waits for the job.
#[derive(Default)]
pub(super) struct ParkHook {
    state: Mutex<ExecutorState>,
    nudged: Mutex<bool>,
}

impl ParkHook {
    fn on_park(&self) {
        let state = &mut *lock(&self.state);
        let (waker, has_more) = match state {
            ExecutorState::Slice(waker) => {
                (waker, RankState::current().is_some_and(|rank_state| rank_state.progress.on_park()))
            }
            ExecutorState::Interval(waker, Some(end)) if Instant::now() >= *end => (waker, false),
            _ => return,
        };
        waker.wake_by_ref();
        *state = ExecutorState::Over { has_more };
    }

    /// Ends the current interval, as a woken rank would. A nudge never interrupts a slice, so it changes nothing in a
    /// job that has no other threads. Nudges are needed because a job with other threads may miss a wake-up, and a
    /// deadlocked job would never leave its interval.
    pub fn nudge(&self) {
        *lock(&self.nudged) = true;
        if let ExecutorState::Interval(waker, _) = &*lock(&self.state) {
            waker.wake_by_ref();
        }
    }

    pub fn take_nudge(&self) -> bool {
        std::mem::take(&mut lock(&self.nudged))
    }
}

pub(super) struct SliceEnd {
    /// The rank has more to run.
    pub has_more: bool,
    /// Another rank may have been woken during the slice.
    pub may_have_woken: bool,
}

pub(super) struct Executor {
    pub runtime: Arc<Runtime>,
    pub park_hook: Arc<ParkHook>,
    start: Instant,
}

impl Executor {
    pub fn new(park_hook: Arc<ParkHook>) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let hook = park_hook.clone();
        builder.enable_all().start_paused(true).on_thread_park(move || hook.on_park());
        let runtime = builder.build().map_err(|cause| error!(Launch, "cannot start the simulator: {cause}"))?;
        Ok(Self { start: runtime.block_on(async { Instant::now() }), runtime: Arc::new(runtime), park_hook })
    }

    pub fn now(&self) -> Duration {
        let _entered = self.runtime.enter();
        self.start.elapsed()
    }

    /// Advances the clock within the current millisecond. tokio's timers fire only on whole milliseconds, so none
    /// fires.
    pub fn advance_to(&self, time: Duration) {
        let _entered = self.runtime.enter();
        if let Some(step) = time.checked_sub(self.start.elapsed()).filter(|step| !step.is_zero()) {
            let _only_yields_after_this =
                pin!(tokio::time::advance(step)).poll(&mut Context::from_waker(Waker::noop()));
        }
    }

    /// Advances the clock to the next whole millisecond, and fires the timers that are due.
    pub fn tick(&self) {
        let next = Duration::from_millis(self.now().as_millis() as u64 + 1);
        self.runtime.block_on(tokio::time::advance(next - self.now()));
    }

    /// Gives a rank one time slice, which lasts until it has nothing to run, or for `rounds` of tokio's rounds of 61
    /// tasks.
    pub fn run_slice(&self, rank_thread: &RankThread, rounds: u64) -> SliceEnd {
        let mut begun = 0;
        rank_thread.block_on(poll_fn(|cx| {
            let state = &mut *lock(&self.park_hook.state);
            match std::mem::take(state) {
                ExecutorState::Over { has_more } => Poll::Ready(SliceEnd { has_more, may_have_woken: begun > 1 }),
                _ if begun == rounds => Poll::Ready(SliceEnd { has_more: true, may_have_woken: true }),
                _ => {
                    *state = ExecutorState::Slice(cx.waker().clone());
                    begun += 1;
                    Poll::Pending
                }
            }
        }))
    }

    /// Lets the clock run to `end`, a whole millisecond. Returns true if a rank may have been woken, which ends the
    /// interval early.
    pub fn interval(&self, end: Option<Duration>) -> bool {
        let end = end.map(|end| self.start + end);
        self.runtime.block_on(async {
            // This timer wakes nobody. It only keeps tokio from advancing the clock past `end`.
            let mut stop = pin!(end.map(tokio::time::sleep_until));
            let _ = stop.as_mut().as_pin_mut().map(|stop| stop.poll(&mut Context::from_waker(Waker::noop())));
            poll_fn(|cx| {
                let state = &mut *lock(&self.park_hook.state);
                match std::mem::take(state) {
                    ExecutorState::Empty => {
                        *state = ExecutorState::Interval(cx.waker().clone(), end);
                        Poll::Pending
                    }
                    ended => Poll::Ready(!matches!(ended, ExecutorState::Over { .. })),
                }
            })
            .await
        })
    }
}
