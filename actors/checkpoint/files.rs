//! The files of one checkpoint, on disk or in memory: creating them, and opening them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::manifest::{self, damaged, open_listed};
use crate::actors::io::{Extent, ParallelFile, RangeReader, Segment, Written};
use crate::base::{Error, Result, error};

/// The segments that a rank has of some files, by the files' names.
pub(super) type Segments = BTreeMap<String, Vec<Segment>>;

/// A file's name, and some of its extents in ascending order.
pub(super) type FileExtents = (String, Vec<Extent>);

/// Dereferences to the checkpoint's folder, or to the words that errors use for one in memory.
#[derive(derive_more::Deref)]
pub(super) struct Checkpoint {
    #[deref]
    path: PathBuf,
    memory: Option<Rc<RefCell<Segments>>>,
}

impl Checkpoint {
    pub fn on_disk(path: PathBuf) -> Self {
        Self { path, memory: None }
    }

    pub fn in_memory(name: &str, segments: Segments) -> Self {
        Self { path: format!("the checkpoint {name:?} in memory").into(), memory: Some(Rc::new(segments.into())) }
    }

    /// Returns what this rank has written in memory.
    pub fn into_segments(self) -> Segments {
        self.memory.map(|segments| segments.take()).unwrap_or_default()
    }

    pub fn create(&self, name: String) -> Result<FileWriter> {
        let path = self.path.join(&name);
        let file = if self.memory.is_some() {
            ParallelFile::in_memory(move |cause| error!(Memory, "cannot write {}: {cause}", path.display()))
        } else {
            ParallelFile::open(&path.clone(), true, move |cause| {
                let is_unseen = cause.kind() == std::io::ErrorKind::NotFound;
                cannot_write(&path, cause).and(if is_unseen { "; all ranks must share that folder" } else { "" })
            })?
        };
        Ok(FileWriter { file, entry: manifest::File { name, ..Default::default() }, memory: self.memory.clone() })
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut writer = self.create(name.into())?;
        writer.entry.bytes = bytes.len() as u64;
        writer.file.write_at(0, bytes)?;
        writer.finish(None).map(drop)
    }

    /// Opens a file whose data starts at this byte, and checks its length.
    pub fn open(&self, file: &manifest::File, start: u64) -> Result<RangeReader> {
        let path = self.path.join(&file.name);
        if let Some(memory) = &self.memory {
            let segments = memory.borrow().get(&file.name).cloned().unwrap_or_default();
            return Ok(RangeReader::in_memory(segments, path, start, damaged));
        }
        let opened = open_listed(&path)?;
        match opened.metadata().map_err(|cause| damaged(&path, cause))?.len() {
            bytes if bytes == file.bytes => Ok(RangeReader::new(opened, path, start, damaged)),
            bytes => Err(damaged(&path, format_args!("it has {bytes} bytes, and was saved with {}", file.bytes))),
        }
    }
}

pub(super) fn cannot_write(path: &Path, cause: impl Display) -> Error {
    let folder = path.ancestors().nth(2).unwrap_or(path).display();
    error!(File, "cannot write {} of a checkpoint in {folder}: {cause}", path.file_name().unwrap_or_default().display())
}

/// A file that is being written.
pub(super) struct FileWriter {
    pub file: ParallelFile,
    /// The file's entry for the manifest, apart from its CRC.
    pub entry: manifest::File,
    memory: Option<Rc<RefCell<Segments>>>,
}

impl FileWriter {
    /// Syncs the file, and returns its entry for the manifest. A file in memory has no CRC.
    pub fn finish(mut self, column: Option<&str>) -> Result<manifest::File> {
        match self.file.finish(self.entry.bytes)? {
            Written::OnDisk(crc) => self.entry.crc32 = crc,
            Written::InMemory(segments) => {
                let memory = self.memory.expect("the file was created in memory");
                memory.borrow_mut().insert(self.entry.name.clone(), segments);
            }
        }
        Ok(manifest::File { column: column.map(String::from), ..self.entry })
    }
}
