//! The built-in actors of every rank. Each starts on first use. They depend on the core in `src/`, never the reverse.

mod array;
mod checkpoint;
mod device;
mod entities;
mod exchange;
mod geometry;
mod grid;
mod io;
mod kernel;
mod multicast;
mod particles;
mod solvers;
mod tasks;

pub use array::{Array, ArrayBuilder};
pub use checkpoint::{Checkpoints, State};
pub use device::{
    Buffer, CudaC, Device, DeviceInfo, Download, Event, Foreign, Launch, Merge, Mergeable, Merger, RawAccess,
    Registered, View, ViewMut, Workspace,
};
#[cfg(feature = "postgres")]
pub use entities::Postgres;
#[cfg(feature = "sqlite")]
pub use entities::Sqlite;
pub use entities::{Entities, EntitiesBuilder, EntityAddr, MemoryStore, Store, Stored};
pub use grid::{
    Arrival, Edge, Exchange, Field, FieldBuilder, FieldCopy, Grid, GridBuilder, Pass, Payload, Side, Steps, Vtk,
};
pub use io::{npy_shape, read_npy, write_npy};
pub use kernel::{
    Cell, Element, Float, Integer, Kernel, Lanes, Mask, Number, Numbers, Operand, Operands, RandomStream, Reduction,
    ReductionTarget, ReductionTerm, Table, Value, Values,
};
pub use multicast::{Collection, Route, Section};
pub use particles::{
    AnyColumn, Cargo, CargoSource, CellList, Column, ColumnOf, ColumnView, ColumnViewMut, Departed, DeviceColumn, Halo,
    Neighbour, Neighbours, NeighboursBuilder, Pair, PairColumn, Particle, ParticleKernel, ParticleStep, Particles,
    ParticlesBuilder, ParticlesVtk, RowData, RowDataMut, Shape, Shipment, VerletList,
};
pub use solvers::{
    ConjugateGradient, Convergence, Fft, LinearOperator, Multigrid, MultigridBuilder, Obstacle, Preconditioner, Signal,
    Spectrum,
};
pub use tasks::{Shared, Spawner, TaskPool, Worker};
