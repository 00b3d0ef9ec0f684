//! The particle actor: shipments of rows, index halos, and particles. It uses the device and the grid.
//!
//! `shipping` moves rows of arrays between ranks. A `set` of particles is some `columns` in a `space`; `migration` and
//! `ghosts` work out which rows go where, and `send_columns` ships them. `space` and `neighbours/bins` are geometry with no I/O.

mod builder;
mod columns;
mod coupling;
mod ghosts;
mod migration;
mod neighbours;
mod plans;
mod saving;
mod send_columns;
mod set;
mod shipping;
mod space;

pub use builder::ParticlesBuilder;
pub use columns::{AnyColumn, Column, ColumnOf, ColumnView, ColumnViewMut, DeviceColumn};
pub(crate) use columns::{ColumnInfo, ColumnKind, OpenColumn};
pub use migration::Departed;
pub use neighbours::{CellList, Pair, VerletList};
pub use set::Particles;
pub(crate) use shipping::RowTarget;
pub use shipping::{Cargo, CargoSource, Halo, RowData, RowDataMut, Shipment};
