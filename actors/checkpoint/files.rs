//! The files of a checkpoint: writing them with their CRCs, checking them against the manifest before anything is
//! restored, and opening them.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::manifest::{self, damaged, open_listed};
use crate::actors::io::{FILE_PIECE, ParallelFile, RangeReader, crc_contribution};
use crate::base::{Error, Result, Site, error};
use crate::rank::World;

/// The ranks share the checksum work in parts of this many bytes, which are assigned round-robin.
const PART: u64 = 16 << 20;

/// A file that is being written.
pub(super) struct CheckedWriter {
    pub file: ParallelFile,
    /// The file's entry for the manifest, apart from its CRC.
    pub entry: manifest::File,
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
        Ok(Self { file: file?, entry: manifest::File { name, ..Default::default() } })
    }

    /// Syncs the file, and returns its entry for the manifest.
    pub fn finish(mut self, column: Option<&str>) -> Result<manifest::File> {
        self.file.sync()?;
        Ok(manifest::File { crc32: self.file.crc(self.entry.bytes), column: column.map(String::from), ..self.entry })
    }
}

/// Opens a file whose data starts at this byte, and checks its length.
pub(super) fn open_reader(checkpoint: &Path, file: &manifest::File, start: u64) -> Result<RangeReader> {
    let path = checkpoint.join(&file.name);
    let opened = open_listed(&path)?;
    match opened.metadata().map_err(|cause| damaged(&path, cause))?.len() {
        bytes if bytes == file.bytes => Ok(RangeReader::new(opened, path, start, damaged)),
        bytes => Err(damaged(&path, format_args!("it has {bytes} bytes, and was saved with {}", file.bytes))),
    }
}

/// Returns the contribution of this rank's parts to each file's CRC.
async fn own_sums(world: &World, checkpoint: &Path, files: &[&manifest::File]) -> Result<Vec<u32>> {
    let mut sums = vec![0; files.len()];
    let mut piece = vec![0; FILE_PIECE];
    let mut next_rank = 0;
    for (file, sum) in files.iter().zip(&mut sums) {
        let parts = file.bytes.div_ceil(PART).max(1);
        let ranks = world.size() as u64;
        let first = (world.rank() as u64 + ranks - next_rank) % ranks;
        next_rank = (next_rank + parts) % ranks;
        let Some(mut source) = (first < parts).then(|| open_reader(checkpoint, file, 0)).transpose()? else { continue };
        for part in (first..parts).step_by(world.size()) {
            let mut hasher = crc32fast::Hasher::new();
            let end = file.bytes.min((part + 1) * PART);
            for start in (part * PART..end).step_by(FILE_PIECE) {
                let piece = &mut piece[..FILE_PIECE.min((end - start) as usize)];
                source.read_at(start, piece)?;
                hasher.update(piece);
            }
            *sum ^= crc_contribution(hasher.finalize(), file.bytes - end);
            world.rank_state().yield_now().await;
        }
    }
    Ok(sums)
}

/// Verifies the files' checksums. This is a collective, and every rank gets the same error.
pub(super) async fn check(world: &World, site: Site, checkpoint: &Path, files: &[&manifest::File]) -> Result<()> {
    let join = |one: Vec<u32>, other: Vec<u32>| one.into_iter().zip(other).map(|(one, other)| one ^ other).collect();
    let own = own_sums(world, checkpoint, files).await;
    let sums = world.reserve_call("checks a checkpoint".into(), site).merge(own, join).await?;
    match files.iter().zip(sums).find(|(file, sum)| file.crc32 != *sum) {
        Some((file, _)) => Err(damaged(&checkpoint.join(&file.name), "its checksum is not the one in the manifest")),
        None => Ok(()),
    }
}
