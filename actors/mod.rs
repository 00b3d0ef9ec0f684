//! The actors that every rank hosts. Each starts on first use. They use the core, which uses nothing here.

mod device;
mod grid;

pub use device::{Cell, Element, Float, Kernel, Lanes, Number, Operand, Value, View, ViewMut};
pub use grid::{Arrival, Edge, Exchange, Field, FieldBuilder, Grid, GridBuilder, Side, npy_shape};
