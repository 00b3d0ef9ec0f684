//! Where a rank's block lies in a file, and reading and writing it there.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayViewMut1, s};

use crate::actors::device::View;
use crate::actors::geometry::Decomposition;
use crate::actors::grid::field::{CELLS_BETWEEN_YIELDS, Field};
use crate::actors::io::{ArrayRange, ParallelFile, RangeReader, write_array};
use crate::actors::kernel::Element;
use crate::base::{Rank, Result, Site};
use crate::rank::World;

/// Interleaved runs with fewer cells than this, on average, are written by two-phase I/O.
const SHORT_RUN: usize = 1 << 15;

/// The grid's axes, from the one that varies slowest in a file to the fastest.
#[derive(Clone, Copy)]
pub(super) struct AxisOrder(pub [usize; 3]);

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
pub(super) struct FileRun {
    /// `plane`, `row` and `cells` index the block, with its axes in the order of the file.
    pub plane: usize,
    pub row: usize,
    pub cells: Range<usize>,
    /// The index of the run's first cell in the file's array.
    pub position: u64,
}

/// Returns the runs of a rank's block, in the file's order.
pub(super) fn runs(
    decomposition: &Decomposition,
    rank: Rank,
    AxisOrder(axes): AxisOrder,
) -> impl Iterator<Item = FileRun> + use<> {
    let size = axes.map(|axis| decomposition.size()[axis]);
    let [planes, rows, cells] = axes.map(|axis| decomposition.block(rank)[axis].clone());
    let length = cells.len();
    let starts = ndarray::indices((planes.len(), rows.len(), length.div_ceil(CELLS_BETWEEN_YIELDS))).into_iter();
    starts.map(move |(plane, row, part)| {
        let own = part * CELLS_BETWEEN_YIELDS..length.min((part + 1) * CELLS_BETWEEN_YIELDS);
        let position = ((planes.start + plane) * size[1] + rows.start + row) * size[2] + cells.start + own.start;
        FileRun { plane, row, cells: own, position: position as u64 }
    })
}

/// Returns how a field lies in a file, given the size of a cell.
pub(super) fn array_range(decomposition: &Decomposition, AxisOrder(axes): AxisOrder, cell_size: usize) -> ArrayRange {
    let size = axes.map(|axis| decomposition.size()[axis]);
    let is_interleaved = axes.iter().rposition(|&axis| decomposition.is_split(axis)).is_some_and(|split| {
        let run = size[split..].iter().product::<usize>() / decomposition.parts(axes[split]);
        size[..split].iter().any(|&length| length > 1) && run < SHORT_RUN
    });
    ArrayRange { bytes: (size.iter().product::<usize>() * cell_size) as u64, is_interleaved }
}

pub(super) fn bytes_of_row<T: Element>(row: ArrayView1<'_, T>) -> &[u8] {
    bytemuck::cast_slice(row.to_slice().expect("the cells of a row are consecutive"))
}

/// Fills a row with the elements of a file's array from this index on.
pub(super) fn read_row<T: Element>(reader: &mut RangeReader, first: u64, row: ArrayViewMut1<T>) -> Result<()> {
    let row = row.into_slice().expect("the cells of a row are consecutive");
    reader.read_at(first * size_of::<T>() as u64, bytemuck::cast_slice_mut(row))
}

impl<T: Element, const D: usize> Field<T, D> {
    /// Returns the name of the grid and the name of the field.
    pub(crate) fn names(&self) -> [&str; 2] {
        [&self.state.grid.name, &self.state.name]
    }

    /// Writes the block in row-major order. Every rank of `world` calls this.
    pub(crate) async fn write_block(
        &self,
        world: &World,
        site: Site,
        block: Result<View<T, 3>>,
        file: Result<&mut ParallelFile>,
    ) -> Result<()> {
        let field = &self.state.description;
        let mut array = array_range(&field.decomposition, AxisOrder::ROW_MAJOR, size_of::<T>());
        // Short runs cost nothing in memory. Opening a file there cannot fail, so all ranks decide alike.
        array.is_interleaved &= !file.as_ref().is_ok_and(|file| file.is_in_memory());
        let runs = block.as_ref().map_err(Clone::clone).map(|block| {
            runs(&field.decomposition, field.membership.number, AxisOrder::ROW_MAJOR).map(|run| {
                let bytes = bytes_of_row(block.slice(s![run.plane, run.row, run.cells]));
                (run.position * size_of::<T>() as u64, bytes.into())
            })
        });
        write_array(world, site, array, file.and_then(|file| Ok((file, runs?)))).await
    }

    /// Returns the ranges of bytes that [`Self::read_block`] reads.
    pub(crate) fn block_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let field = &self.state.description;
        let size = size_of::<T>() as u64;
        let bytes = move |run: FileRun| run.position * size..(run.position + run.cells.len() as u64) * size;
        runs(&field.decomposition, field.membership.number, AxisOrder::ROW_MAJOR).map(bytes)
    }

    /// Reads the block from a row-major array of `T`.
    pub(crate) async fn read_block(&self, reader: &mut RangeReader) -> Result<()> {
        self.fill_runs(AxisOrder::ROW_MAJOR, |first, row| read_row(reader, first, row)).await
    }

    /// Calls `each` to fill the runs of this rank's cells, in the file's order. Each run comes with the index of its
    /// first cell in the file's array.
    pub(super) async fn fill_runs(
        &self,
        order: AxisOrder,
        mut each: impl FnMut(u64, ArrayViewMut1<T>) -> Result<()>,
    ) -> Result<()> {
        let mut block = self.cells_to_write().await?;
        let mut block = block.view_mut().permuted_axes(order.0);
        let mut since_yield = 0;
        for run in runs(&self.state.description.decomposition, self.state.description.membership.number, order) {
            since_yield += run.cells.len();
            each(run.position, block.slice_mut(s![run.plane, run.row, run.cells]))?;
            if since_yield >= CELLS_BETWEEN_YIELDS {
                since_yield %= CELLS_BETWEEN_YIELDS;
                self.state.world.rank_state().yield_now().await;
            }
        }
        Ok(())
    }
}
