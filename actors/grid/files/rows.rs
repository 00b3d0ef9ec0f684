//! Where a rank's block lies in a file.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;

use crate::actors::grid::field::CELLS_A_BREATH;
use crate::actors::grid::handle;

/// The buffer between a rank and its file.
pub(super) const BUFFER: usize = 256 << 10;

/// The grid's axes, from the one that varies slowest in a file to the fastest.
#[derive(Clone, Copy)]
pub(super) struct Order(pub [usize; 3]);

impl Order {
    pub const ROW_MAJOR: Self = Self([0, 1, 2]);

    /// For a grid with so many axes.
    pub fn column_major(axes: usize) -> Self {
        let mut order = Self::ROW_MAJOR;
        order.0[3 - axes..].reverse();
        order
    }
}

/// Cells of a block that are consecutive in the file.
pub(super) struct Run {
    /// In the block, with its axes in the order of the file.
    pub plane: usize,
    pub row: usize,
    pub cells: Range<usize>,
    /// The number of the first in the file.
    pub position: u64,
    /// Enough has been done to let the rank's actors run after it.
    pub breathe: bool,
}

/// The runs of this rank's block, in the file's order.
pub(super) fn runs(grid: &handle::Core, Order(axes): Order) -> impl Iterator<Item = Run> {
    let size = axes.map(|axis| grid.decomposition.size()[axis]);
    let [planes, rows, cells] = axes.map(|axis| grid.block[axis].clone());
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

/// Has `write` write each run, where an array of cells of this size that starts at this byte has it.
pub(super) async fn write_runs(
    file: &File,
    grid: &handle::Core,
    order: Order,
    (data_start, cell_size): (u64, usize),
    write: impl Fn(Run, &mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let (mut writer, mut at) = (BufWriter::with_capacity(BUFFER, file), None);
    for run in runs(grid, order) {
        let (start, breathe) = (data_start + run.position * cell_size as u64, run.breathe);
        if at.replace(start + (run.cells.len() * cell_size) as u64) != Some(start) {
            writer.seek(SeekFrom::Start(start))?;
        }
        write(run, &mut writer)?;
        if breathe {
            grid.world.node().breathe().await;
        }
    }
    writer.flush()
}
