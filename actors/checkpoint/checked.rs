//! Checks files against their manifest before anything is restored, and reads them.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use super::manifest::open_listed;
use super::{damaged, manifest};
use crate::actors::io::{FILE_PIECE, crc_contribution};
use crate::base::{Result, Site};
use crate::rank::World;

/// The ranks share the checksum work in parts of this many bytes, which are assigned round-robin.
const PART: u64 = 16 << 20;

/// Reads ranges of a file, in ascending order.
pub(super) struct CheckedReader {
    reader: BufReader<File>,
    pub path: PathBuf,
    pub position: u64,
}

impl CheckedReader {
    pub fn open(checkpoint: &Path, file: &manifest::File) -> Result<Self> {
        let path = checkpoint.join(&file.name);
        let opened = open_listed(&path)?;
        match opened.metadata().map_err(|cause| damaged(&path, cause))?.len() {
            bytes if bytes == file.bytes => {
                Ok(Self { reader: BufReader::with_capacity(FILE_PIECE, opened), path, position: 0 })
            }
            bytes => Err(damaged(&path, format_args!("it has {bytes} bytes, and was saved with {}", file.bytes))),
        }
    }

    pub fn read_at(&mut self, position: u64, bytes: &mut [u8]) -> Result<()> {
        let distance = (position - std::mem::replace(&mut self.position, position + bytes.len() as u64)) as i64;
        let read = self.reader.seek_relative(distance).and_then(|()| self.reader.read_exact(bytes));
        read.map_err(|cause| damaged(&self.path, cause))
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
        let Some(mut source) = (first < parts).then(|| CheckedReader::open(checkpoint, file)).transpose()? else {
            continue;
        };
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
