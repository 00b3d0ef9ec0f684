//! Saving a field.

use std::panic::Location;
use std::path::Path;

use super::rows::{AxisOrder, array_range, byte_runs};
use crate::actors::device::View;
use crate::actors::grid::field::Field;
use crate::actors::io::{ParallelFile, cannot, header_for, write_array, write_together};
use crate::actors::kernel::Number;
use crate::base::Result;

impl<T: Number, const D: usize> Field<T, D> {
    /// Writes the cells to an `.npy` file. Every rank calls this and writes a part of the file, so all ranks must see
    /// the same folder.
    ///
    /// The file appears whole or not at all: after a failure, an older file is untouched. All ranks get the same error.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        async move {
            let path = path.as_ref();
            let state = &self.state;
            let header = header_for::<T>(&self.grid().size()).map_err(|cause| cannot("write", path, cause))?;
            let write = async |file: &mut ParallelFile, block: View<T, 3>| {
                let started = if state.world.rank() == 0 { file.write_at(0, &header) } else { Ok(()) };
                let array = array_range(&state.grid, AxisOrder::ROW_MAJOR, header.len() as u64, size_of::<T>());
                write_array(&state.world, site, array, started.map(|()| (file, byte_runs(&state.grid, &block)))).await
            };
            let action = (format!("saves {}", state.label()), site);
            write_together(&state.world, action, path, self.cells_to_read().await, write).await
        }
    }
}
