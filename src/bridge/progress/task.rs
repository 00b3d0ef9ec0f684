//! The progress loop: a task on the rank's thread that polls the bridge, and *rests* (stops waking itself) when idle.
//!
//! While the loop spins it wakes itself, and the thread never parks. So when tokio is about to park the thread, the
//! loop is resting and no other task can run. That is the one moment at which a rank knows that it is idle, and at
//! which it can sleep for less than tokio's timer resolution of 1 ms without keeping a task waiting.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::backoff::{LONGEST_SLEEP, Situation, WaitHistory, polls_after, should_rest, sleep_after};
use super::contention::Contention;
use super::thread_burst::ThreadBurst;
use crate::bridge::address::Address;
use crate::bridge::state::Bridge;
use crate::bridge::status::RankStatus;
use crate::transport::WakeMode;

const TIMER_STEP: Duration = Duration::from_millis(1);

/// The clock is read only after this many idle iterations. Most waits for an answer are shorter.
const UNTIMED_ITERATIONS: u32 = 8;

/// Work outside the bridge, such as a GPU's, that must be polled for completion. The progress loop does so in every
/// iteration that polls the transport.
pub(crate) trait Poller {
    /// Returns true if any work has begun or ended since the last call.
    fn poll(&self) -> bool;

    fn is_busy(&self) -> bool;

    /// Called when the rank stops running on this thread for now. The thread may belong to an embedding program, which
    /// has a current GPU of its own.
    fn leave_thread(&self);
}

/// What the progress loop shares with the other tasks of its thread.
pub(crate) struct ProgressState {
    status: Arc<RankStatus>,
    bridge: RefCell<Bridge>,
    /// Whether this rank has opened the [`ThreadBurst`].
    has_burst: Cell<bool>,
    pub poller: OnceCell<Arc<dyn Poller>>,
    /// How long the thread should sleep the next time that it has nothing to run.
    nap: Cell<Option<Duration>>,
    /// Whether the thread has had nothing to run since the bridge last had work.
    has_parked: Cell<bool>,
}

impl ProgressState {
    pub fn new(bridge: Bridge) -> Self {
        let status = bridge.outbound.port.status.clone();
        Self {
            status,
            bridge: RefCell::new(bridge),
            has_burst: false.into(),
            poller: OnceCell::new(),
            nap: None.into(),
            has_parked: false.into(),
        }
    }

    /// Borrows the bridge, and ends the rank's burst first.
    #[inline(always)]
    pub fn bridge(&self) -> RefMut<'_, Bridge> {
        if self.has_burst.get() {
            self.end_idle_burst();
        }
        self.bridge.borrow_mut()
    }

    /// The burst is in use if the caller is the `Serialize` of its next message. That message then ends it.
    #[inline(never)]
    fn end_idle_burst(&self) {
        ThreadBurst::with(|burst| self.end_burst(burst)).unwrap_or_else(ThreadBurst::mark_stale);
    }

    /// Called when the rank stops running on this thread for now.
    pub fn leave_thread(&self) {
        if self.has_burst.get() {
            self.end_idle_burst();
        }
        self.poller.get().inspect(|poller| poller.leave_thread());
    }

    #[inline(always)]
    pub fn end_burst(&self, burst: &mut ThreadBurst) {
        if self.has_burst.take() {
            burst.close(&mut self.bridge.borrow_mut());
        }
    }

    /// See [`ThreadBurst::open_after`].
    #[inline(always)]
    pub fn open_burst(&self, burst: &mut ThreadBurst, bridge: &mut Bridge, to: Address) {
        self.has_burst.set(burst.open_after(to, bridge));
    }

    /// Returns true if any work on the device has begun or ended.
    #[inline]
    pub fn poll_device(&self) -> bool {
        self.poller.get().is_some_and(|poller| poller.poll())
    }

    /// Runs the actors and callbacks that are ready, which borrow the bridge themselves. Returns true if an actor ran.
    #[inline]
    fn run_due(&self, mut bridge: RefMut<'_, Bridge>) -> bool {
        let count = bridge.inbound.due.len();
        let first = bridge.inbound.due.pop();
        drop(bridge);
        first.inspect(|receiver| receiver.run());
        for _ in 1..count {
            let receiver = self.bridge().inbound.due.pop();
            receiver.inspect(|receiver| receiver.run());
        }
        while let Some(callback) = { self.bridge().port().callbacks.pop() } {
            callback();
        }
        count > 0
    }

    /// Called when the thread has nothing to run. Returns true if the rank has frozen its actors or reported to a wave,
    /// which gives it more to do.
    pub fn on_park(&self) -> bool {
        let bridge = &mut *self.bridge();
        let nap = self.nap.take();
        if can_freeze(bridge) {
            bridge.drain.freeze_and_report(&mut bridge.outbound.port);
            return true;
        }
        if can_report(bridge) {
            bridge.quiescence.report(&mut bridge.outbound.port);
            return true;
        }
        self.has_parked.set(true);
        if let Some(nap) = nap
            && let Some(sleeper) = bridge.port().sleeper.take()
        {
            std::thread::sleep(nap);
            sleeper.wake();
        }
        false
    }
}

fn can_report(bridge: &Bridge) -> bool {
    bridge.quiescence.waves.is_due() && !bridge.is_held() && bridge.drain.gate.is_empty() && !bridge.drain.is_active()
}

fn can_freeze(bridge: &Bridge) -> bool {
    bridge.drain.wants_idleness() && !bridge.is_held()
}

/// See [`Situation::wave`].
fn awaited_wave(bridge: &Bridge) -> Option<bool> {
    if can_freeze(bridge) {
        return Some(bridge.drain.waves.is_early());
    }
    can_report(bridge).then(|| bridge.quiescence.waves.is_early())
}

pub(crate) struct Progress {
    state: Rc<ProgressState>,
    /// Whether a handler has just sent something, so that an answer is likely.
    conversing: bool,
    /// Set when transfers have just ended. The tasks that they woke pass the next ones from actor to actor, and polling
    /// the transport would only delay them. So the next iteration only calls `poll_local`.
    skips_transport: bool,
    idle_iterations: u32,
    idle_since: Option<Instant>,
    history: WaitHistory,
    timer: Pin<Box<Sleep>>,
    contention: Contention,
}

impl Progress {
    pub fn new(state: Rc<ProgressState>) -> Self {
        Self {
            contention: Contention::new(!state.status.is_crowded),
            state,
            conversing: false,
            skips_transport: false,
            idle_iterations: 0,
            idle_since: None,
            history: WaitHistory::default(),
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
        }
    }

    /// Whether spinning would take the core from a thread that has work.
    #[inline]
    fn is_crowded(&self) -> bool {
        self.state.status.is_crowded || self.contention.is_contended()
    }

    /// Returns true if the loop can rest, in which case it has arranged to be woken.
    fn try_rest(&mut self, bridge: &mut Bridge, cx: &mut Context<'_>) -> bool {
        let is_computing = self.state.poller.get().is_some_and(|poller| poller.is_busy());
        let situation = Situation {
            crowded: self.is_crowded(),
            sleeps_early: self.history.expects_long_wait()
                && bridge.port().links.transport().wake_mode() != WakeMode::Polled,
            transferring: bridge.port().links.transport().transferring().or(is_computing.then_some(0)),
            wave: awaited_wave(bridge),
        };
        if self.idle_iterations < UNTIMED_ITERATIONS && !should_rest(Duration::ZERO, situation) {
            return false;
        }
        let now = Instant::now();
        self.contention.update(now);
        let idle = now - *self.idle_since.get_or_insert(now);
        if !should_rest(idle, situation) {
            return false;
        }
        let must_poll = is_computing || bridge.port().links.has_unflushed();
        let sleep = match bridge.port().links.transport().notify(cx.waker()) {
            WakeMode::Wakes if !must_poll => None,
            WakeMode::WakesForTraffic if !must_poll => Some(LONGEST_SLEEP),
            _ => Some(sleep_after(idle, situation)),
        };
        if let Some(sleep) = sleep {
            self.state.nap.set((sleep < TIMER_STEP).then_some(sleep));
            if self.timer.is_elapsed() || self.timer.deadline() > now + sleep + TIMER_STEP {
                self.timer.as_mut().reset(now + sleep);
            }
            if self.timer.as_mut().poll(cx).is_ready() {
                return false;
            }
        }
        bridge.port().sleeper = Some(cx.waker().clone());
        true
    }
}

impl Future for Progress {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if std::mem::take(&mut self.skips_transport) {
            self.state.bridge().poll_local();
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let state = self.state.clone();
        state.status.register_progress(cx.waker());
        state.status.heartbeat.beat();
        let device_had_news = state.poll_device();
        let mut bridge = state.bridge();
        bridge.port().sleeper = None;
        let crowded = self.is_crowded();
        let conversing = std::mem::take(&mut self.conversing);
        let polls = if crowded { 1 } else { polls_after(self.idle_iterations, conversing) };
        let has_due = |bridge: &Bridge| !bridge.inbound.due.is_empty() || !bridge.outbound.port.callbacks.is_empty();
        if bridge.poll() || device_had_news || has_due(&bridge) || bridge.spin(polls - 1, conversing) {
            self.idle_iterations = 0;
            if let Some(since) = self.idle_since.take()
                && state.has_parked.take()
            {
                self.history.add(since.elapsed());
            }
            self.skips_transport = bridge.inbound.due.is_empty() && has_due(&bridge);
            self.conversing = state.run_due(bridge) && state.bridge().poll_local();
        } else {
            self.idle_iterations = self.idle_iterations.saturating_add(1);
            if self.try_rest(&mut bridge, cx) {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
