//! One tokio runtime with a paused clock, on which the ranks take turns.
//!
//! Each rank has an actix system of its own there, whose tasks run only during its turn. tokio's park hook tells when
//! the rank has nothing left to run, and ends the turn before tokio would move the clock.
//!
//! A task that is woken outside its rank's turn (by a timer, by another thread, or by another rank through a shared
//! channel) wakes the future of `block_on`, whichever that is. So the stage can tell that *some* rank was *stirred*,
//! but not which.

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
    Turn(Waker),
    /// No rank runs, and tokio moves the clock from timer to timer, up to this moment.
    Interval(Waker, Option<Instant>),
    /// The hook has ended the scene.
    Over {
        has_more: bool,
    },
}

/// What the park hook shares with the stage, and with the thread that waits for the job.
#[derive(Default)]
pub(super) struct ParkHook {
    state: Mutex<ExecutorState>,
    nudged: Mutex<bool>,
}

impl ParkHook {
    fn on_park(&self) {
        let state = &mut *lock(&self.state);
        let (waker, has_more) = match state {
            ExecutorState::Turn(waker) => {
                (waker, RankState::current().is_some_and(|rank_state| rank_state.progress.on_park()))
            }
            ExecutorState::Interval(waker, Some(end)) if Instant::now() >= *end => (waker, false),
            _ => return,
        };
        waker.wake_by_ref();
        *state = ExecutorState::Over { has_more };
    }

    /// Ends an interval, as a stirred rank would. It never disturbs a turn, so it changes nothing in a job that has no
    /// other threads. One that has may have missed a wake, and one that is stuck would never come back.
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

pub(super) struct Turn {
    /// The rank has more to run.
    pub has_more: bool,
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

    /// Moves the clock within one millisecond. tokio's timers end only on whole ones, so none does.
    pub fn advance_to(&self, time: Duration) {
        let _entered = self.runtime.enter();
        if let Some(step) = time.checked_sub(self.start.elapsed()).filter(|step| !step.is_zero()) {
            let _only_yields_after_this =
                pin!(tokio::time::advance(step)).poll(&mut Context::from_waker(Waker::noop()));
        }
    }

    /// Moves the clock to the next whole millisecond, and ends its timers.
    pub fn tick(&self) {
        let next = Duration::from_millis(self.now().as_millis() as u64 + 1);
        self.runtime.block_on(tokio::time::advance(next - self.now()));
    }

    /// Runs a rank until it has nothing to run, or for this many of tokio's rounds of 61 tasks.
    pub fn turn(&self, rank_thread: &RankThread, rounds: u64) -> Turn {
        let mut begun = 0;
        rank_thread.block_on(poll_fn(|cx| {
            let state = &mut *lock(&self.park_hook.state);
            match std::mem::take(state) {
                ExecutorState::Over { has_more } => Poll::Ready(Turn { has_more, may_have_woken: begun > 1 }),
                _ if begun == rounds => Poll::Ready(Turn { has_more: true, may_have_woken: true }),
                _ => {
                    *state = ExecutorState::Turn(cx.waker().clone());
                    begun += 1;
                    Poll::Pending
                }
            }
        }))
    }

    /// Lets the clock run to `end`, a whole millisecond. True if a rank may have been stirred, which ends it early.
    pub fn interval(&self, end: Option<Duration>) -> bool {
        let end = end.map(|end| self.start + end);
        self.runtime.block_on(async {
            // It wakes nobody, and only keeps tokio from moving the clock any further.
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
