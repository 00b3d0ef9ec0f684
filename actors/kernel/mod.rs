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

pub use cell::{Cell, Kernel, Operand, ReductionTarget};
pub(crate) use cell::{SealedCell, SealedOperand};
pub use lanes::Lanes;
pub(crate) use lanes::Operations;
pub use mask::Mask;
pub(crate) use number::{Binary, Comparison, Real, Unary};
pub use number::{Float, Integer, Number};
pub(crate) use program::{Instruction, Type, number_of, word_of};
pub(crate) use reduction::{Fold, Total};
pub use reduction::{Reduction, ReductionTerm};
pub(crate) use trace::{Step, Trace, Traced};
pub use value::Value;
