//! Stall reports, for one rank that has waited a long time and for a whole simulated job.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use humantime::format_duration;

use super::wait::{Relevance, Wait, WaitClock, list_ranks};
use crate::base::{Error, Rank, Result, error, warn};

/// A report lists at most this many waits.
const LINES: usize = 20;

/// Decides when a wait has lasted too long. The watchdog counts only the time during which it is called regularly, so a
/// rank that computes without awaiting does not appear to have waited.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Watchdog {
    pub warning: Option<Duration>,
    pub timeout: Option<Duration>,
    /// How long the job may go on once it has been asked to stop.
    pub stop_timeout: Option<Duration>,
}

impl Watchdog {
    fn shortest(self) -> Option<Duration> {
        self.warning.into_iter().chain(self.timeout).min()
    }

    /// Returns how often to call [`Self::check`], in whole milliseconds.
    pub fn period(self) -> Option<Duration> {
        let shortest = self.shortest().into_iter().chain(self.stop_timeout).min()?;
        Some(Duration::from_millis((shortest.as_millis() / 8).clamp(1, 1000) as u64))
    }

    /// Checks for stalls, `elapsed` after the previous check. `waits` returns the waits that began no later than its
    /// argument.
    pub fn check(
        self,
        rank: Rank,
        clock: &WaitClock,
        elapsed: Duration,
        waits: impl FnOnce(u64) -> Vec<Wait>,
    ) -> Result<()> {
        clock.advance(elapsed);
        let (Some(shortest), Some(period)) = (self.shortest(), self.period()) else { return Ok(()) };
        // A stamp holds the time of the preceding check, so it is up to one period early.
        let now = Duration::from_millis(clock.now()).saturating_sub(period);
        let Some(latest) = now.checked_sub(shortest) else { return Ok(()) };
        let mut waits = waits(latest.as_millis() as u64);
        waits.retain(|wait| wait.relevance != Relevance::Expected);
        let age = |wait: &Wait| now - Duration::from_millis(wait.since);
        let lines = |time: Duration| {
            let old = waits.iter().filter(|wait| age(wait) >= time).map(|wait| (rank, wait));
            format!("has waited for over {}:{}", format_duration(time), describe_job(old))
        };
        if let Some(timeout) = self.timeout.filter(|&timeout| waits.iter().any(|wait| age(wait) >= timeout)) {
            return Err(error!(Stall, "RANKTOR_STALL_TIMEOUT has passed; this rank {}", lines(timeout)));
        }
        let due = |wait| milestone(self.warning?, age(wait)).filter(|&time| time + elapsed > age(wait));
        if let Some(time) = waits.iter().filter_map(due).min() {
            warn(format_args!("rank {rank} {}", lines(time)));
        }
        Ok(())
    }
}

pub(crate) fn stop_timed_out(timeout: Duration, causes: impl Display) -> Error {
    let timeout = format_duration(timeout);
    error!(Stall, "the job was asked to stop, and has not ended in {timeout} (RANKTOR_STOP_TIMEOUT):{causes}")
}

/// Returns the last of `first`, twice `first`, four times `first` and so on that `age` has reached.
pub(crate) fn milestone(first: Duration, age: Duration) -> Option<Duration> {
    let times = u32::try_from(age.as_nanos().checked_div(first.as_nanos())?).ok()?;
    Some(first * (1 << times.checked_ilog2()?))
}

/// Returns a line for each wait. Ranks with the same wait share a line. Lines are ordered by relevance, and then the
/// rarest come first.
pub(crate) fn describe_job<'a>(waits: impl Iterator<Item = (Rank, &'a Wait)>) -> String {
    let mut alike = BTreeMap::<(Relevance, &str), Vec<Rank>>::new();
    for (rank, wait) in waits {
        let ranks = alike.entry((wait.relevance, &wait.text)).or_default();
        if ranks.last() != Some(&rank) {
            ranks.push(rank);
        }
    }
    let mut lines = Vec::from_iter(alike);
    lines.sort_by_key(|((relevance, _), ranks)| (*relevance, ranks.len(), ranks[0]));
    let line = |((_, text), ranks): &(_, Vec<Rank>)| {
        format!("\n  {}{} {text}", if ranks.len() > 1 { "each of " } else { "" }, list_ranks(ranks))
    };
    let more = (lines.len() > LINES).then(|| format!("\n  and {} more", lines.len() - LINES));
    lines.iter().take(LINES).map(line).chain(more).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn wait(text: &str, relevance: Relevance) -> Wait {
        Wait { text: text.into(), since: 0, relevance }
    }

    #[test]
    fn warnings_come_at_ever_longer_intervals() {
        let reached = |age| milestone(30 * SECOND, age * SECOND).map(|time| time.as_secs());
        assert_eq!([29, 30, 59, 60, 119, 120].map(reached), [None, Some(30), Some(30), Some(60), Some(60), Some(120)]);
    }

    #[test]
    fn a_timeout_is_never_early_and_spares_what_is_expected() {
        let watchdog = Watchdog { warning: None, timeout: Some(10 * SECOND), stop_timeout: None };
        let failing_check = |relevance| {
            let clock = WaitClock::default();
            (1..100).find(|_| watchdog.check(Rank(0), &clock, SECOND, |_| vec![wait("waits", relevance)]).is_err())
        };
        assert_eq!((failing_check(Relevance::Following), failing_check(Relevance::Expected)), (Some(11), None));
    }

    #[test]
    fn the_rank_that_differs_comes_first_in_a_short_report() {
        let many = wait("follows", Relevance::Cause);
        let one = wait("leads", Relevance::Cause);
        let report = describe_job((0..1000).map(|rank| (Rank(rank), if rank == 700 { &one } else { &many })));
        assert_eq!(report, "\n  rank 700 leads\n  each of ranks 0, 1, 2, 3, 4, 5 and 993 more follows");
    }
}
