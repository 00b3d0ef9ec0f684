//! The ways to run a job. Each starts the ranks of this process, and waits for them.

use std::sync::Arc;
use std::time::Duration;

use super::builder::{Choices, RuntimeBuilder};
use super::embedded::Runtime;
use super::plan::LaunchPlan;
use super::process::Process;
use super::rank_thread::{self, Main, RankResult, erase};
use super::settings::variable;
use super::simulator::simulate;
use crate::base::{BoxError, ErrorKind, Notice, Rank, Result, error};
use crate::observe::ReportWriter;
use crate::rank::{DeviceKind, GpuCount, Settings, TransportKind, World};
use crate::transport::{Threads, Transport};

/// How long the ranks of a failed job get to stop.
const GRACE: Duration = Duration::from_secs(1);

/// What to do about a thread that does not stop after a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnStuckThread {
    Wait,
    Exit,
}

/// Runs `main` once on every rank, and returns when it has returned on all ranks and the job is quiet.
///
/// Under `mpirun` or `srun` the ranks are MPI processes. Otherwise they are threads, one for each core. Use
/// [`Runtime::builder`] to change settings or to get the ranks' results.
///
/// A panic or an error on any rank ends the whole job. Under a launcher it is printed and the job is aborted. On
/// threads it is returned; if a rank is still stuck a second later, it is printed and the process exits with status 1.
///
/// ```
/// ranktor::run(async |world| {
///     let total = world.all_reduce(1, |a, b| a + b).await?;
///     assert_eq!(total, world.size());
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
pub fn run(main: impl AsyncFn(World) -> Result<(), BoxError> + Send + Sync + 'static) -> Result<()> {
    launch(&Choices::default(), OnStuckThread::Exit, erase(main)).map(drop)
}

impl RuntimeBuilder {
    /// Like [`run`], but returns the results of the ranks in this process, in rank order. A program can call this many
    /// times.
    ///
    /// After a failure on threads, this method waits for every rank to stop, and never exits the process.
    pub fn run<T: Send + 'static>(
        &self,
        main: impl AsyncFn(World) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let outcomes = launch(&self.chosen, OnStuckThread::Wait, erase(main))?;
        Ok(outcomes.into_iter().map(|outcome| *outcome.downcast().expect("the closure returned it")).collect())
    }

    /// Runs `main` in the simulator with the seeds `0..seeds`, or only with the [seed](Self::seed) that is set.
    ///
    /// At the first failure the sweep prints the seed and how to replay it, and returns an error that says the same.
    /// Stall warnings are off by default in a sweep.
    ///
    /// ```
    /// ranktor::Runtime::builder().ranks(5).sweep(20, async |world| {
    ///     assert_eq!(world.all_gather(world.rank()).await?, [0, 1, 2, 3, 4]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    pub fn sweep(
        &self,
        seeds: u64,
        main: impl AsyncFn(World) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<()> {
        sweep_seeds(&self.chosen, seeds, erase(main))
    }

    /// Makes this thread a rank, for a program that has a main loop of its own. Every rank calls it.
    ///
    /// The ranks are those of the [adopted](Self::adopt) communicator, or the launcher's. With neither there is one.
    pub fn start(&self) -> Result<Runtime> {
        Runtime::start(&self.chosen)
    }
}

fn launch(chosen: &Choices, stuck: OnStuckThread, main: Main) -> Result<Vec<RankResult>> {
    let plan = LaunchPlan::new(chosen)?;
    let outcome = match plan.transport {
        TransportKind::Mpi => return on_mpi(plan, &main),
        TransportKind::Threads => on_threads(&plan, stuck, main),
        TransportKind::Sim => simulate(&plan, &main),
    };
    plan.settings.notify(Notice::Ended);
    outcome
}

fn on_threads(plan: &LaunchPlan, stuck: OnStuckThread, main: Main) -> Result<Vec<RankResult>> {
    let gpus = inventory::iter::<GpuCount>().next().filter(|_| plan.settings.device == Some(DeviceKind::Cuda));
    let job = Arc::new(plan.in_this_process(|host| gpus.map_or(host.cores, |GpuCount(count)| count().max(1)))?);
    plan.notify_of_start();
    let threads = Threads::connect(job.size).enumerate().map_while(|(rank, transport)| {
        rank_thread::spawn(&job, Rank(rank), move || Box::new(transport) as Box<dyn Transport>, main.clone())
    });
    let threads: Vec<_> = threads.collect();
    if let Err(error) = job.status.wait((stuck == OnStuckThread::Exit).then_some(GRACE)) {
        if stuck == OnStuckThread::Wait {
            return job.conclude().and(Err(error));
        }
        plan.settings.notify(Notice::Failed);
        error.report();
        let _has_failed = job.conclude();
        std::process::exit(1);
    }
    let results = threads.into_iter().filter_map(|thread| thread.join().ok().flatten()).collect();
    job.conclude().map(|()| results)
}

fn on_mpi(plan: LaunchPlan, main: &Main) -> Result<Vec<RankResult>> {
    let mut process = Process::open(plan, true)?;
    loop {
        match attempt_on_mpi(&mut process, main) {
            Ok((result, writer)) => return process.close(writer).map(|()| result.into_iter().collect()),
            Err(loss) => process.recover(loss),
        }
    }
}

/// Returns an error only for a loss. Any other failure aborts the job.
fn attempt_on_mpi(process: &mut Process, main: &Main) -> Result<(Option<RankResult>, Option<ReportWriter>)> {
    let job = Arc::new(process.begin_attempt()?);
    let thread = rank_thread::spawn(&job, process.rank(), process.connector(&job)?, main.clone());
    // A failed job should end within two seconds, and the launcher needs part of that time to end the other processes.
    let mut ended = job.status.wait(Some(GRACE / 2));
    if job.status.is_interrupted() && job.attempt.can_survive {
        ended = job.status.wait(None);
    }
    if let Err(error) = ended {
        process.abort_now(&error, job.status.is_interrupted());
    }
    let result = thread.and_then(|thread| thread.join().ok().flatten());
    process.end_attempt(&job).map(|writer| (result, writer))
}

fn sweep_seeds(chosen: &Choices, seeds: u64, main: Main) -> Result<()> {
    let chosen = Choices { is_sweep: true, transport: Some(TransportKind::Sim), ..chosen.clone() };
    let last = seeds.checked_sub(1).ok_or_else(|| error!(Invalid, "a sweep of 0 seeds tests nothing"))?;
    for seed in Settings::resolve(&chosen, &variable)?.sim.seed.map_or(0..=last, |only| only..=only) {
        match launch(&Choices { seed: Some(seed), ..chosen.clone() }, OnStuckThread::Wait, main.clone()) {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Launch => return Err(error),
            Err(error) => {
                let error = error.and(format_args!("\nseed {seed} failed; to replay it, {}", replay(seed)));
                // Unlike a direct write to standard error, `eprintln!` is captured and shown with the test that failed.
                eprintln!("ranktor: {error}");
                return Err(error);
            }
        }
    }
    Ok(())
}

/// Returns instructions for replaying a seed. Rust's test harness names a test's thread after the test.
fn replay(seed: u64) -> String {
    let is_path = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "_:".contains(c));
    match std::thread::current().name().filter(is_path).filter(|&name| name != "main") {
        Some(test) => format!("run: RANKTOR_SEED={seed} cargo test {test}"),
        None => format!("run this again with RANKTOR_SEED={seed}"),
    }
}
