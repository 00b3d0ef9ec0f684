//! What a set keeps of its last migration and of its ghosts.

use std::ops::Range;

use super::shipping::RowsByRank;
use super::space::Zone;
use crate::actors::geometry::Bounds;

/// The plan of a migration, whose memory is kept for the next.
#[derive(Default)]
pub(super) struct Migration {
    /// Each row with its new rank.
    pub leaving: Vec<(usize, u32)>,
    pub staying: Vec<u32>,
    pub departing: Vec<u32>,
    pub from: RowsByRank,
    pub to: RowsByRank,
}

/// Ghosts that have come from one rank, with one shift.
pub(super) struct GhostRun<const D: usize> {
    pub rows: Range<usize>,
    pub shift: [f64; D],
    /// Two ranks see a pair of a particle and a ghost, or one rank sees it twice. The ghost is ahead in just one view.
    pub is_ahead: bool,
}

#[derive(Default)]
pub(super) struct Ghosts<const D: usize> {
    /// Of the table for which they were built.
    pub version: u64,
    pub cutoff: f64,
    /// This rank has every particle within the cutoff of these bounds. They are infinite where none lies further.
    pub region: Option<Bounds<D>>,
    /// The particles may have moved since the ghosts were chosen.
    pub is_refreshed: bool,
    pub runs: Vec<GhostRun<D>>,
    pub zones: Vec<Zone<D>>,
    pub chosen: Vec<(usize, u32)>,
    pub from: RowsByRank,
    pub to: RowsByRank,
}
