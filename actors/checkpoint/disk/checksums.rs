//! Checks a checkpoint's files against the CRCs in its manifest.

use crate::actors::checkpoint::excerpt::EntryExcerpt;
use crate::actors::checkpoint::files::Checkpoint;
use crate::actors::checkpoint::manifest::{File, damaged};
use crate::actors::io::{FILE_PIECE, crc_contribution};
use crate::base::{Result, Site};
use crate::rank::World;

/// The ranks share the checksum work of arrays in parts of this many bytes, which are assigned round-robin.
const PART: u64 = 16 << 20;

fn count_parts(file: &File) -> u64 {
    file.bytes.div_ceil(PART).max(1)
}

/// Returns what every `step`th part of a file, from the part `first` on, contributes to its CRC.
async fn sum_parts(world: &World, checkpoint: &Checkpoint, file: &File, first: u64, step: usize) -> Result<u32> {
    if first >= count_parts(file) {
        return Ok(0);
    }
    let mut source = checkpoint.open(file, 0)?;
    let mut piece = vec![0; file.bytes.min(FILE_PIECE as u64) as usize];
    let mut sum = 0;
    for part in (first..count_parts(file)).step_by(step) {
        let mut hasher = crc32fast::Hasher::new();
        let end = file.bytes.min((part + 1) * PART);
        for start in (part * PART..end).step_by(FILE_PIECE) {
            let piece = &mut piece[..FILE_PIECE.min((end - start) as usize)];
            source.read_at(start, piece)?;
            hasher.update(piece);
        }
        sum ^= crc_contribution(hasher.finalize(), file.bytes - end);
        world.rank_state().yield_now().await;
    }
    Ok(sum)
}

fn compare(checkpoint: &Checkpoint, file: &File, sum: u32) -> Result<()> {
    if file.crc32 == sum {
        return Ok(());
    }
    Err(damaged(&checkpoint.join(&file.name), "its checksum is not the one in the manifest"))
}

/// Checks this rank's files of records, and returns what its parts contribute to each array's CRC.
async fn own_sums(world: &World, checkpoint: &Checkpoint, entries: &[&EntryExcerpt]) -> Result<Vec<u32>> {
    for file in entries.iter().flat_map(|entry| entry.records_to_check()) {
        compare(checkpoint, file, sum_parts(world, checkpoint, file, 0, 1).await?)?;
    }
    let ranks = world.size() as u64;
    let mut next_rank = 0;
    let mut sums = Vec::new();
    for file in entries.iter().flat_map(|entry| entry.arrays()) {
        let first = (world.rank() as u64 + ranks - next_rank) % ranks;
        next_rank = (next_rank + count_parts(file)) % ranks;
        sums.push(sum_parts(world, checkpoint, file, first, world.size()).await?);
    }
    Ok(sums)
}

/// Verifies the checksums of the entries' files. This is a collective, and every rank gets the same error.
pub(super) async fn check(world: &World, site: Site, checkpoint: &Checkpoint, entries: &[&EntryExcerpt]) -> Result<()> {
    let join = |one: Vec<u32>, other: Vec<u32>| one.into_iter().zip(other).map(|(one, other)| one ^ other).collect();
    let own = own_sums(world, checkpoint, entries).await;
    let sums = world.reserve_call("checks a checkpoint".into(), site).merge(own, join).await?;
    entries.iter().flat_map(|entry| entry.arrays()).zip(sums).try_for_each(|(file, sum)| compare(checkpoint, file, sum))
}
