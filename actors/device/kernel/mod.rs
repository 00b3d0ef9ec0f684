//! Kernels: one description of a cell's update, which a tracer reads and a back end runs.

mod cell;
mod number;
mod program;
mod trace;
mod value;

pub(crate) use cell::Bound;
pub(super) use cell::Sealed;
pub use cell::{Cell, Kernel, Operand};
pub(crate) use number::Real;
pub(super) use number::{Binary, Unary};
pub use number::{Float, Number};
pub(super) use program::{Instruction, Type};
pub(super) use trace::Step;
pub(crate) use trace::{Trace, Traced};
pub(super) use value::Array;
pub use value::{Lanes, Value};
