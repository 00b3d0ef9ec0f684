//! A field's cells as bytes, for checkpoints.

use ndarray::s;

use super::rows::{AxisOrder, runs};
use crate::actors::grid::field::Field;
use crate::actors::kernel::Element;
use crate::base::Result;

impl<T: Element, const D: usize> Field<T, D> {
    /// Its grid's and its own.
    pub(crate) fn names(&self) -> [&str; 2] {
        [&self.state.grid.name, &self.state.name]
    }

    /// Gives `each` the runs of this rank's cells in order, with the byte at which the whole field has them.
    pub(crate) async fn read_runs(&self, mut each: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let block = self.cells_to_read().await?;
        for run in runs(&self.state.grid, AxisOrder::ROW_MAJOR) {
            let cells = block.slice(s![run.plane, run.row, run.cells]);
            let cells = cells.as_slice().expect("the cells of a row are consecutive");
            each(run.position * size_of::<T>() as u64, bytemuck::cast_slice(cells))?;
            if run.yield_now {
                self.state.world.rank_state().yield_now().await;
            }
        }
        Ok(())
    }

    /// The same, for `each` to fill.
    pub(crate) async fn write_runs(&self, mut each: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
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
