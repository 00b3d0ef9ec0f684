//! Divides the cells of a step into the interior, which needs no halo from another rank, and the boundary layers. Also
//! chooses the shape of the tiles in which both are computed.

use std::array::from_fn;

use crate::actors::geometry::CellBox;
use crate::actors::grid::field::CELLS_BETWEEN_YIELDS;
use crate::actors::grid::field_info::FieldInfo;
use crate::actors::grid::handle::GridState;
use crate::actors::kernel::{Trace, Traced};

/// The rows that a tile reads at once should fit in this much cache.
const CACHE_BYTES: usize = 256 << 10;

/// A boundary layer at an end of the last axis is at least this wide, so that it too is computed in vectors.
const NARROWEST_LAYER: usize = 16;

/// The approximate instruction count of a 7-point stencil. A kernel with far fewer computes more cells between yields.
const USUAL_INSTRUCTIONS: usize = 24;

pub(crate) struct Tiling {
    /// The boundary layers, and then the interior.
    boxes: Vec<CellBox>,
    pub tile: [usize; 3],
    /// The stencil yields to the rank's actors after about this many cells.
    pub cells_between_yields: usize,
}

impl Tiling {
    /// `exchanged` are the fields whose halos a step fills. If the step `waits`, nothing is computed before those
    /// have arrived.
    pub fn new(grid: &GridState, trace: &Trace, region: &CellBox, exchanged: &[&FieldInfo], waits: bool) -> Self {
        // The halo of a computed boundary condition is ready only when the messages have arrived.
        let is_late = |axis: usize| {
            let is_computed = |field: &&FieldInfo| field.ends[axis].is_computed();
            !exchanged.is_empty() && grid.decomposition.is_split(axis) || exchanged.iter().any(is_computed)
        };
        let block = grid.block_shape();
        let mut inner = region.clone();
        for axis in (0..3).filter(|&axis| is_late(axis)) {
            let reach = trace.operands.iter().flat_map(|traced| traced.reach[axis]).max().unwrap_or(0);
            // An exchange also sets the faces that lie on walls.
            let reach = reach + usize::from(exchanged.iter().any(|field| field.ends[axis].sets_wall_faces()));
            let width = if axis == 2 && reach > 0 { reach.max(NARROWEST_LAYER) } else { reach } as isize;
            inner.0[axis] = width..block[axis] as isize - width;
        }
        let has_messages = (0..3).any(|axis| grid.decomposition.is_split(axis));
        if waits || !has_messages && (0..3).any(is_late) {
            inner.0[0] = 0..0;
        }
        let mut boxes = region.without(&inner);
        boxes.push(region.intersection(&inner));
        let shape: [usize; 3] = from_fn(|axis| block[axis].max(region.0[axis].len()));
        if !grid.local_device.backend().properties().blocks_thread {
            let tile = shape.map(|length| length.max(1));
            return Self { boxes, tile, cells_between_yields: usize::MAX };
        }
        let planes = |traced: &Traced| traced.reach[0].iter().sum::<usize>() + 1 + usize::from(traced.is_doubled());
        let column_bytes: usize = trace.operands.iter().map(|traced| planes(traced) * traced.element_size).sum();
        let cells_between_yields =
            CELLS_BETWEEN_YIELDS * (USUAL_INSTRUCTIONS / trace.program.instructions.len().max(1)).clamp(1, 8);
        let length = shape[2].clamp(1, cells_between_yields);
        // Only a kernel that reads other planes reuses them, and so needs tiles that fit the cache.
        let is_deep = trace.operands.iter().any(|traced| traced.reach[0] != [0; 2]);
        let most = if is_deep { (CACHE_BYTES / (length * column_bytes)).max(8) } else { cells_between_yields / length };
        let rows = shape[1].clamp(1, most);
        let tile = [(cells_between_yields / length / rows).max(1), rows, length];
        Self { boxes, tile, cells_between_yields }
    }

    pub fn boxes(&self) -> &[CellBox] {
        &self.boxes
    }

    pub fn interior_and_boundary(&self) -> (&CellBox, &[CellBox]) {
        self.boxes.split_last().expect("there is an interior, which may be empty")
    }
}
