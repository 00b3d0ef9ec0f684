//! Kernels: one description of a cell's update, which a tracer reads and a back end runs.

mod cell;
mod lanes;
mod mask;
mod number;
mod operators;
mod program;
mod reduction;
mod trace;
mod value;

pub(crate) use cell::Bound;
pub(super) use cell::Sealed;
pub use cell::{Cell, Kernel, Operand, ReductionTarget};
pub use lanes::Lanes;
pub(super) use lanes::Operations;
pub use mask::Mask;
pub(crate) use number::Real;
pub(super) use number::{Binary, Comparison, Unary};
pub use number::{Float, Integer, Number};
pub(crate) use program::Type;
pub(super) use program::{Instruction, number_of, word_of};
pub(crate) use reduction::{Fold, Total};
pub use reduction::{Reduction, ReductionTerm};
pub(super) use trace::Step;
pub(crate) use trace::{Trace, Traced};
pub use value::Value;
