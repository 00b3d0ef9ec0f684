//! Cuts the cells of a step into those that need no other rank's halo and the rest, and those into tiles.

use super::field::CELLS_A_BREATH;
use super::handle;
use crate::actors::device::{Cuboid, Trace, Traced};

/// The rows that a tile reads at once should fit in this much cache.
const CACHE_BYTES: usize = 256 << 10;

/// A rim across the last axis is at least this wide, so that it too is computed in vectors.
const NARROWEST_RIM: usize = 16;

/// About those of a 7-point stencil. A kernel with far fewer computes more cells between two breaths.
const USUAL_INSTRUCTIONS: usize = 24;

pub(super) struct Tiling {
    pub interior: Cuboid,
    pub rim: Vec<Cuboid>,
    pub tile: [usize; 3],
    /// The rank's actors run after about this many cells.
    pub breath: usize,
}

impl Tiling {
    pub fn new(grid: &handle::Core, trace: &Trace, region: &Cuboid) -> Self {
        let shape = grid.block.clone().map(|range| range.len());
        let mut inner = Cuboid::of_shape(shape);
        for axis in (0..3).filter(|&axis| grid.decomposition.is_split(axis)) {
            let reach = trace.operands.iter().flat_map(|traced| traced.reach[axis]).max().unwrap_or(0);
            let width = if axis == 2 && reach > 0 { reach.max(NARROWEST_RIM) } else { reach } as isize;
            inner.0[axis] = width..shape[axis] as isize - width;
        }
        let planes = |traced: &Traced| traced.reach[0].iter().sum::<usize>() + 1 + usize::from(traced.is_doubled());
        let column_bytes: usize = trace.operands.iter().map(|traced| planes(traced) * traced.element_size).sum();
        let breath = CELLS_A_BREATH * (USUAL_INSTRUCTIONS / trace.program.instructions.len().max(1)).clamp(1, 8);
        let length = shape[2].clamp(1, breath);
        // Only a kernel that reads other planes comes back to what it has read.
        let is_deep = trace.operands.iter().any(|traced| traced.reach[0] != [0; 2]);
        let most = if is_deep { (CACHE_BYTES / (length * column_bytes)).max(8) } else { breath / length };
        let rows = shape[1].clamp(1, most);
        let tile = [(breath / length / rows).max(1), rows, length];
        Self { interior: region.within(&inner), rim: region.without(&inner), tile, breath }
    }
}
