//! Saving a field.

use std::io::Write;
use std::panic::Location;
use std::path::Path;

use ndarray::s;

use super::header::header_for;
use crate::actors::device::View;
use crate::actors::grid::field::Field;
use crate::actors::grid::files::cannot;
use crate::actors::grid::files::rows::{AxisOrder, write_runs};
use crate::actors::grid::files::together::write_together;
use crate::actors::kernel::Number;
use crate::base::Result;

impl<T: Number, const D: usize> Field<T, D> {
    /// Writes the cells to an `.npy` file. Every rank calls it, and writes only its own block, so all must see the
    /// same folder.
    ///
    /// The file appears whole or not at all: after a failure, an older one is untouched. All ranks get the same error.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        async move {
            let (path, state) = (path.as_ref(), &self.state);
            let header = header_for::<T>(&self.grid().size()).map_err(|cause| cannot("write", path, cause))?;
            let write = async |file: &_, block: View<T, 3>| {
                write_runs(
                    file,
                    &state.grid,
                    AxisOrder::ROW_MAJOR,
                    (header.len() as u64, size_of::<T>()),
                    |run, writer| {
                        let cells = block.slice(s![run.plane, run.row, run.cells]);
                        writer.write_all(bytemuck::cast_slice(
                            cells.as_slice().expect("the cells of a row are consecutive"),
                        ))
                    },
                )
                .await
            };
            let action = (format!("saves {}", state.label()), site);
            write_together(&state.world, action, (path, &header), self.cells_to_read().await, write).await
        }
    }
}
