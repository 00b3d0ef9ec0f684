//! The progress loop: a task on the rank's thread that turns the bridge, and rests when there is nothing to do.
//!
//! While it spins it wakes itself, and the thread never parks. So when tokio is about to park the thread, the loop is
//! resting and no other task can run. That is the one moment at which a rank knows that it is idle, and at which it
//! can sleep for less than tokio's millisecond without keeping a task waiting.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::backoff::{Situation, polls_after, should_rest, sleep_after};
use super::contention::Contention;
use crate::bridge::state::Bridge;
use crate::bridge::wire::Completion;
use crate::rank::RankState;
use crate::remote::ActorTask;
use crate::transport::Notice;

const TIMER_STEP: Duration = Duration::from_millis(1);

/// Idle turns before the clock is read. Most waits in a conversation are shorter.
const UNTIMED_TURNS: u32 = 8;

/// What a turn has made ready. It uses the bridge itself, so it runs after the turn.
#[derive(Default)]
pub(crate) struct Due {
    pub residents: Vec<Rc<ActorTask>>,
    pub completions: Vec<Completion>,
}

impl Due {
    fn is_empty(&self) -> bool {
        self.residents.is_empty() && self.completions.is_empty()
    }
}

/// True if an actor was among them.
#[inline]
fn run_due(rank_state: &RankState) -> bool {
    let count = rank_state.bridge().due.residents.len();
    for _ in 0..count {
        let resident = rank_state.bridge().due.residents.pop();
        resident.inspect(|resident| resident.run());
    }
    while let Some(completion) = { rank_state.bridge().due.completions.pop() } {
        completion();
    }
    count > 0
}

pub(crate) struct Progress {
    rank_state: Rc<RankState>,
    /// A handler has just sent something, so an answer is likely.
    conversing: bool,
    /// Transfers have just ended. The tasks that they woke pass the next ones from actor to actor, and a look at the
    /// transport would only delay them. So the next turn only sends.
    gives_way: bool,
    idle_turns: u32,
    idle_since: Option<Instant>,
    timer: Pin<Box<Sleep>>,
    contention: Contention,
}

impl Progress {
    pub fn new(rank_state: Rc<RankState>) -> Self {
        Self {
            contention: Contention::new(!rank_state.handle.job.is_crowded),
            rank_state,
            conversing: false,
            gives_way: false,
            idle_turns: 0,
            idle_since: None,
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
        }
    }

    /// Whether spinning would take the core from a thread that has work.
    #[inline]
    fn is_crowded(&self) -> bool {
        self.rank_state.handle.job.is_crowded || self.contention.is_contended()
    }

    /// True if the loop can rest, having arranged to be woken.
    fn try_rest(&mut self, bridge: &mut Bridge, cx: &mut Context<'_>) -> bool {
        let is_computing = self.rank_state.poller.get().is_some_and(|poller| poller.is_busy());
        let situation = Situation {
            crowded: self.is_crowded(),
            transferring: bridge.links.transport().transferring().or(is_computing.then_some(0)),
            wave: bridge.awaited_wave(),
        };
        if self.idle_turns < UNTIMED_TURNS && !should_rest(Duration::ZERO, situation) {
            return false;
        }
        let now = Instant::now();
        self.contention.update(now);
        let idle = now - *self.idle_since.get_or_insert(now);
        if !should_rest(idle, situation) {
            return false;
        }
        if bridge.links.transport().notify(cx.waker()) == Notice::Polled || is_computing {
            let sleep = sleep_after(idle, situation);
            self.rank_state.nap.set((sleep < TIMER_STEP).then_some(sleep));
            if self.timer.is_elapsed() || self.timer.deadline() > now + sleep + TIMER_STEP {
                self.timer.as_mut().reset(now + sleep);
            }
            if self.timer.as_mut().poll(cx).is_ready() {
                return false;
            }
        }
        bridge.sleeper = Some(cx.waker().clone());
        true
    }
}

impl Future for Progress {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if std::mem::take(&mut self.gives_way) {
            self.rank_state.bridge().catch_up();
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let rank_state = self.rank_state.clone();
        rank_state.handle.register_progress(cx.waker());
        rank_state.handle.heartbeat.beat();
        let device_had_news = rank_state.poll_device();
        let mut bridge = rank_state.bridge();
        bridge.sleeper = None;
        let crowded = self.is_crowded();
        let polls = if crowded { 1 } else { polls_after(self.idle_turns, std::mem::take(&mut self.conversing)) };
        if bridge.turn() || device_had_news || !bridge.due.is_empty() || (1..polls).any(|_| bridge.listen()) {
            (self.idle_turns, self.idle_since) = (0, None);
            self.gives_way = bridge.due.residents.is_empty() && !bridge.due.completions.is_empty();
            drop(bridge);
            self.conversing = run_due(&rank_state) && rank_state.bridge().catch_up();
        } else {
            self.idle_turns = self.idle_turns.saturating_add(1);
            if self.try_rest(&mut bridge, cx) {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Bridge {
    fn can_report(&self) -> bool {
        self.waves.is_due() && !self.handle.is_held() && self.gate.is_empty() && !self.drain.is_active()
    }

    fn can_freeze(&self) -> bool {
        self.drain.wants_idleness() && !self.handle.is_held()
    }

    /// See [`Situation::wave`].
    fn awaited_wave(&self) -> Option<bool> {
        if self.can_freeze() { Some(self.drain.is_early()) } else { self.can_report().then(|| self.waves.is_early()) }
    }
}

/// The rank has nothing to run. True if it has reported that to a wave, which gives it more to do.
pub(crate) fn on_park(rank_state: &RankState) -> bool {
    let bridge = &mut *rank_state.bridge();
    let nap = rank_state.nap.take();
    if bridge.can_freeze() {
        bridge.freeze_and_report();
        return true;
    }
    if bridge.can_report() {
        let counts = bridge.counts;
        bridge.drive_waves(|waves, out| waves.report(counts, out));
        return true;
    }
    if let Some(nap) = nap
        && let Some(sleeper) = bridge.sleeper.take()
    {
        std::thread::sleep(nap);
        sleeper.wake();
    }
    false
}
