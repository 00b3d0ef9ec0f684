//! Runs a test's job on threads, and then under a real `mpirun`.
//!
//! For MPI the test binary starts itself, with the name of the test. So a test has one job, and no effects before it.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub mod npy;
pub mod process;

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use ranktor::{BoxError, Builder, ErrorKind, Runtime, TransportKind, World};

const TIME_LIMIT: Duration = Duration::from_secs(120);

const RERUN: &str = "RANKTOR_TEST_RERUN";
const PASSED: &str = "this rank has passed";

pub trait Body: AsyncFn(World) -> Result<(), BoxError> + Send + Sync + 'static {}
impl<F: AsyncFn(World) -> Result<(), BoxError> + Send + Sync + 'static> Body for F {}

/// Jobs take turns: each thinks that it has the cores to itself, and some measure the process's memory.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs on a thread of its own, and panics if that takes too long.
pub fn in_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, result) = mpsc::channel();
    std::thread::spawn(move || done.send(work()));
    result.recv_timeout(TIME_LIMIT).expect("the job hangs, or its test has panicked")
}

/// Whether this process was started by [`again`].
pub fn is_rerun() -> bool {
    std::env::var_os(RERUN).is_some()
}

/// A command that runs the calling test again, in the way that `start` starts a program.
pub fn again(start: impl FnOnce(PathBuf) -> Command) -> Command {
    let name = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = start(std::env::current_exe().unwrap());
    command.args(["--exact", &name, "--nocapture"]).env(RERUN, "1");
    command
}

pub fn again_under_mpirun(ranks: usize) -> process::Finished {
    process::finish(&mut again(|program| process::mpirun(ranks, program)))
}

pub struct Job {
    ranks: Vec<usize>,
    builder: Builder,
}

/// A job that is run once for each of these rank counts.
pub fn on(ranks: &[usize]) -> Job {
    Job { ranks: ranks.to_vec(), builder: Runtime::builder() }
}

impl Job {
    pub fn with(self, change: impl FnOnce(Builder) -> Builder) -> Self {
        Self { builder: change(self.builder), ..self }
    }

    pub fn passes(self, body: impl Body) {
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
        let on_threads = |outcome: ranktor::Result<()>| {
            let error = outcome.expect_err("the job did not fail");
            assert_eq!(error.kind(), kind, "{error}");
            assert_says(&error, words);
        };
        self.run(body, on_threads, |_, job| {
            let reports: Vec<_> = job.stderr.lines().filter(|line| line.contains("ranktor: rank ")).collect();
            assert_eq!((job.status, reports.len()), (1, 1), "{job}");
            assert_says(&reports[0], words);
        });
    }

    fn run(self, body: impl Body, on_threads: impl Fn(ranktor::Result<()>), on_mpi: impl Fn(usize, process::Finished)) {
        if is_rerun() {
            self.builder.transport(TransportKind::Mpi).run(body).unwrap();
            return println!("{PASSED}");
        }
        let (_turn, body) = (alone(), Arc::new(body));
        for &ranks in &self.ranks {
            let (builder, body) = (self.builder.clone().transport(TransportKind::Threads).ranks(ranks), body.clone());
            on_threads(in_time(move || builder.run(async move |world| body(world).await).map(drop)));
            if cfg!(feature = "mpi") {
                on_mpi(ranks, again_under_mpirun(ranks));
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

pub async fn sleep_ms(milliseconds: u64) {
    actix::clock::sleep(Duration::from_millis(milliseconds)).await;
}

pub fn resident_bytes() -> u64 {
    let (mut system, own) = (sysinfo::System::new(), sysinfo::get_current_pid().unwrap());
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[own]), false);
    system.process(own).unwrap().memory()
}
