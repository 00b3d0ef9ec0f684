//! The checks that a rank makes periodically: for waits that last too long, and for a stop that does.

use std::time::Duration;

use crate::base::Result;
use crate::observe::{Relevance, Wait, describe_job, stop_timed_out};
use crate::rank::RankState;

pub(super) fn check_for_stalls(rank_state: &RankState, elapsed: Duration) {
    let handle = &rank_state.handle;
    handle.heartbeat.beat();
    let waits = |begun_by| rank_state.bridge().waits(begun_by);
    let checked = handle.job.settings.watchdog.check(handle.rank, &handle.clock, elapsed, waits);
    checked.and_then(|()| check_stop(rank_state, elapsed)).unwrap_or_else(|stall| handle.fail(stall));
}

/// Fails once the job has taken too long to stop. The first rank to fail gives the report, so a rank that probably only
/// waits for others leaves them some time.
fn check_stop(rank_state: &RankState, elapsed: Duration) -> Result<()> {
    let RankState { handle, stopping_for, is_in_closure, .. } = rank_state;
    let watchdog = handle.job.settings.watchdog;
    let (Some(timeout), Some(period)) = (watchdog.stop_timeout, watchdog.period()) else { return Ok(()) };
    if !handle.stop_request.initialized() {
        return Ok(());
    }
    // The request has come within the first period. The simulator's clock jumps, and must not skip the ranks' order.
    let before = stopping_for.get();
    let counted = if before.is_zero() { elapsed.saturating_sub(period) + Duration::from_nanos(1) } else { elapsed };
    stopping_for.set((before + counted).min(timeout.max(before + period)));
    let Some(overdue) = stopping_for.get().checked_sub(timeout) else { return Ok(()) };
    let bridge = rank_state.bridge();
    let mut waits = bridge.inbound.waits(Some(0));
    waits.retain(|wait| wait.relevance == Relevance::Cause);
    let is_culprit = !waits.is_empty() || is_in_closure.get() && bridge.waits(u64::MAX).is_empty();
    let patience = if is_culprit { 0 } else { 4 - 2 * u32::from(is_in_closure.get()) };
    if overdue < patience * period {
        return Ok(());
    }
    waits.extend(is_in_closure.get().then(|| Wait {
        text: "has not returned from its closure".into(),
        since: 0,
        relevance: Relevance::Cause,
    }));
    waits.extend(bridge.waits(u64::MAX));
    Err(stop_timed_out(timeout, describe_job(waits.iter().map(|wait| (handle.rank, wait)))))
}
