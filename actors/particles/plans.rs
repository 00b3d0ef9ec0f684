//! The plans that a set keeps for migration and for its ghosts.

use std::ops::Range;

use super::shipping::RowsByRank;
use super::space::Zone;
use crate::actors::geometry::Bounds;

/// The plan of a migration, whose memory is kept for the next.
#[derive(Default)]
pub(super) struct Migration {
    /// The rows that move to another rank, as pairs of that rank and the row.
    pub leaving: Vec<(usize, u32)>,
    pub staying: Vec<u32>,
    /// The rows that have crossed a wall.
    pub departing: Vec<u32>,
    pub from: RowsByRank,
    pub to: RowsByRank,
}

/// Consecutive ghosts that have come from one rank, with one periodic shift.
pub(super) struct GhostRun<const D: usize> {
    pub rows: Range<usize>,
    pub shift: [f64; D],
    /// A pair of a particle and a ghost appears twice: on two ranks, or twice on one. The ghost is ahead in exactly one
    /// of the two, and only that one counts the pair.
    pub is_ahead: bool,
}

#[derive(Default)]
pub(super) struct Ghosts<const D: usize> {
    /// The version of the column table that the ghosts were built for.
    pub version: u64,
    pub cutoff: f64,
    /// This rank has every particle within the cutoff of these bounds. A bound is infinite where no particle lies
    /// beyond the cutoff.
    pub region: Option<Bounds<D>>,
    /// If set, the particles may have moved since the ghosts were chosen.
    pub is_refreshed: bool,
    pub runs: Vec<GhostRun<D>>,
    pub zones: Vec<Zone<D>>,
    pub chosen: Vec<(usize, u32)>,
    pub from: RowsByRank,
    pub to: RowsByRank,
}
