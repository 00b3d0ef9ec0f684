//! Starts the ranks of this process, and waits for them.

use std::sync::Arc;
use std::time::Duration;

use super::builder::RuntimeBuilder;
use super::plan::LaunchPlan;
use super::process::Process;
use super::rank_thread;
use super::rank_thread::{Main, RankResult};
use super::simulator::simulate;
use crate::base::{Rank, Result};
use crate::rank::{DeviceKind, GpuCount, TransportKind};
use crate::transport::{Threads, Transport};

/// How long the ranks of a failed job get to stop.
const GRACE: Duration = Duration::from_secs(1);

/// The default number of simulated ranks is fixed, so that a seed means the same on every machine.
const SIMULATED_RANKS: usize = 4;

/// What to do about a thread that does not stop after a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnStuckThread {
    Wait,
    Exit,
}

pub(super) fn launch(builder: &RuntimeBuilder, stuck: OnStuckThread, main: Main) -> Result<Vec<RankResult>> {
    let plan = LaunchPlan::new(builder)?;
    match plan.transport {
        TransportKind::Threads => on_threads(plan, stuck, main),
        TransportKind::Mpi => on_mpi(plan, main),
        TransportKind::Sim => {
            let (job, writer) = plan.in_this_process(|_| SIMULATED_RANKS)?;
            let job = Arc::new(job);
            let results = simulate(&job, main);
            job.conclude(writer).map(|()| results)
        }
    }
}

fn on_threads(plan: LaunchPlan, stuck: OnStuckThread, main: Main) -> Result<Vec<RankResult>> {
    let gpus = inventory::iter::<GpuCount>().next().filter(|_| plan.settings.device == Some(DeviceKind::Cuda));
    let (job, writer) = plan.in_this_process(|host| gpus.map_or(host.cores, |GpuCount(count)| count().max(1)))?;
    let job = Arc::new(job);
    let threads = Threads::connect(job.size).enumerate().map_while(|(rank, transport)| {
        rank_thread::spawn(&job, Rank(rank), move || Box::new(transport) as Box<dyn Transport>, main.clone())
    });
    let threads: Vec<_> = threads.collect();
    if let Err(error) = job.status.wait((stuck == OnStuckThread::Exit).then_some(GRACE)) {
        if stuck == OnStuckThread::Wait {
            return job.conclude(writer).and(Err(error));
        }
        error.report();
        let _has_failed = job.conclude(writer);
        std::process::exit(1);
    }
    let results = threads.into_iter().filter_map(|thread| thread.join().ok().flatten()).collect();
    job.conclude(writer).map(|()| results)
}

fn on_mpi(plan: LaunchPlan, main: Main) -> Result<Vec<RankResult>> {
    let (process, job) = Process::join(plan, true)?;
    let job = Arc::new(job);
    let thread = rank_thread::spawn(&job, process.rank(), process.connector(), main);
    // A failed job should end within two seconds, and the launcher needs part of that time to end the other processes.
    if let Err(error) = job.status.wait(Some(GRACE / 2)) {
        process.abort_now(&error);
    }
    let result = thread.and_then(|thread| thread.join().ok().flatten());
    process.conclude(&job).map(|()| result.into_iter().collect())
}
