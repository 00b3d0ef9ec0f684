//! Grids and fields, the planners of halo exchanges and copies, the stencil loop, and fields in files. This folder uses
//! the geometry, the kernels, the device, the exchange actor and the file writer.
//!
//! Internally a grid always has three axes. A grid with fewer gets leading axes of length 1, which have no halo.
//!
//! A `pattern` describes any movement of cells between ranks, and `plan` works out its boxes without any I/O.
//! `transfer` submits the operation to the device actor, and hands the pattern to the exchange actor. `stencil` runs a
//! kernel's time steps, and overlaps them with these exchanges.

mod coarsening;
mod edge;
mod exchange;
mod field;
mod field_builder;
mod field_copy;
mod field_info;
mod files;
mod foreign;
mod handle;
mod pass;
mod pattern;
mod plan;
mod solves;
mod stencil;
mod transfer;

pub use edge::{Edge, Side};
pub use exchange::Exchange;
pub(crate) use exchange::exchange_all;
pub use field::Field;
pub(crate) use field::FieldState;
pub use field_builder::FieldBuilder;
pub use field_copy::FieldCopy;
pub use files::Vtk;
pub(crate) use handle::{DerivedGrid, GridState};
pub use handle::{Grid, GridBuilder};
pub use pass::{Pass, Payload};
pub use stencil::Steps;
pub use transfer::Arrival;
