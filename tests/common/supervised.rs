//! A job under `ranktor run`, whose ranks a test kills.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::TIME_LIMIT;
use super::process::{Finished, launcher};

/// Returns `ranktor run OPTIONS -- PROGRAM`.
pub fn ranktor_run(ranktor: &str, options: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(ranktor);
    command.envs(launcher().get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.arg("run").args(options.split_whitespace()).arg("--").arg(program).process_group(0);
    command
}

pub fn signal(process: impl ToString, name: &str) {
    let _it_may_have_ended =
        Command::new("sh").args(["-c", r#"kill -s "$0" -- "$1""#, name, &process.to_string()]).status();
}

/// Returns the live processes below this one that have no children, in the order of their start. Those are the ranks.
pub fn ranks_below(ancestor: u32) -> Vec<Pid> {
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
    let all = system.processes();
    let parent = |process: &Pid| all.get(process)?.parent();
    let is_below =
        |process: &Pid| std::iter::successors(parent(process), parent).any(|above| above.as_u32() == ancestor);
    let is_leaf = |process: &Pid| all.values().all(|other| other.parent() != Some(*process));
    let live = all.values().filter(|process| process.status() != ProcessStatus::Zombie).map(|process| process.pid());
    let mut ranks = Vec::from_iter(live.filter(is_below).filter(is_leaf));
    ranks.sort();
    ranks
}

pub struct Supervised {
    process: Child,
    lines: mpsc::Receiver<String>,
    /// What the job has written to standard error so far.
    pub said: String,
}

impl Supervised {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(process.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { process, lines, said: String::new() }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn ranks(&self) -> Vec<Pid> {
        ranks_below(self.id())
    }

    /// Waits for the next line that has these words.
    #[track_caller]
    pub fn await_line(&mut self, words: &str) {
        loop {
            let Ok(line) = self.lines.recv_timeout(TIME_LIMIT) else { panic!("no {words:?} has come: {}", self.said) };
            self.said += &format!("{line}\n");
            if line.contains(words) {
                return;
            }
        }
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let start = Instant::now();
        let status = loop {
            self.said.extend(self.lines.try_iter().map(|line| line + "\n"));
            if let Some(status) = self.process.try_wait().unwrap() {
                break status.code().unwrap_or(-1);
            }
            assert!(start.elapsed() < TIME_LIMIT, "the job does not end: {}", self.said);
            std::thread::sleep(Duration::from_millis(5));
        };
        let mut stdout = String::new();
        self.process.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        self.said.extend(self.lines.iter().map(|line| line + "\n"));
        Finished { status, stdout, stderr: std::mem::take(&mut self.said) }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            self.ranks().into_iter().for_each(|rank| signal(rank, "KILL"));
            self.process.kill().and_then(|()| self.process.wait()).unwrap();
        }
    }
}
