//! The grid actor: decomposition, fields, halo exchange and files. It uses the device.
//!
//! Inside, a grid always has three axes. One with fewer gets leading axes of length 1, which have no halo.
//! `decomposition`, `directions`, `layout`, `edge`, `tiling`, `temporal_block` and `plan` are geometry with no I/O.
//!
//! Whatever moves cells between ranks is a `pattern`. `transfer` gets it its turn, and the `actor` runs its `route`.
//! A kernel's `steps` follow a `plan`, in `host_steps` or `gpu`.

mod edge;
mod exchange;
mod field;
mod field_builder;
mod field_copy;
mod files;
mod foreign;
mod handle;
mod pass;
mod pattern;

mod field_info;
mod plan;
mod stencil;
mod transfer;

pub use edge::{Edge, Side};
pub use exchange::Exchange;
pub use field::Field;
pub use field_builder::FieldBuilder;
pub use field_copy::FieldCopy;
pub use files::Vtk;
pub use handle::{Grid, GridBuilder};
pub use pass::{Pass, Payload};
pub use stencil::Steps;
pub use transfer::Arrival;
