//! Reads ranges of a file through a buffer.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use super::memory_file::{Segment, SegmentReader};
use crate::base::{Error, Result, error};

/// Files are read and written in pieces of this size, which stay in cache between the checksum and the system call.
pub(crate) const FILE_PIECE: usize = 256 << 10;

/// Returns the error for a file that cannot be read or written.
pub(crate) fn cannot(verb: &str, path: &Path, cause: impl Display) -> Error {
    error!(File, "cannot {verb} {}: {cause}", path.display())
}

/// The ranges must come in rising order.
pub(crate) struct RangeReader {
    source: Source,
    pub path: PathBuf,
    /// Where the file's data starts.
    start: u64,
    describe: Describe,
}

/// Converts an error of the operating system into the user's error.
type Describe = fn(&Path, io::Error) -> Error;

enum Source {
    /// The number is where the last range has ended.
    Disk(BufReader<File>, u64),
    Memory(SegmentReader),
}

impl RangeReader {
    /// The file's cursor must be at 0.
    pub fn new(file: File, path: PathBuf, start: u64, describe: Describe) -> Self {
        Self { source: Source::Disk(BufReader::with_capacity(FILE_PIECE, file), 0), path, start, describe }
    }

    pub fn in_memory(segments: Vec<Segment>, path: PathBuf, start: u64, describe: Describe) -> Self {
        Self { source: Source::Memory(SegmentReader::new(segments)), path, start, describe }
    }

    /// `position` counts bytes from the start of the data.
    pub fn read_at(&mut self, position: u64, bytes: &mut [u8]) -> Result<()> {
        let position = self.start + position;
        let read = match &mut self.source {
            Source::Disk(reader, end) => {
                let gap = position - std::mem::replace(end, position + bytes.len() as u64);
                reader.seek_relative(gap as i64).and_then(|()| reader.read_exact(bytes))
            }
            Source::Memory(reader) => reader.read_at(position, bytes),
        };
        read.map_err(|cause| (self.describe)(&self.path, cause))
    }
}
