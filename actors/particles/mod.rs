//! Particles, and the exchange of rows of arrays between ranks. This module uses `device`, `exchange`, `io` and `grid`.
//!
//! `shipping` moves rows of arrays between ranks. A `set` of particles consists of `columns` and a `space`, and
//! `handle` is its public face. `distribution` moves particles and ghosts between ranks, with the kernels in `passes`.
//! `kernels` runs users' kernels, with the help of `neighbour_list`. `host_lists` and `coupling` serve users' own loops
//! on the host. `output` writes files. `space` and `bins` are geometry with no I/O.

#![expect(clippy::await_holding_refcell_ref, reason = "an operation borrows its set, and a second one gets an error")]

mod bins;
mod builder;
mod columns;
mod coupling;
mod distribution;
mod handle;
mod host_lists;
mod kernels;
mod neighbour_list;
mod output;
mod passes;
mod set;
mod shipping;
mod space;

pub use builder::ParticlesBuilder;
pub use columns::{AnyColumn, Column, ColumnOf, ColumnView, ColumnViewMut, DeviceColumn, PairColumn};
pub(crate) use columns::{ColumnInfo, ColumnKind, ErasedColumn, OpenColumn};
pub use distribution::Departed;
pub use handle::Particles;
pub use host_lists::{CellList, Pair, VerletList};
pub use kernels::{Neighbour, Neighbours, NeighboursBuilder, Particle, ParticleKernel, ParticleStep, Shape};
pub use output::ParticlesVtk;
pub(crate) use shipping::RowTarget;
pub use shipping::{Cargo, CargoSource, Halo, RowData, RowDataMut, Shipment};
