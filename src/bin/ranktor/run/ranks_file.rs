//! The file through which a running job is asked for another number of ranks.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::flags::MOST_RANKS;
use super::say;

/// A text counts once two readings this far apart have found it, so that half of a number is not taken for all of it.
const PERIOD: Duration = Duration::from_millis(100);
const LONGEST: u64 = 256;

/// The number in the file, `None` if the file is absent or empty, or why it is no number.
type Reading = Result<Option<usize>, String>;

pub struct RanksFile {
    path: Option<PathBuf>,
    read_at: Instant,
    last: Reading,
    acted_on: Reading,
}

fn read(path: &Path) -> Reading {
    let mut text = String::new();
    let read = match path.metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        // Opening a pipe would wait for a writer.
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        _ => File::open(path).and_then(|file| file.take(LONGEST).read_to_string(&mut text)),
    };
    read.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(None),
        text => match text.parse() {
            Ok(ranks @ 1..=MOST_RANKS) => Ok(Some(ranks as usize)),
            _ => Err(format!("{} has {text:?}; write a number of ranks from 1 to {MOST_RANKS}", path.display())),
        },
    }
}

impl RanksFile {
    /// Also returns the number that the file has now.
    pub fn open(path: Option<PathBuf>) -> Result<(Self, Option<usize>), String> {
        let ranks = path.as_deref().map_or(Ok(None), read)?;
        Ok((Self { path, read_at: Instant::now(), last: Ok(ranks), acted_on: Ok(ranks) }, ranks))
    }

    /// Returns the file's number if that is new. Anything else in the file is reported once, and changes nothing.
    pub fn change(&mut self) -> Option<usize> {
        let reading = read(self.path.as_deref().filter(|_| self.read_at.elapsed() >= PERIOD)?);
        self.read_at = Instant::now();
        if std::mem::replace(&mut self.last, reading.clone()) != reading || self.acted_on == reading {
            return None;
        }
        self.acted_on = reading.clone();
        reading.map_err(say).ok()?
    }
}
