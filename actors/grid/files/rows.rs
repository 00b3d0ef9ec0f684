//! Where a rank's block lies in a file.

use std::ops::Range;

use crate::actors::device::View;
use crate::actors::grid::field::CELLS_BETWEEN_YIELDS;
use crate::actors::grid::handle::GridState;
use crate::actors::io::{ArrayRange, ByteRun};
use crate::actors::kernel::Element;

/// Interleaved runs with fewer cells than this, on average, are written by two-phase I/O.
const SHORT_RUN: usize = 1 << 15;

/// The grid's axes, from the one that varies slowest in a file to the fastest.
#[derive(Clone, Copy)]
pub(crate) struct AxisOrder(pub [usize; 3]);

impl AxisOrder {
    pub const ROW_MAJOR: Self = Self([0, 1, 2]);

    /// Returns the column-major order for a grid with this many axes.
    pub fn column_major(axes: usize) -> Self {
        let mut order = Self::ROW_MAJOR;
        order.0[3 - axes..].reverse();
        order
    }
}

/// Cells of a block that are consecutive in the file.
pub(crate) struct FileRun {
    /// `plane`, `row` and `cells` index the block, with its axes in the order of the file.
    pub plane: usize,
    pub row: usize,
    pub cells: Range<usize>,
    /// The index of the run's first cell in the file's array.
    pub position: u64,
    /// Whether the caller should yield to the rank's actors after this run.
    pub yield_now: bool,
}

/// Returns the runs of this rank's block, in the file's order.
pub(crate) fn runs(grid: &GridState, AxisOrder(axes): AxisOrder) -> impl Iterator<Item = FileRun> {
    let size = axes.map(|axis| grid.decomposition.size()[axis]);
    let [planes, rows, cells] = axes.map(|axis| grid.block[axis].clone());
    let length = cells.len();
    let mut since_yield = 0;
    let starts = ndarray::indices((planes.len(), rows.len(), length.div_ceil(CELLS_BETWEEN_YIELDS))).into_iter();
    starts.map(move |(plane, row, part)| {
        let own = part * CELLS_BETWEEN_YIELDS..length.min((part + 1) * CELLS_BETWEEN_YIELDS);
        let position = ((planes.start + plane) * size[1] + rows.start + row) * size[2] + cells.start + own.start;
        since_yield += own.len();
        let yield_now = since_yield >= CELLS_BETWEEN_YIELDS;
        since_yield %= CELLS_BETWEEN_YIELDS;
        FileRun { plane, row, cells: own, position: position as u64, yield_now }
    })
}

/// Returns where a field lies in a file, given its first byte and the size of a cell.
pub(super) fn array_range(grid: &GridState, AxisOrder(axes): AxisOrder, start: u64, cell_size: usize) -> ArrayRange {
    let size = axes.map(|axis| grid.decomposition.size()[axis]);
    let is_interleaved = axes.iter().rposition(|&axis| grid.decomposition.is_split(axis)).is_some_and(|split| {
        let run = size[split..].iter().product::<usize>() / grid.decomposition.parts(axes[split]);
        size[..split].iter().any(|&length| length > 1) && run < SHORT_RUN
    });
    ArrayRange { start, bytes: (size.iter().product::<usize>() * cell_size) as u64, is_interleaved }
}

/// Returns the runs of a block in row-major order, as bytes.
pub(super) fn byte_runs<'a, T: Element>(
    grid: &'a GridState,
    block: &'a View<T, 3>,
) -> impl Iterator<Item = ByteRun<'a>> {
    runs(grid, AxisOrder::ROW_MAJOR).map(|run| {
        let cells = block
            .slice(ndarray::s![run.plane, run.row, run.cells])
            .to_slice()
            .expect("the cells of a row are consecutive");
        (run.position * size_of::<T>() as u64, bytemuck::cast_slice::<T, u8>(cells).into())
    })
}
