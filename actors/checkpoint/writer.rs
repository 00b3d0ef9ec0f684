//! A file of a checkpoint that is being written.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::manifest;
use crate::actors::io::ParallelFile;
use crate::base::{Error, Result, error};

pub(super) struct CheckedWriter {
    pub file: ParallelFile,
    name: String,
}

pub(super) fn cannot_write(path: &Path, cause: impl Display) -> Error {
    let folder = path.ancestors().nth(2).unwrap_or(path).display();
    error!(File, "cannot write {} of a checkpoint in {folder}: {cause}", path.file_name().unwrap_or_default().display())
}

impl CheckedWriter {
    pub fn open(path: PathBuf) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        let file = ParallelFile::open(&path.clone(), true, move |cause| {
            let is_unseen = cause.kind() == std::io::ErrorKind::NotFound;
            cannot_write(&path, cause).and(if is_unseen { "; all ranks must share that folder" } else { "" })
        });
        Ok(Self { file: file?, name })
    }

    /// Syncs the file, and returns its entry for the manifest. `bytes` is the length of the whole file.
    pub fn finish(mut self, bytes: u64) -> Result<manifest::File> {
        self.file.sync()?;
        Ok(manifest::File { name: self.name, bytes, crc32: self.file.crc(bytes), ..Default::default() })
    }
}
