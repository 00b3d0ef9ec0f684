//! Where a rank's block lies in a file.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;

use crate::actors::grid::field::CELLS_BETWEEN_YIELDS;
use crate::actors::grid::handle::GridState;

/// The buffer between a rank and its file.
pub(crate) const BUFFER: usize = 256 << 10;

/// The grid's axes, from the one that varies slowest in a file to the fastest.
#[derive(Clone, Copy)]
pub(crate) struct AxisOrder(pub [usize; 3]);

impl AxisOrder {
    pub const ROW_MAJOR: Self = Self([0, 1, 2]);

    /// For a grid with so many axes.
    pub fn column_major(axes: usize) -> Self {
        let mut order = Self::ROW_MAJOR;
        order.0[3 - axes..].reverse();
        order
    }
}

/// Cells of a block that are consecutive in the file.
pub(crate) struct FileRun {
    /// In the block, with its axes in the order of the file.
    pub plane: usize,
    pub row: usize,
    pub cells: Range<usize>,
    /// The number of the first in the file.
    pub position: u64,
    /// Enough has been done to let the rank's actors run after it.
    pub yield_now: bool,
}

/// The runs of this rank's block, in the file's order.
pub(crate) fn runs(grid: &GridState, AxisOrder(axes): AxisOrder) -> impl Iterator<Item = FileRun> {
    let size = axes.map(|axis| grid.decomposition.size()[axis]);
    let [planes, rows, cells] = axes.map(|axis| grid.block[axis].clone());
    let (length, mut since_yield) = (cells.len(), 0);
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

/// Has `write` write each run, where an array of cells of this size that starts at this byte has it.
pub(crate) async fn write_runs(
    file: &File,
    grid: &GridState,
    order: AxisOrder,
    (data_start, cell_size): (u64, usize),
    write: impl Fn(FileRun, &mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let (mut writer, mut at) = (BufWriter::with_capacity(BUFFER, file), None);
    for run in runs(grid, order) {
        let (start, yield_now) = (data_start + run.position * cell_size as u64, run.yield_now);
        if at.replace(start + (run.cells.len() * cell_size) as u64) != Some(start) {
            writer.seek(SeekFrom::Start(start))?;
        }
        write(run, &mut writer)?;
        if yield_now {
            grid.world.rank_state().yield_now().await;
        }
    }
    writer.flush()
}
