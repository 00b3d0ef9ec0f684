//! A field's cells as bytes, for checkpoints.

use ndarray::s;

use super::rows::{AxisOrder, array_range, byte_runs, runs};
use crate::actors::grid::field::Field;
use crate::actors::io::{ParallelFile, write_array};
use crate::actors::kernel::Element;
use crate::base::{Result, Site};
use crate::rank::World;

impl<T: Element, const D: usize> Field<T, D> {
    /// Returns the name of the grid and the name of the field.
    pub(crate) fn names(&self) -> [&str; 2] {
        [&self.state.grid.name, &self.state.name]
    }

    /// Writes the cells in row-major order, starting at the given byte of a file. Every rank of `world` calls this.
    pub(crate) async fn write_to(
        &self,
        world: &World,
        site: Site,
        file: Result<(&mut ParallelFile, u64)>,
    ) -> Result<()> {
        let block = self.cells_to_read().await;
        let grid = &self.state.grid;
        let array =
            array_range(grid, AxisOrder::ROW_MAJOR, file.as_ref().map_or(0, |&(_, start)| start), size_of::<T>());
        let runs = block.as_ref().map(|block| byte_runs(grid, block)).map_err(Clone::clone);
        write_array(world, site, array, file.and_then(|(file, _)| Ok((file, runs?)))).await
    }

    /// Calls `each` to fill the runs of this rank's cells, in order. Each run comes with its byte offset in the whole
    /// field.
    pub(crate) async fn fill_runs(&self, mut each: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
        let mut block = self.cells_to_write().await?;
        for run in runs(&self.state.grid, AxisOrder::ROW_MAJOR) {
            let mut cells = block.slice_mut(s![run.plane, run.row, run.cells]);
            let cells = cells.as_slice_mut().expect("the cells of a row are consecutive");
            each(run.position * size_of::<T>() as u64, bytemuck::cast_slice_mut(cells))?;
            if run.yield_now {
                self.state.world.rank_state().yield_now().await;
            }
        }
        Ok(())
    }
}
