//! Reads ranges of a file through a buffer.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::base::{Error, Result, error};

/// Files are read and written in pieces of this size, which stay in cache between the checksum and the system call.
pub(crate) const FILE_PIECE: usize = 256 << 10;

/// Returns the error for a file that cannot be read or written.
pub(crate) fn cannot(verb: &str, path: &Path, cause: impl Display) -> Error {
    error!(File, "cannot {verb} {}: {cause}", path.display())
}

/// The ranges must come in rising order.
pub(crate) struct RangeReader {
    reader: BufReader<File>,
    pub path: PathBuf,
    /// Where the file's data starts, and where the last range has ended.
    start: u64,
    end: u64,
    describe: fn(&Path, io::Error) -> Error,
}

impl RangeReader {
    /// The file's cursor must be at 0. `describe` converts an error of the operating system into the user's error.
    pub fn new(file: File, path: PathBuf, start: u64, describe: fn(&Path, io::Error) -> Error) -> Self {
        Self { reader: BufReader::with_capacity(FILE_PIECE, file), path, start, end: 0, describe }
    }

    /// `position` counts bytes from the start of the data.
    pub fn read_at(&mut self, position: u64, bytes: &mut [u8]) -> Result<()> {
        let gap = self.start + position - self.end;
        self.end += gap + bytes.len() as u64;
        let read = self.reader.seek_relative(gap as i64).and_then(|()| self.reader.read_exact(bytes));
        read.map_err(|cause| (self.describe)(&self.path, cause))
    }
}
