//! A rank that is embedded in a host program, and runs only when that program calls it.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::builder::{Choices, RuntimeBuilder};
use super::plan::LaunchPlan;
use super::process::Process;
use super::rank_thread::{RankThread, unless_failed, until_quiet};
use crate::base::{BoxError, Error, Notice, Rank, Result, ensure, error, warn};
use crate::rank::{Job, TransportKind, World};
use crate::transport::{Threads, Transport};

/// One rank of a job, on the caller's own thread, for a program that already has a main loop. [`RuntimeBuilder::start`]
/// creates it. [`Runtime::builder`] also leads to the settings of every other kind of job.
///
/// Actors, names and fields are kept between the calls of [`block_on`](Self::block_on), and nothing runs between them.
///
/// ```
/// use ranktor::prelude::*;
///
/// let runtime = Runtime::builder().start()?;
/// let u = runtime.block_on(async |world| Ok(Grid::builder("line", [100]).build(&world)?.field::<u32>("u").build()?))?;
/// for step in 1..=3 {
///     let first = runtime.block_on(async |_| {
///         u.write().await?.mapv_inplace(|value| value + 1);
///         Ok(u.owned().await?[0])
///     })?;
///     assert_eq!(first, step);
/// }
/// runtime.finish()?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("Runtime: one of {} ranks on {}", job.size, job.transport)]
pub struct Runtime {
    job: Arc<Job>,
    /// `None` once the job has ended.
    running: RefCell<Option<Running>>,
}

struct Running {
    world: World,
    rank_thread: RankThread,
    /// `None` if this rank is alone, and does not use MPI.
    process: Option<Process>,
}

impl Runtime {
    /// Returns a builder with every setting at its default.
    ///
    /// ```
    /// use ranktor::{Runtime, TransportKind};
    ///
    /// let builder = Runtime::builder().transport(TransportKind::Threads).ranks(3);
    /// let squares = builder.run(async |world| Ok(world.rank() * world.rank()))?;
    /// assert_eq!(squares, [0, 1, 4]);
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder { chosen: Choices::default() }
    }

    pub(super) fn start(chosen: &Choices) -> Result<Self> {
        check_thread("start")?;
        ensure!(!chosen.survives, Launch, "`survive` runs the job's closure again, and `start` has none; use `run`");
        let plan = LaunchPlan::new(chosen)?;
        let (mut job, rank, transport, process): (_, _, Box<dyn Transport>, _) = match plan.transport {
            TransportKind::Mpi => {
                let mut process = Process::open(plan, false)?;
                let job = process.begin_attempt().unwrap_or_else(|loss| process.abort_now(&loss, true));
                let connect = process.connector(&job).unwrap_or_else(|loss| process.abort_now(&loss, true));
                (job, process.rank(), connect(), Some(process))
            }
            TransportKind::Threads if plan.settings.ranks.is_none_or(|ranks| ranks == 1) => {
                let transport = Threads::connect(1).next().expect("one rank");
                let job = plan.in_this_process(|_| 1)?;
                plan.notify_of_start();
                (job, Rank::ROOT, Box::new(transport), None)
            }
            TransportKind::Threads | TransportKind::Sim => {
                return Err(error!(
                    Launch,
                    "`start` makes this thread one rank, so it can have no other threads as ranks, and no simulator; \
                     use MPI or `run`, or unset RANKTOR_RANKS and RANKTOR_TRANSPORT"
                ));
            }
        };
        job.borrowed_thread = Some(std::thread::current().id());
        let job = Arc::new(job);
        let rank_thread = RankThread::begin(job.clone(), rank, transport)?;
        let running = Running { world: World::of_whole_job(&rank_thread.rank_state), rank_thread, process };
        Ok(Self { job, running: Some(running).into() })
    }

    /// Runs `step` on this rank. Every rank calls this method, and it returns when all their closures have returned and
    /// the job is [quiet](World::quiet). No rank therefore needs this one until the next call, and the program is free
    /// to use MPI.
    ///
    /// A failure ends the job as it does in [`run`](crate::run): under MPI it aborts. Otherwise it is returned, by this
    /// call and by all later ones.
    pub fn block_on<T>(&self, step: impl AsyncFnOnce(World) -> Result<T, BoxError>) -> Result<T> {
        check_thread("block_on")?;
        let result = self.running.borrow().as_ref().and_then(|running @ Running { world, rank_thread, .. }| {
            if running.is_mpi_finalised() {
                let error = error!(Invalid, "MPI was finalised while a `Runtime` lived; call its `finish` first");
                self.job.status.fail(error);
                return None;
            }
            let rank_state = &rank_thread.rank_state;
            let work = until_quiet(rank_state.clone(), async { step(world.clone()).await });
            let result =
                catch_unwind(AssertUnwindSafe(|| rank_thread.block_on(unless_failed(&rank_state.handle, work))));
            rank_state.bridge().flush();
            result.map_err(|_| rank_state.handle.fail(error!(Panic, "its closure panicked"))).ok()?
        });
        result.ok_or_else(|| self.end().err().unwrap_or_else(Error::ended))
    }

    /// Ends the job. Every rank calls this before the program finalises MPI and before this thread ends. Dropping the
    /// runtime does the same, but can only print an error.
    pub fn finish(self) -> Result<()> {
        self.shut_down()
    }

    fn shut_down(&self) -> Result<()> {
        self.block_on(async |_| Ok(()))?;
        if let Some(Running { rank_thread: RankThread { rank_state, .. }, .. }) = &*self.running.borrow() {
            rank_state.bridge().check_nothing_is_held().unwrap_or_else(|error| rank_state.handle.fail(error));
        }
        self.end()
    }

    fn end(&self) -> Result<()> {
        match self.running.take() {
            // Nothing can be freed once MPI has been finalised.
            Some(running) if running.is_mpi_finalised() => std::mem::forget(running),
            Some(Running { world, rank_thread, process }) => {
                rank_thread.end();
                drop(world);
                let Some(mut process) = process else {
                    self.job.settings.notify(Notice::Ended);
                    return self.job.conclude();
                };
                let writer = process.end_attempt(&self.job).unwrap_or_else(|loss| process.abort_now(&loss, true));
                return process.close(writer);
            }
            None => {}
        }
        self.job.status.failure().map_or(Ok(()), Err)
    }
}

impl Running {
    fn is_mpi_finalised(&self) -> bool {
        self.process.as_ref().is_some_and(|process| !process.is_alive())
    }
}

fn check_thread(call: &str) -> Result<()> {
    let is_outside = tokio::runtime::Handle::try_current().is_err();
    ensure!(is_outside, Invalid, "`{call}` blocks its thread, so it cannot be called inside an async runtime");
    Ok(())
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let Some(Running { process, .. }) = self.running.get_mut() else { return };
        // Without an abort, the other ranks would wait for this one forever.
        if let Some(process) = process.as_ref().filter(|process| std::thread::panicking() && process.is_alive()) {
            let error = error!(Panic, "the program panicked between two calls");
            process.abort_now(&error.on_rank(process.rank().0), false);
        }
        // No runtime can run inside another, or once the thread's locals are being destroyed.
        if !tokio::runtime::Handle::try_current().is_err_and(|error| error.is_missing_context()) {
            warn("a `Runtime` was dropped in async code or as its thread ended; call `finish` before that");
            return std::mem::forget(self.running.take());
        }
        self.shut_down().unwrap_or_else(|error| error.report());
    }
}
