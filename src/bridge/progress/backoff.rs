//! How long an idle rank spins, and how long it then sleeps.

use std::time::Duration;

/// Spinning keeps latency low between the messages of a conversation.
const SPIN: Duration = Duration::from_millis(2);
/// While a transfer is under way its end is usually near.
const SPIN_FOR_TRANSFER: Duration = Duration::from_millis(50);
/// On some networks a transfer moves only when polled, and tells nothing until it ends. So the rank does not count as
/// idle for as long as the transfer would take at this many bytes a second.
const SLOW_NETWORK: f64 = 20e6;
/// In a busy job a wave waits for a lull of this length.
const LULL: Duration = Duration::from_micros(50);

/// A sleep is this part of the time already spent idle, so it lengthens a wait by that part at most.
const SLEEP_PART: u32 = 16;
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(crate) struct Situation {
    pub crowded: bool,
    /// See `Transport::transferring`.
    pub transferring: Option<usize>,
    /// A wave waits for this rank, which can tell that it is idle only by resting. `true` if it is an early wave.
    pub wave: Option<bool>,
}

impl Situation {
    fn truly(self, idle: Duration) -> Duration {
        idle.saturating_sub(Duration::from_secs_f64(self.transferring.unwrap_or(0) as f64 / SLOW_NETWORK))
    }
}

pub(crate) fn should_rest(idle: Duration, situation: Situation) -> bool {
    match situation {
        Situation { crowded: true, .. } | Situation { wave: Some(true), .. } => true,
        Situation { wave: Some(false), .. } => idle >= LULL,
        Situation { transferring: Some(_), .. } => situation.truly(idle) >= SPIN_FOR_TRANSFER,
        Situation { .. } => idle >= SPIN,
    }
}

/// For a transport that cannot wake the rank.
pub(crate) fn sleep_after(idle: Duration, situation: Situation) -> Duration {
    (situation.truly(idle) / SLEEP_PART).clamp(SHORTEST_SLEEP, LONGEST_SLEEP)
}

/// How often to poll before letting other tasks run. The bridge cannot see whether any wants to, but that is unlikely
/// in a conversation between handlers, and after some time in which nothing has happened.
pub(crate) fn polls_after(idle_turns: u32, conversing: bool) -> u32 {
    if conversing { 48 } else { 1 << idle_turns.saturating_sub(2).min(4) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_transfer_is_polled_closely_and_a_long_wait_is_not() {
        let second = Duration::from_secs(1);
        let waiting = Situation { crowded: false, transferring: Some(1000), wave: None };
        assert_eq!((should_rest(second, waiting), sleep_after(second, waiting)), (true, LONGEST_SLEEP));
        let moving = Situation { transferring: Some(1 << 30), ..waiting };
        assert!(!should_rest(second, moving));
        assert_eq!(sleep_after(second, Situation { crowded: true, ..moving }), SHORTEST_SLEEP);
    }
}
