//! Particles, and the exchange of rows of arrays between ranks. This module uses `device`, `exchange`, `io` and `grid`.
//!
//! `shipping` moves rows of arrays between ranks. A `set` of particles consists of `columns` and a `space`, and
//! `handle` is its public face. `migration`, `ghosts` and `balance` compute which rows go where, with the kernels in
//! `passes`, and `send_columns` sends them. `kernels` runs users' kernels, with the help of `neighbour_list`.
//! `host_lists` and `coupling` serve users' own loops on the host. `space` and `bins` are geometry with no I/O.

#![expect(clippy::await_holding_refcell_ref, reason = "an operation borrows its set, and a second one gets an error")]

mod balance;
mod bins;
mod builder;
mod columns;
mod coupling;
mod ghosts;
mod handle;
mod host_lists;
mod kernels;
mod migration;
mod neighbour_list;
mod output;
mod passes;
mod send_columns;
mod set;
mod shipping;
mod space;

pub use builder::ParticlesBuilder;
pub use columns::{AnyColumn, Column, ColumnOf, ColumnView, ColumnViewMut, DeviceColumn, PairColumn};
pub(crate) use columns::{ColumnInfo, ColumnKind, ErasedColumn, OpenColumn};
pub use handle::Particles;
pub use host_lists::{CellList, Pair, VerletList};
pub use kernels::{Neighbour, Neighbours, NeighboursBuilder, Particle, ParticleKernel, ParticleStep, Shape};
pub use migration::Departed;
pub use output::ParticlesVtk;
pub(crate) use shipping::RowTarget;
pub use shipping::{Cargo, CargoSource, Halo, RowData, RowDataMut, Shipment};
