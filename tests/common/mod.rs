//! Runs a test's job on many seeds of the simulator, on threads, and under a real `mpirun`.
//!
//! For MPI the test binary starts itself, with the name of the test. So a test has one job, and no effects before it.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub mod dice;
pub mod npy;
pub mod postgres;
pub mod process;
pub mod supervised;
pub mod trace;

use std::any::Any;
use std::path::PathBuf;
use std::pin::Pin;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard, mpsc};
use std::time::Duration;

use ranktor::{BoxError, DeviceKind, ErrorKind, Runtime, RuntimeBuilder, TransportKind, World};

/// For a job, or for a sweep of [`SEEDS`] seeds. A longer sweep gets more in proportion.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// For each test, shared among its rank counts.
const SEEDS: u64 = 200;

const RERUN: &str = "RANKTOR_TEST_RERUN";
const SHARED: &str = "RANKTOR_SHARED_MEMORY";
const PASSED: &str = "this rank has passed";

pub trait Body: AsyncFn(World) -> Result<(), BoxError> + Send + Sync + 'static {}
impl<F: AsyncFn(World) -> Result<(), BoxError> + Send + Sync + 'static> Body for F {}

type Shared = Arc<dyn Fn(World) -> Pin<Box<dyn Future<Output = Result<(), BoxError>>>> + Send + Sync>;

fn shared(body: impl Body) -> Shared {
    let body = Arc::new(body);
    Arc::new(move |world| {
        let body = body.clone();
        Box::pin(async move { body(world).await })
    })
}

/// Jobs take turns: each thinks that it has the cores to itself, and some measure the process's memory.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Simulated jobs do not mind a busy machine, so they run beside the others unless memory is being measured.
static SIMULATING: RwLock<()> = RwLock::new(());

pub fn without_simulations() -> RwLockWriteGuard<'static, ()> {
    SIMULATING.write().unwrap_or_else(PoisonError::into_inner)
}

/// The same as [`in_time`], for simulated jobs.
pub fn simulated<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let _beside_others = SIMULATING.read().unwrap_or_else(PoisonError::into_inner);
    in_time(work)
}

pub fn simulator(ranks: usize) -> RuntimeBuilder {
    Runtime::builder().transport(TransportKind::Sim).ranks(ranks).device(DeviceKind::Host)
}

/// Whether the tests were told to use a GPU, or its stand-in.
pub fn is_on_gpu() -> bool {
    std::env::var("RANKTOR_DEVICE").is_ok_and(|device| device == "cuda")
}

pub fn uses_mpi() -> bool {
    cfg!(feature = "mpi") && std::env::var_os("RANKTOR_TEST_MPI").is_none_or(|value| value != "off")
}

/// An amount of work: less in the simulator, which does it for every seed, and where every kernel is compiled.
pub fn scaled<T>(world: &World, real: T, simulated: T) -> T {
    if world.transport() == TransportKind::Sim || is_on_gpu() { simulated } else { real }
}

/// Runs on a thread of its own, and panics if that takes too long.
pub fn in_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    within(TIME_LIMIT, work)
}

fn within<T: Send + 'static>(limit: Duration, work: impl FnOnce() -> T + Send + 'static) -> T {
    *within_erased(limit, Box::new(move || Box::new(work()))).downcast().unwrap()
}

/// This is not generic, since the code of a thread takes long to compile for each test.
fn within_erased(limit: Duration, work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>) -> Box<dyn Any + Send> {
    let (done, result) = mpsc::channel();
    // With the test's name, which a sweep prints.
    let thread = std::thread::Builder::new().name(std::thread::current().name().unwrap_or_default().into());
    thread.spawn(move || done.send(work())).unwrap();
    result.recv_timeout(limit).expect("the job hangs, or its test has panicked")
}

/// Whether this process was started by [`again`].
pub fn is_rerun() -> bool {
    std::env::var_os(RERUN).is_some()
}

/// A command that runs the calling test again, in the way that `start` starts a program.
pub fn again(start: impl FnOnce(PathBuf) -> Command) -> Command {
    let name = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = start(std::env::current_exe().unwrap());
    command.args(["--exact", &name, "--nocapture", "--include-ignored"]).env(RERUN, "1");
    command
}

pub fn again_under_mpirun(ranks: usize) -> process::Finished {
    process::finish(&mut again(|program| process::mpirun(ranks, program)))
}

/// With the queues in shared memory and without. There are none in a build without MPI, or within such a job.
pub fn again_both_ways(ranks: usize) -> Vec<process::Finished> {
    let job = |shared| process::finish(again(|program| process::mpirun(ranks, program)).env(SHARED, shared));
    ["on", "off"].into_iter().filter(|_| cfg!(feature = "mpi") && !is_rerun()).map(job).collect()
}

pub struct Job {
    ranks: Vec<usize>,
    builder: RuntimeBuilder,
    seeds: u64,
}

/// A job that is run once for each of these rank counts.
pub fn on(ranks: &[usize]) -> Job {
    Job { ranks: ranks.to_vec(), builder: Runtime::builder(), seeds: SEEDS }
}

impl Job {
    pub fn with(self, change: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Self {
        Self { builder: change(self.builder), ..self }
    }

    /// 0 for a job that blocks its thread, or that is about sizes and has no order to vary.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    pub fn passes(self, body: impl Body) {
        self.passes_shared(shared(body));
    }

    fn passes_shared(self, body: Shared) {
        self.simulate(&body, |builder, seeds, body| {
            builder.sweep(seeds, async move |world| body(world).await).unwrap()
        });
        self.run(
            body,
            |outcome| outcome.unwrap(),
            |ranks, job| {
                assert_eq!((job.status, job.stdout.matches(PASSED).count()), (0, ranks), "{job}");
            },
        );
    }

    /// The job ends with one report, which has all these words.
    pub fn fails(self, kind: ErrorKind, words: &[&str], body: impl Body) {
        self.fails_shared(kind, words, shared(body));
    }

    fn fails_shared(self, kind: ErrorKind, words: &[&str], body: Shared) {
        let owned = Vec::from_iter(words.iter().map(ToString::to_string));
        self.simulate(&body, move |builder, seeds, body| {
            for seed in 0..seeds {
                let body = body.clone();
                let outcome = builder.clone().seed(seed).run(async move |world| body(world).await);
                println!("seed {seed}");
                assert_fails(outcome, kind, &Vec::from_iter(owned.iter().map(String::as_str)));
            }
        });
        self.run(
            body,
            |outcome| assert_fails(outcome, kind, words),
            |_, job| {
                let reports: Vec<_> = job.stderr.split("ranktor: ").filter(|said| said.starts_with("rank ")).collect();
                let is_continued = |&(number, line): &(usize, &str)| number == 0 || line.starts_with("  ");
                assert_eq!((job.status, reports.len()), (1, 1), "{job}");
                assert_says(
                    &String::from_iter(reports[0].lines().enumerate().take_while(is_continued).map(|line| line.1)),
                    words,
                );
            },
        );
    }

    /// One rank has little order to vary, and gets a tenth of the seeds.
    fn simulate(&self, body: &Shared, check: impl Fn(RuntimeBuilder, u64, Shared) + Clone + Send + 'static) {
        let several = self.ranks.iter().filter(|&&ranks| ranks > 1).count() as u64;
        for &ranks in self.ranks.iter().filter(|_| self.seeds > 0 && !is_rerun() && !is_on_gpu()) {
            let builder = self.builder.clone().transport(TransportKind::Sim).ranks(ranks);
            let seeds = self.seeds.div_ceil(if ranks > 1 { several } else { 10 });
            let body = body.clone();
            let check = check.clone();
            let _beside_others = SIMULATING.read().unwrap_or_else(PoisonError::into_inner);
            within(TIME_LIMIT * seeds.div_ceil(SEEDS) as u32, move || check(builder, seeds, body));
        }
    }

    fn run(self, body: Shared, on_threads: impl Fn(ranktor::Result<()>), on_mpi: impl Fn(usize, process::Finished)) {
        if is_rerun() {
            // With the queues in shared memory and without, unless that is chosen. One launch serves both.
            for is_shared in
                [true, false].into_iter().filter(|&is_shared| is_shared || std::env::var_os(SHARED).is_none())
            {
                let builder = self.builder.clone().transport(TransportKind::Mpi);
                let body = body.clone();
                let builder = if is_shared { builder } else { builder.shared_memory(false) };
                builder.run(async move |world| body(world).await).unwrap();
            }
            return println!("{PASSED}");
        }
        let _turn = alone();
        for &ranks in &self.ranks {
            let builder = self.builder.clone().transport(TransportKind::Threads).ranks(ranks);
            let body = body.clone();
            on_threads(in_time(move || builder.run(async move |world| body(world).await).map(drop)));
            if uses_mpi() {
                let job = again_under_mpirun(ranks);
                let has_aborted = job.status != 0;
                on_mpi(ranks, job);
                if has_aborted {
                    on_mpi(ranks, process::finish(again(|program| process::mpirun(ranks, program)).env(SHARED, "off")));
                }
            }
        }
    }
}

#[track_caller]
pub fn assert_says(said: &impl ToString, words: &[&str]) {
    let said = said.to_string();
    words.iter().for_each(|word| assert!(said.contains(word), "{word:?} is not in {said:?}"));
}

#[track_caller]
pub fn assert_fails<T>(result: ranktor::Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = result else { panic!("no error, where one was due that says {words:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert_says(&error, words);
}

/// The caller's file and line, so many lines on, as reports give them.
#[track_caller]
pub fn line_after(lines: u32) -> String {
    let here = std::panic::Location::caller();
    format!("{}:{}", here.file(), here.line() + lines)
}

/// Drops it after its first poll.
pub fn abandon(future: impl Future) {
    assert!(std::pin::pin!(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop())).is_pending());
}

pub async fn sleep_ms(milliseconds: u64) {
    actix::clock::sleep(Duration::from_millis(milliseconds)).await;
}

pub fn resident_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    let own = sysinfo::get_current_pid().unwrap();
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[own]), false);
    system.process(own).unwrap().memory()
}
