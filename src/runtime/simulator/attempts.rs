//! Runs the attempts of a simulated job. Each has a thread, a clock and a network of its own, so nothing of one can
//! reach the next.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::executor::{Executor, ParkHook};
use super::losses::Losses;
use super::scheduler::{AttemptEnd, NUDGE, Scheduler};
use crate::base::{Rank, Result};
use crate::rank::Job;
use crate::runtime::plan::LaunchPlan;
use crate::runtime::rank_thread::{Main, RankResult, on_own_thread};

/// The default number of simulated ranks is fixed, so that a seed means the same on every machine.
const RANKS: usize = 4;

/// Simulates the job, and returns the results of the ranks that are left at its end.
pub(in crate::runtime) fn simulate(plan: &LaunchPlan, main: &Main) -> Result<Vec<RankResult>> {
    let mut job = Arc::new(plan.in_this_process(|_| RANKS)?);
    let losses = Losses::draw(&plan.settings.sim, job.size)?;
    let mut start = Duration::ZERO;
    plan.notify_of_start();
    loop {
        let end = run_attempt(&job, start, losses.of(&job.attempt, start), main.clone());
        if !job.status.is_interrupted() || end.lost.is_empty() {
            return job.conclude().map(|()| end.results);
        }
        start += end.duration;
        plan.report_recovery(&job.attempt, &end.lost);
        job = Arc::new(plan.in_this_process_as(job.attempt.without(&end.lost), job.host.clone())?);
    }
}

fn run_attempt(job: &Arc<Job>, start: Duration, losses: Vec<(Duration, Rank)>, main: Main) -> AttemptEnd {
    let park_hook = Arc::new(ParkHook::default());
    let (alive, ended) = mpsc::channel::<()>();
    let own = park_hook.clone();
    let thread = on_own_thread(job, None, move |job| {
        let _alive = alive;
        Ok(Some(Scheduler::new(job, Executor::new(own)?, start, &losses, &main).run_to_end()))
    });
    while ended.recv_timeout(NUDGE) == Err(RecvTimeoutError::Timeout) {
        if job.status.is_abandoned() {
            return AttemptEnd::default();
        }
        park_hook.nudge();
    }
    thread.and_then(|thread| thread.join().ok()?).unwrap_or_default()
}
