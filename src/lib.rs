//! ranktor runs ordinary [actix] actors across the ranks of an MPI job, and provides distributed grids, particles and
//! checkpoints for simulations.
//!
//! A program is written once. On a laptop its ranks are threads; built with the `mpi` feature it runs under `mpirun`.
//!
//! - [`run`] and [`Runtime::builder`] start a job, and hand each rank a [`World`], which has the collectives.
//! - [`remote!`], [`Group`] and [`RemoteAddr`] let actors talk across ranks. [`Bulk`] carries large data.
//! - An [`Array`] has many actors, which can move. A [`Section`] of it or of a group takes multicasts and reductions.
//! - [`Entities`] are actors that are addressed by a key, and can be durable. A [`TaskPool`] steals work between ranks.
//! - A [`Grid`] is split among the ranks and holds [`Field`]s. A [`Kernel`] updates them in vector code.
//! - [`Multigrid`], [`ConjugateGradient`] and [`Fft`] solve and transform on grids.
//! - [`Particles`] have [`Column`]s, migrate, and have ghosts. A [`ParticleKernel`] updates them. A [`Halo`] has the
//!   ghosts of a mesh or a graph.
//! - A [`Device`], which is a GPU if the rank has its own, holds [`Buffer`]s and orders the copies and kernels on them.
//! - [`Checkpoints`] save all of these, and restore them on any number of ranks. With [`RuntimeBuilder::survive`] a job
//!   goes on after a lost process.
//! - [`RuntimeBuilder::sweep`] tests a program in a seeded simulator.

#[path = "../actors/mod.rs"]
mod actors;
mod base;
mod bridge;
mod collective;
mod observe;
pub mod prelude;
mod rank;
mod remote;
mod runtime;
mod transport;

#[cfg(feature = "postgres")]
pub use actors::Postgres;
#[cfg(feature = "sqlite")]
pub use actors::Sqlite;
pub use actors::{
    AnyColumn, Array, ArrayBuilder, Arrival, Buffer, Cargo, CargoSource, Cell, CellList, Checkpoints, Collection,
    Column, ColumnOf, ColumnView, ColumnViewMut, ConjugateGradient, Convergence, CudaC, Departed, Device, DeviceColumn,
    DeviceInfo, Download, Edge, Element, Entities, EntitiesBuilder, EntityAddr, Event, Exchange, Fft, Field,
    FieldBuilder, FieldCopy, Float, Foreign, Grid, GridBuilder, Halo, Integer, Kernel, Lanes, Launch, LinearOperator,
    Mask, MemoryStore, Merge, Mergeable, Merger, Multigrid, MultigridBuilder, Neighbour, Neighbours, NeighboursBuilder,
    Number, Numbers, Obstacle, Operand, Operands, Pair, PairColumn, Particle, ParticleKernel, ParticleStep, Particles,
    ParticlesBuilder, ParticlesVtk, Pass, Payload, Preconditioner, RandomStream, RawAccess, Reduction, ReductionTarget,
    ReductionTerm, Route, RowData, RowDataMut, Section, Shape, Shared, Shipment, Side, Signal, Spawner, Spectrum,
    State, Steps, Store, Stored, Table, TaskPool, Value, Values, VerletList, View, ViewMut, Vtk, Worker, Workspace,
    npy_shape, read_npy, write_npy,
};
pub use base::{AtomicFile, BoxError, Error, ErrorKind, Result};
pub use bytemuck;
pub use collective::Collective;
pub use ndarray;
pub use observe::Traffic;
pub use rank::{DeviceKind, Hold, Simd, TransportKind, World};
pub use remote::{
    Accepts, Bulk, Combine, Credit, Group, Handle, Max, Min, Remote, RemoteAddr, RemoteMessage, RemoteRecipient, Reply,
    Sum,
};
pub use runtime::{Runtime, RuntimeBuilder, run};
pub use transport::Host;

/// What [`remote!`] expands to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use actix::{Addr, Handler, Message};
    pub use inventory::submit;

    pub use crate::actors::Registered;
    pub use crate::bridge::{Combiner, ListedMessage};
    pub use crate::remote::{Candidate, Delivery, NotCombined, NotSpawnable, Pausing, Replies, Spawnable, Wake};
}

/// Makes property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

/// The code in the manual is compiled and run with the other examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/actors.md")]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/entities.md")]
#[doc = include_str!("../docs/tasks.md")]
#[doc = include_str!("../docs/grids.md")]
#[doc = include_str!("../docs/migrating.md")]
#[doc = include_str!("../docs/halos.md")]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/arrays.md")]
#[doc = include_str!("../docs/checkpoints.md")]
#[doc = include_str!("../docs/meshes.md")]
#[doc = include_str!("../docs/particles.md")]
#[doc = include_str!("../docs/particle-kernels.md")]
#[doc = include_str!("../docs/particle-loops.md")]
#[doc = include_str!("../docs/recovery.md")]
#[doc = include_str!("../docs/services.md")]
#[doc = include_str!("../docs/solvers.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/tutorial.md")]
struct Manual;
