//! Passes a job's standard error on, and takes out the notices in which the library says how the job fares.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

/// A notice is this byte, `ranktor`, a word and a line break.
const START: u8 = 0x1e;
const LONGEST: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// No notice has come. The program may not be one of ranktor's.
    #[default]
    Starting,
    Running,
    /// The job runs, and a signal asks it to stop.
    Listening,
    Ended,
    /// The job ends for an error of the program's own.
    Failed,
    /// The job ends for a loss.
    Lost,
}

impl Phase {
    /// A failure outweighs a loss, since it makes the other ranks see one.
    fn after(self, notice: &[u8]) -> Option<Self> {
        let next = match notice.strip_prefix(b"\x1eranktor ")? {
            b"Started\n" => Self::Running,
            b"Listening\n" => Self::Listening,
            b"Ended\n" => Self::Ended,
            b"Failed\n" => Self::Failed,
            b"Lost\n" => Self::Lost,
            _ => return None,
        };
        Some(if self == Self::Failed || self == Self::Lost && next != Self::Failed { self } else { next })
    }
}

pub struct Notices {
    phase: Arc<Mutex<Phase>>,
    reader: JoinHandle<io::Result<()>>,
}

impl Notices {
    pub fn read(source: impl Read + Send + 'static) -> Self {
        let phase = Arc::<Mutex<Phase>>::default();
        let shared = phase.clone();
        Self { phase, reader: std::thread::spawn(move || relay(source, io::stderr(), &shared)) }
    }

    pub fn phase(&self) -> Phase {
        *self.phase.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn have_ended(&self) -> bool {
        self.reader.is_finished()
    }
}

/// Text is passed on as it comes, also a part of a line. The job goes on even if nobody reads it.
fn relay(source: impl Read, mut target: impl Write, phase: &Mutex<Phase>) -> io::Result<()> {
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
            let phase = &mut *phase.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(next) = phase.after(&text) {
                *phase = next;
                continue;
            }
        }
        let _nobody_reads_it = target.write_all(&text);
    }
    Ok(())
}
