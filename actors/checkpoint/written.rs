//! One rank's share of a file that is being written.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{PIECE, followed, manifest};
use crate::base::{Error, Result, error, open_shared};

/// Takes stretches in rising order, and keeps what they add to the file's CRC.
pub(super) struct CheckedWriter {
    file: File,
    path: PathBuf,
    /// What follows `end` and is not written yet.
    pending: Vec<u8>,
    start: u64,
    /// Of what is written, as if the file ended there.
    crc: u32,
    end: u64,
}

pub(super) fn cannot_write(path: &Path, cause: impl std::fmt::Display) -> Error {
    let folder = path.ancestors().nth(2).unwrap_or(path).display();
    error!(File, "cannot write {} of a checkpoint in {folder}: {cause}", path.file_name().unwrap_or_default().display())
}

impl CheckedWriter {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = open_shared(&path, true).map_err(|cause| {
            let is_unseen = cause.kind() == std::io::ErrorKind::NotFound;
            cannot_write(&path, cause).and(if is_unseen { "; all ranks must share that folder" } else { "" })
        })?;
        Ok(Self { file, path, pending: Vec::new(), start: 0, crc: 0, end: 0 })
    }

    /// Where the last stretch ends.
    pub fn position(&self) -> u64 {
        self.start + self.pending.len() as u64
    }

    pub fn write_at(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        if position != self.position() || self.pending.len() + bytes.len() > PIECE {
            self.flush()?;
            self.start = position;
        }
        if bytes.len() < PIECE {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        bytes.chunks(PIECE).try_for_each(|piece| self.put(piece))
    }

    fn flush(&mut self) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        self.put(&pending)?;
        pending.clear();
        self.pending = pending;
        Ok(())
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        let end = self.start + bytes.len() as u64;
        self.crc = followed(self.crc, end - self.end) ^ crc32fast::hash(bytes);
        self.file.write_all_at(bytes, self.start).map_err(|cause| cannot_write(&self.path, cause))?;
        (self.start, self.end) = (end, end);
        Ok(())
    }

    /// `bytes` is the length of the whole file.
    pub fn finish(mut self, bytes: u64) -> Result<manifest::File> {
        self.flush()?;
        self.file.sync_data().map_err(|cause| cannot_write(&self.path, cause))?;
        let name = self.path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(manifest::File { name, bytes, crc32: followed(self.crc, bytes - self.end), ..Default::default() })
    }
}
