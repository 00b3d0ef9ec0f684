//! `ranktor run`: starts a job through a launcher, and starts it again after a loss or on another number of ranks.

mod flags;
mod hosts;
mod job;
mod launcher;
mod notices;
mod output;
mod ranks_file;

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use ranktor::BoxError;
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

pub use flags::RunFlags;
use hosts::Hosts;
use job::{Job, Outcome};
use launcher::Launcher;
use notices::Phase;
use ranks_file::RanksFile;

const POLL: Duration = Duration::from_millis(10);

/// A request to stop waits this long for a job that is still starting, which may be about to listen for signals.
const START_TIME: Duration = Duration::from_secs(2);

fn say(text: impl Display) {
    let _nowhere_else_to_say_it = std::io::stderr().write_all(format!("ranktor run: {text}\n").as_bytes());
}

/// Runs the job to its end, and returns its exit status.
pub fn run(flags: &RunFlags) -> u8 {
    Supervisor::new(flags).and_then(Supervisor::run).unwrap_or_else(|error| {
        say(error);
        1
    })
}

struct Supervisor<'a> {
    flags: &'a RunFlags,
    launcher: Launcher,
    signals: Signals,
    ranks_file: RanksFile,
    /// `None` leaves the number to the launcher.
    wanted: Option<usize>,
    stop: Option<StopRequest>,
}

struct StopRequest {
    signal: i32,
    time: Instant,
}

/// How one start of the job has ended.
enum End {
    Final(u8),
    Lost(u8),
    Resized,
}

impl<'a> Supervisor<'a> {
    fn new(flags: &'a RunFlags) -> Result<Self, BoxError> {
        let signals = Signals::new([SIGTERM, SIGINT, SIGUSR1, SIGUSR2])?;
        let (ranks_file, in_file) = RanksFile::open(flags.ranks_file.clone())?;
        let wanted = in_file.or(flags.count.map(|count| count as usize));
        Ok(Self { flags, launcher: Launcher::find(flags)?, signals, ranks_file, wanted, stop: None })
    }

    fn run(mut self) -> Result<u8, BoxError> {
        let mut hosts = Hosts::new(self.flags, self.wanted)?;
        let mut restarts = 0;
        let mut is_restart = false;
        loop {
            let ranks = hosts.connect(self.wanted, is_restart)?;
            if is_restart {
                say(format_args!(
                    "starting the job again{}",
                    ranks.map_or(String::new(), |n| format!(", with -n {n}"))
                ));
            }
            let job = Job::start(self.launcher, self.flags, ranks, &hosts.slots(), is_restart)?;
            match self.watch(job, &mut hosts)? {
                End::Final(status) => return Ok(status),
                End::Lost(status) if restarts == self.flags.restarts => {
                    say(format_args!("the job has lost a process, and has reached the limit of --restarts {restarts}"));
                    return Ok(status);
                }
                End::Lost(_) => {
                    restarts += 1;
                    say(format_args!(
                        "the job has lost a process; this is restart {restarts} of {}",
                        self.flags.restarts
                    ));
                }
                End::Resized => {}
            }
            is_restart = true;
        }
    }

    fn watch(&mut self, mut job: Job, hosts: &mut Hosts) -> Result<End, BoxError> {
        let mut is_resizing = false;
        let mut has_lost_host = false;
        let outcome = loop {
            if let Some(outcome) = job.outcome()? {
                break outcome;
            }
            self.take_signals(&mut job);
            if hosts.report_losses() {
                has_lost_host = true;
                job.terminate();
            }
            let phase = job.phase();
            match &self.stop {
                Some(_) if phase == Phase::Listening => job.ask_to_stop(),
                Some(stop) if phase == Phase::Running || stop.time.elapsed() > START_TIME && !job.is_asked() => {
                    job.cancel()
                }
                Some(_) => {}
                None if matches!(phase, Phase::Running | Phase::Listening) => is_resizing |= self.resize(&mut job),
                None => {}
            }
            std::thread::sleep(POLL);
        };
        self.take_signals(&mut job);
        let is_lost = match outcome {
            Outcome::Succeeded => has_lost_host && job.phase() != Phase::Ended,
            Outcome::Failed(_) => false,
            Outcome::Lost(_) | Outcome::Unexplained(_) => {
                hosts.report_late_losses() | has_lost_host | matches!(outcome, Outcome::Lost(_))
            }
        };
        Ok(match &self.stop {
            Some(stop) if job.is_terminated() && job.phase() != Phase::Ended => End::Final(128 + stop.signal as u8),
            None if is_lost => End::Lost(outcome.status().max(1)),
            None if is_resizing && outcome == Outcome::Succeeded => End::Resized,
            _ => End::Final(outcome.status()),
        })
    }

    /// A second SIGINT ends the job without waiting for it to save.
    fn take_signals(&mut self, job: &mut Job) {
        for signal in self.signals.pending() {
            if signal == SIGINT && self.stop.as_ref().is_some_and(|stop| stop.signal == SIGINT) {
                job.cancel();
            }
            let time = self.stop.as_ref().map_or_else(Instant::now, |stop| stop.time);
            self.stop = Some(StopRequest { signal, time });
        }
    }

    /// Asks the job to stop if the file asks for another number of ranks, and returns whether it has.
    fn resize(&mut self, job: &mut Job) -> bool {
        let Some(ranks) = self.ranks_file.change().filter(|&ranks| Some(ranks) != self.wanted) else { return false };
        if job.phase() != Phase::Listening {
            say(format_args!("the job cannot be resized to {ranks}, since it does not stop on signals"));
            return false;
        }
        say(format_args!("asking the job to stop, so that it can start again with -n {ranks}"));
        self.wanted = Some(ranks);
        job.ask_to_stop();
        true
    }
}
