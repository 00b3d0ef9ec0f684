//! Loading a field from an `.npy` file, and saving it to one.

use std::panic::Location;
use std::path::Path;

use super::rows::AxisOrder;
use crate::actors::grid::field::Field;
use crate::actors::io::{NpyFile, ParallelFile, cannot, dtype_name, npy_header, write_together};
use crate::actors::kernel::Number;
use crate::base::Result;

impl<T: Number, const D: usize> Field<T, D> {
    /// Sets the cells from an `.npy` file of the field's [size](Self::size). Every rank calls it, and reads only its
    /// own block.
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

    /// Returns the label of the grid, or that of the field if it has more values than the grid has cells.
    fn shape_owner(&self) -> &str {
        if self.size() == self.grid().size() { &self.state.grid.label } else { self.state.label() }
    }

    async fn load_block(&self, path: &Path) -> Result<()> {
        let mut file = NpyFile::open(path)?;
        let size = self.size();
        if file.shape != size {
            let cause = format!("its shape is {:?}, and that of {} is {size:?}", file.shape, self.shape_owner());
            return Err(cannot("read", path, cause));
        }
        let order = if file.is_fortran { AxisOrder::column_major(D) } else { AxisOrder::ROW_MAJOR };
        self.fill_runs(order, |first, cells| file.read(first, cells)).await
    }

    /// Writes the cells to an `.npy` file. Every rank calls this and writes a part of the file, so all ranks must see
    /// the same folder.
    ///
    /// The file appears whole or not at all: after a failure, an older file is untouched. All ranks get the same error.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        async move {
            let path = path.as_ref();
            let world = &self.state.world;
            let header = npy_header(&dtype_name(T::KIND, size_of::<T>()), &self.size());
            let header = header.map_err(|cause| cannot("write", path, cause))?;
            let write = async |file: &mut ParallelFile, block| {
                let started = file.write_framing(world, 0, &header);
                self.write_block(world, site, Ok(block), started.map(|()| file)).await
            };
            let action = (format!("saves {}", self.state.label()), site);
            write_together(world, action, path, self.cells_to_read().await, write).await
        }
    }
}
