//! Kernels: one description of a cell's update, which a tracer records and a back end runs. This folder does no I/O.

mod arrays;
mod cell;
mod elementary;
mod fold;
mod mask;
mod number;
mod operand;
mod operators;
mod program;
mod random;
mod reduction;
mod rows;
mod trace;
mod value;

pub(crate) use arrays::for_each_index;
pub use arrays::{Numbers, Values};
pub(crate) use cell::SealedCell;
pub use cell::{Cell, Kernel, Operands};
pub(crate) use fold::{Fold, Partial};
pub use mask::Mask;
pub(crate) use number::{Arithmetic, Binary, Comparison, Function, Real, Unary};
pub use number::{Element, Float, Integer, Number};
pub(crate) use operand::{BufferId, SealedOperand, SealedTable, sealed_operand};
pub use operand::{Operand, ReductionTarget, Table};
pub(crate) use program::{Instruction, Program, RowInstruction, Type, word_of};
pub use random::RandomStream;
pub(crate) use reduction::Total;
pub use reduction::{Reduction, ReductionTerm};
pub(crate) use rows::{Addressing, LIST_ROW, RowAccess, RowCursor, RowKernel, RowOperand, RowTrace};
pub(crate) use trace::{Reduced, Relation, Step, Trace, Traced};
pub(crate) use value::{Elementary, Operations};
pub use value::{Lanes, Value};
