//! Kernels: one description of a cell's update, which a tracer records and a back end runs. This folder does no I/O.

mod cell;
mod mask;
mod number;
mod operand;
mod operators;
mod program;
mod reduction;
mod trace;
mod value;

pub(crate) use cell::SealedCell;
pub use cell::{Cell, Kernel};
pub use mask::Mask;
pub(crate) use number::{Binary, Comparison, Real, Unary};
pub use number::{Element, Float, Integer, Number};
pub(crate) use operand::{BufferId, SealedOperand, sealed_operand};
pub use operand::{Operand, ReductionTarget};
pub(crate) use program::{Instruction, Type, number_of, word_of};
pub(crate) use reduction::{Fold, Total};
pub use reduction::{Reduction, ReductionTerm};
pub(crate) use trace::{Reduced, Step, Trace, Traced};
pub(crate) use value::Operations;
pub use value::{Lanes, Value};
