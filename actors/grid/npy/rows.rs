//! Where a rank's block lies in a file.

use std::ops::Range;

use crate::actors::grid::field::CELLS_A_BREATH;

/// The buffer between a rank and its file.
pub(super) const BUFFER: usize = 256 << 10;

/// Cells of a block that are consecutive in the file.
pub(super) struct Run {
    /// In the block.
    pub plane: usize,
    pub row: usize,
    pub cells: Range<usize>,
    /// The number of the first in the file.
    pub position: u64,
    /// Enough has been done to let the rank's actors run after it.
    pub breathe: bool,
}

/// The runs of a block of a row-major array, in the file's order.
pub(super) fn runs(size: [usize; 3], [planes, rows, cells]: [Range<usize>; 3]) -> impl Iterator<Item = Run> {
    let (length, mut unrested) = (cells.len(), 0);
    let starts = ndarray::indices((planes.len(), rows.len(), length.div_ceil(CELLS_A_BREATH))).into_iter();
    starts.map(move |(plane, row, part)| {
        let own = part * CELLS_A_BREATH..length.min((part + 1) * CELLS_A_BREATH);
        let position = ((planes.start + plane) * size[1] + rows.start + row) * size[2] + cells.start + own.start;
        unrested += own.len();
        let breathe = unrested >= CELLS_A_BREATH;
        unrested %= CELLS_A_BREATH;
        Run { plane, row, cells: own, position: position as u64, breathe }
    })
}
