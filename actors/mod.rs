//! The actors that every rank hosts. Each starts on first use. They use the core, which uses nothing here.

mod device;
mod grid;

pub use device::{
    Buffer, Cell, CudaC, Device, DeviceInfo, Download, Element, Event, Float, Foreign, Kernel, Lanes, Launch, Number,
    Operand, Raw, Registered, Value, View, ViewMut, Workspace,
};
pub use grid::{Arrival, Edge, Exchange, Field, FieldBuilder, Grid, GridBuilder, Side, npy_shape, read_npy, write_npy};
