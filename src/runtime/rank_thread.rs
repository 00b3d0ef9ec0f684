//! One rank's thread: an actix system that runs the rank's own tasks and the job's closure.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use actix::{System, SystemRunner};
use futures_util::future::{Either, select};
use tokio::runtime::{Builder, Runtime};

use super::stalls::check_for_stalls;
use crate::base::{BoxError, Error, Rank, Result, RunningCode, error, lock};
use crate::bridge::Progress;
use crate::collective::end_closure;
use crate::observe::ThreadOwner;
use crate::rank::{Job, RankHandle, RankState, TransportKind, World};
use crate::remote::{BuiltIn, start_spawner};
use crate::transport::Transport;

/// A rank gets as much stack as a main thread usually has, since the closure stands in for `main`.
const STACK: usize = 8 << 20;

/// The user's closure with its types erased, so that the launch code is not compiled again for each closure.
pub(super) type Main = Arc<dyn Fn(World) -> Pin<Box<dyn Future<Output = Result<RankResult, BoxError>>>> + Send + Sync>;

/// What the closure has returned on one rank.
pub(super) type RankResult = Box<dyn Any + Send>;

pub(super) fn erase<T: Send + 'static>(
    main: impl AsyncFn(World) -> Result<T, BoxError> + Send + Sync + 'static,
) -> Main {
    let main = Arc::new(main);
    Arc::new(move |world| {
        let main = main.clone();
        Box::pin(async move { main(world).await.map(|value| Box::new(value) as RankResult) })
    })
}

pub(super) struct RankThread {
    pub rank_state: Rc<RankState>,
    runner: SystemRunner,
    system: System,
    /// Dropping the runtime waits for its blocking tasks, which may themselves be waiting for the rank to end.
    runtime: Arc<Runtime>,
}

impl RankThread {
    /// Starts a rank with a tokio runtime of its own. The rank has this thread to itself whenever it runs.
    pub fn begin(job: Arc<Job>, rank: Rank, transport: Box<dyn Transport>) -> Result<Self> {
        let mut builder = Builder::new_current_thread();
        builder.enable_all().on_thread_park(|| {
            let _has_more = RankState::current().is_some_and(|rank_state| rank_state.progress.on_park());
        });
        let runtime =
            builder.build().map_err(|cause| error!(Launch, "cannot start its runtime: {cause}; use fewer ranks"))?;
        Ok(Self::begin_in(Arc::new(runtime), job, rank, transport))
    }

    pub fn begin_in(runtime: Arc<Runtime>, job: Arc<Job>, rank: Rank, transport: Box<dyn Transport>) -> Self {
        let runner = System::with_tokio_rt(|| runtime.clone());
        let system = System::current();
        let rank_state =
            runner.block_on(async { RankState::new(RankHandle::new(job, rank), transport, BuiltIn::start) });
        rank_state.handle.register(system.id());
        let rank_thread = Self { rank_state, runner, system, runtime };
        rank_thread.block_on(async { rank_thread.start_tasks() });
        rank_thread
    }

    fn start_tasks(&self) {
        let rank_state = &self.rank_state;
        let job = &self.rank_state.handle.job;
        start_spawner(rank_state);
        actix::spawn(Progress::new(rank_state.progress.clone()));
        if let Some(signals) = lock(&job.signals).take() {
            let handle = rank_state.handle.clone();
            actix::spawn(signals.forward(move || handle.with_bridge(|bridge| bridge.stop(None))));
        }
        // The simulator checks for stalls itself, since a periodic timer would hide the fact that nothing else can run.
        if let Some(period) = job.settings.watchdog.period().filter(|_| job.transport != TransportKind::Sim) {
            let rank_state = rank_state.clone();
            actix::spawn(async move {
                loop {
                    tokio::time::sleep(period).await;
                    check_for_stalls(&rank_state, period);
                }
            });
        }
    }

    /// Runs the rank until `future` is ready.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let _entered = self.rank_state.enter();
        self.rank_state.handle.heartbeat.during(ThreadOwner::Task, || self.runner.block_on(future))
    }

    pub fn end(self) {
        let Self { rank_state, runner, system, runtime } = self;
        let _entered = rank_state.enter();
        let handle = &rank_state.handle;
        handle.failures.report();
        // Stopping the system stops its other arbiters. Meanwhile the released actors stop in actix's usual way.
        rank_state.release_actors();
        system.stop();
        System::set_current(system.clone());
        let _exit_code = runner.run_with_code();
        handle.unregister(system.id());
        if handle.job.status.failure().is_none() {
            rank_state.bridge().close();
        }
        let unfinished = rank_state.bridge().abandon();
        drop(unfinished);
        if let Some(recorder) = handle.recorder() {
            let outbound = &rank_state.bridge().outbound;
            let recording = recorder.take(outbound.port.links.traffic(), &handle.meters, &outbound.send_counts);
            lock(&handle.job.recordings).push(recording);
        }
        drop(runtime);
    }
}

/// Runs a closure's future, and then waits until the closures of all ranks have returned and the job is quiet.
pub(super) async fn until_quiet<T>(
    rank_state: Rc<RankState>,
    main: impl Future<Output = Result<T, BoxError>>,
) -> Result<T> {
    let handle = &rank_state.handle;
    let mut main = pin!(main);
    let main = poll_fn(|cx| {
        let poll = || handle.run_as(RunningCode::Closure, || main.as_mut().poll(cx));
        handle.heartbeat.during(ThreadOwner::Unwatched, poll)
    });
    rank_state.is_in_closure.set(true);
    let value = main.await.map_err(Error::application).inspect_err(|error| rank_state.handle.fail(error.clone()))?;
    rank_state.is_in_closure.set(false);
    end_closure(rank_state).await.map(|()| value)
}

/// Runs `work`, whose error fails the job. Returns `None` if the job has failed, on this rank or another.
pub(super) async fn unless_failed<T>(handle: &RankHandle, work: impl Future<Output = Result<T>>) -> Option<T> {
    match select(pin!(handle.job.status.failed()), pin!(work)).await {
        Either::Left(_) => None,
        Either::Right((outcome, _)) => outcome.map_err(|error| handle.fail(error)).ok(),
    }
}

/// Runs a rank's part in a job of one closure. The `World` is created before the first poll, because a rank without one
/// counts as finished.
pub(super) fn serve(rank_state: &Rc<RankState>, main: Main) -> impl Future<Output = Option<RankResult>> + use<> {
    serve_in(World::of_whole_job(rank_state), main)
}

async fn serve_in(world: World, main: Main) -> Option<RankResult> {
    let rank_state = world.rank_state().clone();
    let handle = world.rank_state().handle.clone();
    // Waking a task costs less than waking the future of `block_on`.
    let mut task = actix::spawn(async move {
        let value = until_quiet(rank_state.clone(), main(world)).await?;
        rank_state.bridge().check_nothing_is_held().map(|()| value)
    });
    let joined = async { (&mut task).await.unwrap_or_else(|_| Err(error!(Panic, "its closure panicked"))) };
    let result = unless_failed(&handle, joined).await;
    task.abort();
    result
}

/// Runs `work` on a fresh thread, since actix cannot start inside another runtime. If there is no thread or its result
/// is `None`, the job has failed.
pub(super) fn on_own_thread<T: Send + 'static>(
    job: &Arc<Job>,
    rank: Option<Rank>,
    work: impl FnOnce(Arc<Job>) -> Result<Option<T>> + Send + 'static,
) -> Option<JoinHandle<Option<T>>> {
    let fail = move |job: &Job, error: Error| {
        job.status.fail(rank.into_iter().fold(error, |error, rank| error.on_rank(rank.0)))
    };
    let running = job.status.enter();
    let own = job.clone();
    let name = rank.map_or("simulator".into(), |rank| format!("rank {rank}"));
    let thread = std::thread::Builder::new().name(name).stack_size(STACK).spawn(move || {
        let _running = running;
        let outcome = catch_unwind(AssertUnwindSafe(|| work(own.clone())));
        outcome.unwrap_or_else(|_| Err(error!(Panic, "its thread panicked"))).map_err(|error| fail(&own, error)).ok()?
    });
    thread.map_err(|cause| fail(job, error!(Launch, "cannot start its thread: {cause}; use fewer ranks"))).ok()
}

/// Runs a rank from start to end on a thread of its own.
pub(super) fn spawn(
    job: &Arc<Job>,
    rank: Rank,
    connect: impl FnOnce() -> Box<dyn Transport> + Send + 'static,
    main: Main,
) -> Option<JoinHandle<Option<RankResult>>> {
    on_own_thread(job, Some(rank), move |job| {
        let rank_thread = RankThread::begin(job, rank, connect())?;
        let result = rank_thread.block_on(serve(&rank_thread.rank_state, main));
        rank_thread.end();
        Ok(result)
    })
}
