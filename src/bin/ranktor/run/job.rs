//! One start of the job: the launcher's process, and what its end means.

use std::io::IsTerminal;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ranktor::BoxError;

use super::flags::RunFlags;
use super::launcher::Launcher;
use super::notices::{Notices, Phase, State};
use super::output::Output;
use super::say;

/// A launcher that has been told to end is killed after this long.
const END_TIME: Duration = Duration::from_secs(2);

/// How long a launcher gets to pass a signal on.
const SIGNAL_TIME: Duration = Duration::from_millis(100);

/// How long a job gets to report its crash or its failure, and to end by itself.
const CRASH_TIME: Duration = Duration::from_millis(20);
const FAILURE_TIME: Duration = Duration::from_secs(15);

/// The longest wait for the last output, since a process that the launcher has left behind may keep the pipe open.
const OUTPUT_TIME: Duration = Duration::from_secs(1);

/// The signals of a program's own faults.
const CRASHES: [Signal; 5] = [Signal::SIGSEGV, Signal::SIGABRT, Signal::SIGBUS, Signal::SIGFPE, Signal::SIGILL];

/// The variants hold an exit status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    /// The program has an error of its own.
    Failed(u8),
    Lost(u8),
    /// The job has crashed, or failed before it started. That is the program's error unless a host is gone.
    Unexplained(u8),
}

impl Outcome {
    pub fn status(self) -> u8 {
        match self {
            Self::Succeeded => 0,
            Self::Failed(status) | Self::Lost(status) | Self::Unexplained(status) => status.max(1),
        }
    }
}

pub struct Job {
    launcher: Launcher,
    process: Child,
    notices: Notices,
    /// `None` if the launcher writes to standard output itself.
    output: Option<Output>,
    /// The last of the program's jobs that was asked to stop.
    asked: Option<u64>,
    is_terminated: bool,
    /// When the launcher is killed.
    deadline: Option<Instant>,
}

/// Puts a process in a group of its own, where Ctrl-C does not reach it, and makes it end if this one is killed.
pub fn detach(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    // SAFETY: `prctl` is async-signal-safe, and the closure allocates nothing.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?))
    };
    command.process_group(0)
}

impl Job {
    pub fn start(
        launcher: Launcher,
        flags: &RunFlags,
        ranks: Option<usize>,
        slots: &[(String, usize)],
        is_restart: bool,
    ) -> Result<Self, BoxError> {
        let variables: &[_] = if is_restart { &["RANKTOR_NOTICES", "RANKTOR_RESTARTED"] } else { &["RANKTOR_NOTICES"] };
        let mut command = launcher.command(flags, ranks, slots, variables)?;
        // A process outside the terminal's group is suspended if it reads from there.
        if std::io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        let started = detach(&mut command).stderr(Stdio::piped()).spawn();
        let mut process =
            started.map_err(|cause| format!("cannot start {}: {cause}", command.get_program().display()))?;
        let notices = Notices::read(process.stderr.take().expect("it is piped"));
        let output = process.stdout.take().map(Output::read);
        Ok(Self { launcher, process, notices, output, asked: None, is_terminated: false, deadline: None })
    }

    pub fn phase(&self) -> Phase {
        self.notices.state().phase
    }

    pub fn is_asked(&self) -> bool {
        self.asked.is_some()
    }

    pub fn is_terminated(&self) -> bool {
        self.is_terminated
    }

    /// The id of a process that has been waited for may be another's by now.
    fn send(&mut self, signal: Signal) {
        if let Ok(None) = self.process.try_wait() {
            let _it_has_just_ended = kill(Pid::from_raw(self.process.id() as i32), signal);
        }
    }

    /// Asks a job that listens for signals to save and end.
    pub fn ask_to_stop(&mut self) {
        let starts = self.notices.state().starts;
        if self.asked.replace(starts) != Some(starts) {
            self.send(self.launcher.stop_signal());
        }
    }

    /// Ends the job at once, because it is stuck or has lost a host.
    pub fn terminate(&mut self) {
        self.end_with_pauses(SIGNAL_TIME);
    }

    /// Ends a sound job without letting it save. Open MPI 4 crashes at a signal that comes while it ends its ranks.
    pub fn cancel(&mut self) {
        self.end_with_pauses(END_TIME);
    }

    /// Sends the launcher each of its signals, and gives it this long to end after each.
    fn end_with_pauses(&mut self, pause: Duration) {
        if !std::mem::replace(&mut self.is_terminated, true) {
            for &signal in self.launcher.end_signals() {
                self.send(signal);
                let start = Instant::now();
                while start.elapsed() < pause && matches!(self.process.try_wait(), Ok(None)) {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
            self.deadline = Some(Instant::now() + END_TIME);
        }
    }

    fn end_if_stuck(&mut self) {
        let State { phase, since, .. } = self.notices.state();
        let limit = match phase {
            Phase::Lost | Phase::Failed => FAILURE_TIME,
            Phase::Crashed | Phase::Killed => CRASH_TIME,
            _ => return,
        };
        if since.elapsed() > limit && !self.is_terminated {
            self.terminate();
        }
    }

    /// Returns `None` while the job runs.
    pub fn outcome(&mut self) -> Result<Option<Outcome>, BoxError> {
        let Some(status) = self.process.try_wait()? else {
            self.end_if_stuck();
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                self.send(Signal::SIGKILL);
            }
            return Ok(None);
        };
        self.await_output();
        if self.phase() == Phase::Crashed {
            say("a process has crashed, which ends the job");
        }
        Ok(Some(self.judge(status)))
    }

    /// Time that a slow reader of standard output takes does not count against [`OUTPUT_TIME`].
    fn await_output(&self) {
        let has_ended = || self.notices.have_ended() && self.output.as_ref().is_none_or(Output::has_ended);
        let mut start = Instant::now();
        while !has_ended() && start.elapsed() < OUTPUT_TIME {
            std::thread::sleep(Duration::from_millis(1));
            if self.output.as_ref().is_some_and(Output::is_writing) {
                start = Instant::now();
            }
        }
    }

    /// A launcher's status alone does not tell: `srun` kills the ranks of a job that aborts, and with ULFM `mpirun`
    /// succeeds even if all ranks are killed.
    fn judge(&self, status: ExitStatus) -> Outcome {
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
        let is =
            |signal: Signal| code == 128 + signal as u8 || self.launcher == Launcher::Hydra && code == signal as u8;
        // A launcher can crash itself while it ends a job.
        let is_of_a_rank = self.launcher == Launcher::Threads || status.signal().is_none();
        match self.phase() {
            Phase::Failed | Phase::Crashed => Outcome::Failed(code),
            Phase::Lost | Phase::Killed => Outcome::Lost(code),
            Phase::Running | Phase::Listening if is_of_a_rank && CRASHES.into_iter().any(is) => {
                Outcome::Unexplained(code)
            }
            // On threads the library cannot tell of an `exit` in the middle of a job.
            Phase::Running | Phase::Listening if self.launcher != Launcher::Threads || status.signal().is_some() => {
                Outcome::Lost(code)
            }
            _ if code == 0 => Outcome::Succeeded,
            _ if is(Signal::SIGKILL) => Outcome::Lost(code),
            Phase::Starting => Outcome::Unexplained(code),
            _ => Outcome::Failed(code),
        }
    }
}
