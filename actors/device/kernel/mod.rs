//! Kernels: one description of a cell's update, which a tracer reads and a back end runs.

mod cell;
mod number;
mod trace;
mod value;

pub(crate) use cell::Bound;
pub(super) use cell::Sealed;
pub use cell::{Cell, Kernel, Operand};
pub(crate) use number::Real;
pub use number::{Float, Number};
pub(super) use trace::Step;
pub(crate) use trace::Trace;
pub(super) use value::Array;
pub use value::{Lanes, Value};
