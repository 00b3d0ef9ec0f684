//! The particle actor: shipments of rows, index halos, and particles. It uses the device and the grid.
//!
//! `shipping` moves rows of arrays between ranks. A `set` of particles is some `columns` in a `space`; `migration` and
//! `ghosts` work out which rows go where, and `haul` ships them. `space` and `neighbours/bins` are geometry with no I/O.

mod builder;
mod columns;
mod coupling;
mod ghosts;
mod haul;
mod migration;
mod neighbours;
mod saving;
mod set;
mod shipping;
mod space;

pub use builder::ParticlesBuilder;
pub(crate) use columns::{About, Kind, Open};
pub use columns::{AnyColumn, Column, ColumnOf, ColumnView, ColumnViewMut, DeviceColumn};
pub use migration::Departed;
pub use neighbours::{CellList, Pair, VerletList};
pub use set::Particles;
pub(crate) use shipping::PlaceMut;
pub use shipping::{Cargo, CargoSource, Halo, RowData, RowDataMut, Shipment};
