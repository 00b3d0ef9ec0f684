//! The ways to start a job.

use super::builder::RuntimeBuilder;
use super::embedded::Runtime;
use super::launch::{OnStuckThread, launch};
use super::rank_thread::erase;
use super::simulator::sweep_seeds;
use crate::base::{BoxError, Result};
use crate::rank::World;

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
    launch(&Runtime::builder(), OnStuckThread::Exit, erase(main)).map(drop)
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
        let outcomes = launch(self, OnStuckThread::Wait, erase(main))?;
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
        sweep_seeds(self, seeds, erase(main))
    }

    /// Makes this thread a rank, for a program that has a main loop of its own. Every rank calls it.
    ///
    /// The ranks are those of the [adopted](Self::adopt) communicator, or the launcher's. With neither there is one.
    pub fn start(&self) -> Result<Runtime> {
        Runtime::start(self)
    }
}
