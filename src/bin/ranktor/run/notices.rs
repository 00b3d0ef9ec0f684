//! Passes a job's standard error on, and takes out the notices in which the library says how the job fares.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

/// A notice is this byte, `ranktor`, a word and a line break.
const START: u8 = 0x1e;
const LONGEST: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// No notice has come. The program may not be one of ranktor's.
    Starting,
    Running,
    /// The job runs, and a signal asks it to stop.
    Listening,
    Ended,
    /// The job ends for a loss.
    Lost,
    /// A process was killed before or after a job, and the others may wait for it for ever.
    Killed,
    /// The job ends for an error of the program's own.
    Failed,
    /// A process has crashed, and the job may not end by itself.
    Crashed,
}

#[derive(Clone, Copy)]
pub struct State {
    pub phase: Phase,
    /// When the last notice for this phase came.
    pub since: Instant,
    /// How many jobs and attempts the program has started.
    pub starts: u64,
}

impl State {
    /// Returns `None` if the text is no notice. The notices of different ranks come in any order, and a failure makes
    /// the other ranks see a loss, so the phases of an end outweigh others.
    fn after(self, notice: &[u8]) -> Option<Self> {
        let phase = match notice.strip_prefix(b"\x1eranktor ")? {
            b"killed\n" if matches!(self.phase, Phase::Starting | Phase::Ended) => Phase::Killed,
            b"died\n" if self.phase == Phase::Starting => Phase::Crashed,
            // During a job, the library knows more than the script that has seen a process end.
            b"killed\n" | b"died\n" => return Some(self),
            b"started\n" => Phase::Running,
            b"listening\n" => Phase::Listening,
            b"ended\n" => Phase::Ended,
            b"lost\n" => Phase::Lost,
            b"failed\n" => Phase::Failed,
            b"crashed\n" => Phase::Crashed,
            _ => return None,
        };
        let is_late = self.phase >= Phase::Lost && self.phase >= phase;
        let starts = self.starts + u64::from(matches!(phase, Phase::Running | Phase::Listening));
        Some(if is_late { self } else { Self { phase, since: Instant::now(), starts } })
    }
}

pub struct Notices {
    state: Arc<Mutex<State>>,
    reader: JoinHandle<io::Result<()>>,
}

impl Notices {
    pub fn read(source: impl Read + Send + 'static) -> Self {
        let state = Arc::new(Mutex::new(State { phase: Phase::Starting, since: Instant::now(), starts: 0 }));
        let shared = state.clone();
        Self { state, reader: std::thread::spawn(move || relay(source, io::stderr(), &shared)) }
    }

    pub fn state(&self) -> State {
        *self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn have_ended(&self) -> bool {
        self.reader.is_finished()
    }
}

/// Text is passed on as it comes, also a part of a line. The job goes on even if nobody reads it.
fn relay(source: impl Read, mut target: impl Write, state: &Mutex<State>) -> io::Result<()> {
    let mut source = BufReader::new(source);
    while !source.fill_buf()?.is_empty() {
        let mut text = Vec::from_iter(source.buffer().iter().copied().take_while(|&byte| byte != START));
        source.consume(text.len());
        if text.is_empty() {
            source.consume(1);
            text.push(START);
            while text.len() < LONGEST && !text.ends_with(b"\n") {
                let Some(&byte) = source.fill_buf()?.first().filter(|&&byte| byte != START) else { break };
                source.consume(1);
                text.push(byte);
            }
            let state = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(next) = state.after(&text) {
                *state = next;
                continue;
            }
        }
        let _nobody_reads_it = target.write_all(&text);
    }
    Ok(())
}
