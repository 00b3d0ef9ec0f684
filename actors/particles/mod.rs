//! Particles, and the exchange of rows of arrays between ranks. This module uses `device`, `exchange` and `grid`.
//!
//! `shipping` moves rows of arrays between ranks. A `set` of particles consists of `columns` and a `space`. `migration`
//! and `ghosts` compute which rows go where, and `send_columns` sends them. `space` and `neighbours/bins` are geometry
//! with no I/O.

mod builder;
mod columns;
mod coupling;
mod ghosts;
mod migration;
mod neighbours;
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
