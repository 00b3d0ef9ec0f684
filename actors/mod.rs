//! The actors that every rank hosts. Each starts on first use. They use the core, which uses nothing here.

mod checkpoint;
mod device;
mod grid;
mod multicast;
mod particles;

pub use checkpoint::{Checkpoints, State};
pub use device::{
    Buffer, Cell, CudaC, Device, DeviceInfo, Download, Element, Event, Float, Foreign, Integer, Kernel, Lanes, Launch,
    Mask, Merge, Mergeable, Merger, Number, Operand, RawAccess, Reduction, ReductionTarget, ReductionTerm, Registered,
    Value, View, ViewMut, Workspace,
};
pub use grid::{
    Arrival, Edge, Exchange, Field, FieldBuilder, FieldCopy, Grid, GridBuilder, Pass, Payload, Side, Steps, Vtk,
    npy_shape, read_npy, write_npy,
};
pub use multicast::{Array, ArrayBuilder, Collection, Route, Section};
pub use particles::{
    AnyColumn, Cargo, CargoSource, CellList, Column, ColumnOf, ColumnView, ColumnViewMut, Departed, DeviceColumn, Halo,
    Pair, Particles, ParticlesBuilder, RowData, RowDataMut, Shipment, VerletList,
};
