//! How long an idle rank spins, and how long it then sleeps.

use std::time::Duration;

/// An idle rank spins for this long, which keeps latency low while ranks send messages back and forth.
const SPIN: Duration = Duration::from_millis(2);
/// A rank that messages can wake spins only for this long, once a wait has outlasted [`SPIN`]. It spins for long again
/// after [`PROMPT_WAITS`] shorter sleeps in a row.
const SHORT_SPIN: Duration = Duration::from_micros(40);
const PROMPT_WAITS: u32 = 3;
/// A rank spins for longer while a transfer is in flight, because its end is usually near.
const SPIN_FOR_TRANSFER: Duration = Duration::from_millis(50);
/// On some networks a transfer advances only when polled, and shows no progress until it ends. So the rank does not
/// count as idle for as long as the transfer would take at this many bytes a second.
const SLOW_NETWORK: f64 = 20e6;
/// In a busy job, a rank reports to a quiescence wave only after it has been idle for this long.
const LULL: Duration = Duration::from_micros(50);

/// A sleep lasts the time already spent idle divided by this, so it lengthens a wait by at most that fraction.
const SLEEP_DIVISOR: u32 = 16;
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_millis(10);

/// Predicts from the last waits whether spinning will be in vain.
#[derive(Default)]
pub(crate) struct WaitHistory {
    prompt_waits_left: u32,
}

impl WaitHistory {
    /// Records a wait during which the thread has slept.
    pub fn add(&mut self, wait: Duration) {
        self.prompt_waits_left = if wait >= SPIN { PROMPT_WAITS } else { self.prompt_waits_left.saturating_sub(1) };
    }

    #[inline]
    pub fn expects_long_wait(&self) -> bool {
        self.prompt_waits_left > 0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Situation {
    pub crowded: bool,
    /// Whether the wait is likely to be long, and its end will wake the rank.
    pub sleeps_early: bool,
    /// See `Transport::transferring`.
    pub transferring: Option<usize>,
    /// `Some` if a wave waits for this rank, which can tell that it is idle only by resting. The value says whether the
    /// wave is one of the first in its round.
    pub wave: Option<bool>,
}

impl Situation {
    fn effective_idle(self, idle: Duration) -> Duration {
        idle.saturating_sub(Duration::from_secs_f64(self.transferring.unwrap_or(0) as f64 / SLOW_NETWORK))
    }
}

/// Whether the progress loop should stop spinning, and let the thread park.
pub(crate) fn should_rest(idle: Duration, situation: Situation) -> bool {
    match situation {
        Situation { crowded: true, .. } | Situation { wave: Some(true), .. } => true,
        Situation { wave: Some(false), .. } => idle >= LULL,
        Situation { sleeps_early: true, transferring: None, .. } => idle >= SHORT_SPIN,
        Situation { transferring: Some(_), .. } => situation.effective_idle(idle) >= SPIN_FOR_TRANSFER,
        Situation { .. } => idle >= SPIN,
    }
}

/// Returns how long to sleep before the next poll, when the transport or the device cannot wake the rank.
pub(crate) fn sleep_after(idle: Duration, situation: Situation) -> Duration {
    (situation.effective_idle(idle) / SLEEP_DIVISOR).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)
}

/// Returns how many times to poll before letting other tasks run. The bridge cannot see whether any is ready. That is
/// unlikely while handlers send messages back and forth (`conversing`), and after several idle iterations.
pub(crate) fn polls_after(idle_iterations: u32, conversing: bool) -> u32 {
    if conversing { 48 } else { 1 << idle_iterations.saturating_sub(2).min(4) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_transfer_is_polled_closely_and_a_long_wait_is_not() {
        let second = Duration::from_secs(1);
        let waiting = Situation { crowded: false, sleeps_early: false, transferring: Some(1000), wave: None };
        assert_eq!((should_rest(second, waiting), sleep_after(second, waiting)), (true, LONGEST_SLEEP));
        let moving = Situation { transferring: Some(1 << 30), ..waiting };
        assert!(!should_rest(second, moving));
        assert_eq!(sleep_after(second, Situation { crowded: true, ..moving }), SHORTEST_SLEEP);
    }

    #[test]
    fn rare_requests_end_the_spinning_and_a_run_of_short_waits_brings_it_back() {
        let mut history = WaitHistory::default();
        let mut after = |microseconds| {
            history.add(Duration::from_micros(microseconds));
            history.expects_long_wait()
        };
        let waits = [300, 5000, 100, 5000, 100, 300, 300].map(&mut after);
        assert_eq!(waits, [false, true, true, true, true, true, false]);
    }
}
