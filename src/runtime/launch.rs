//! Starts the ranks of this process, and waits for them.

use std::sync::Arc;
use std::time::Duration;

use super::builder::RuntimeBuilder;
use super::launcher::Launcher;
use super::process::Process;
use super::rank_thread;
use super::rank_thread::{Main, RankResult};
use super::settings::{DeviceKind, Settings, TransportKind, variable};
use super::simulator::simulate;
use super::stop::Signals;
use crate::base::{Rank, Result};
use crate::observe::ReportWriter;
use crate::rank::Job;
use crate::transport::{Host, Threads, Transport};

/// How long the ranks of a failed job get to stop.
const GRACE: Duration = Duration::from_secs(1);

/// The same on every machine, so that a seed is too.
const SIMULATED_RANKS: usize = 4;

/// Gives the number of GPUs that this process can use. The device registers it, since the core knows nothing of GPUs.
pub(crate) struct GpuCount(pub fn() -> usize);

inventory::collect!(GpuCount);

/// What to do about a thread that does not stop after a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnStuckThread {
    Wait,
    Exit,
}

/// A job that is decided on, and has not begun.
pub(super) struct LaunchPlan {
    pub settings: Settings,
    pub transport: TransportKind,
    pub launcher: Option<Launcher>,
    pub signals: Option<Signals>,
}

impl LaunchPlan {
    pub fn new(builder: &RuntimeBuilder) -> Result<Self> {
        let is_child = Launcher::is_parents(&variable, std::process::id());
        let launcher = Launcher::detect(&variable).filter(|_| !is_child);
        // The ranks of the parent's job may have been told to use MPI, which its child cannot join.
        let is_parents =
            |name: &str, value: &str| is_child && name == "RANKTOR_TRANSPORT" && value.eq_ignore_ascii_case("mpi");
        let settings = Settings::resolve(builder, &|name| variable(name).filter(|value| !is_parents(name, value)))?;
        let usual = if launcher.is_some() { TransportKind::Mpi } else { TransportKind::Threads };
        let signals = builder.stops_on_signals.then(Signals::listen).transpose()?;
        Ok(Self { transport: settings.transport.unwrap_or(usual), settings, launcher, signals })
    }

    /// For a job whose ranks are all in this process. `usual` gives their number if the settings do not.
    pub fn in_this_process(self, usual: impl FnOnce(&Host) -> usize) -> Result<(Job, ReportWriter)> {
        let (writer, mut host) = (self.settings.writer()?, Host::detect());
        host.ranks = self.settings.ranks.unwrap_or(usual(&host));
        Ok((Job::new(self.settings, self.transport, host.ranks, host, self.signals)?, writer))
    }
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
    if let Err(error) = job.wait((stuck == OnStuckThread::Exit).then_some(GRACE)) {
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
    // The launcher needs some of the two seconds to end the other processes.
    if let Err(error) = job.wait(Some(GRACE / 2)) {
        process.abort_now(&error);
    }
    let result = thread.and_then(|thread| thread.join().ok().flatten());
    process.conclude(&job).map(|()| result.into_iter().collect())
}
