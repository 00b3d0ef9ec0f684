//! Loading a field.

use std::io::{BufReader, Read, Seek};
use std::panic::Location;
use std::path::Path;

use ndarray::s;

use super::rows::{AxisOrder, runs};
use crate::actors::grid::field::Field;
use crate::actors::io::{FILE_PIECE, NpyFile, cannot};
use crate::actors::kernel::Number;
use crate::base::Result;

impl<T: Number, const D: usize> Field<T, D> {
    /// Sets the cells from an `.npy` file of the grid's shape. Every rank calls it, and reads only its own block.
    ///
    /// The file may hold booleans, integers or floats of any width and byte order, in C or Fortran order. Numbers are
    /// rounded to a float field's type, and a number that the field cannot hold is an error. All ranks get the same
    /// error. After an error in the middle of the file, the field is partly loaded.
    #[track_caller]
    pub fn load(&self, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        async move {
            let world = &self.state.world;
            let action = format!("loads {} from {:?}", self.state.label(), path.as_ref());
            world.agree(action.clone(), site, Ok(())).await?;
            world.agree(action, site, self.load_block(path.as_ref()).await).await
        }
    }

    async fn load_block(&self, path: &Path) -> Result<()> {
        let NpyFile { mut file, shape, dtype, is_fortran, data_start } = NpyFile::open(path)?;
        let grid = &self.state.grid;
        let size = self.grid().size();
        if shape != size {
            return Err(cannot(
                "read",
                path,
                format!("its shape is {shape:?}, and that of {} is {size:?}", grid.label),
            ));
        }
        let order = if is_fortran { AxisOrder::column_major(D) } else { AxisOrder::ROW_MAJOR };
        let mut block = self.cells_to_write().await?;
        let mut block = block.view_mut().permuted_axes(order.0);
        file.rewind().map_err(|cause| cannot("read", path, cause))?;
        let mut reader = BufReader::with_capacity(FILE_PIECE, file);
        let mut at = 0;
        let mut bytes = Vec::new();
        for run in runs(grid, order) {
            let start = data_start + run.position * dtype.size as u64;
            bytes.resize(run.cells.len() * dtype.size, 0);
            let read = reader.seek_relative((start - at) as i64).and_then(|()| reader.read_exact(&mut bytes));
            read.map_err(|cause| cannot("read", path, cause))?;
            at = start + bytes.len() as u64;
            let cells = block.slice_mut(s![run.plane, run.row, run.cells]);
            dtype.convert(&mut bytes, cells).map_err(|cause| cannot("read", path, cause))?;
            if run.yield_now {
                self.state.world.rank_state().yield_now().await;
            }
        }
        Ok(())
    }
}
