//! Checks a checkpoint's files against the CRCs in its manifest.

use crate::actors::checkpoint::files::Checkpoint;
use crate::actors::checkpoint::manifest::{self, damaged};
use crate::actors::io::{FILE_PIECE, crc_contribution};
use crate::base::{Result, Site};
use crate::rank::World;

/// The ranks share the checksum work in parts of this many bytes, which are assigned round-robin.
const PART: u64 = 16 << 20;

/// Returns the contribution of this rank's parts to each file's CRC.
async fn own_sums(world: &World, checkpoint: &Checkpoint, files: &[&manifest::File]) -> Result<Vec<u32>> {
    let mut sums = vec![0; files.len()];
    let mut piece = vec![0; FILE_PIECE];
    let mut next_rank = 0;
    for (file, sum) in files.iter().zip(&mut sums) {
        let parts = file.bytes.div_ceil(PART).max(1);
        let ranks = world.size() as u64;
        let first = (world.rank() as u64 + ranks - next_rank) % ranks;
        next_rank = (next_rank + parts) % ranks;
        let Some(mut source) = (first < parts).then(|| checkpoint.open(file, 0)).transpose()? else { continue };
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
pub(super) async fn check(world: &World, site: Site, checkpoint: &Checkpoint, files: &[&manifest::File]) -> Result<()> {
    let join = |one: Vec<u32>, other: Vec<u32>| one.into_iter().zip(other).map(|(one, other)| one ^ other).collect();
    let own = own_sums(world, checkpoint, files).await;
    let sums = world.reserve_call("checks a checkpoint".into(), site).merge(own, join).await?;
    match files.iter().zip(sums).find(|(file, sum)| file.crc32 != *sum) {
        Some((file, _)) => Err(damaged(&checkpoint.join(&file.name), "its checksum is not the one in the manifest")),
        None => Ok(()),
    }
}
