//! Kernels compiled ahead of time, as vector loops for the host's processor. Every kernel comes to a back end in this
//! form and as a trace, and the back end runs the one that suits it.

mod casts;
mod cursor;
mod instruction_sets;
mod lanes;
mod loops;
mod operands;
mod own_loops;
mod registers;
mod rehearsal;
mod row_cursor;
mod row_loops;
mod strides;

pub(crate) use cursor::TERMS;
pub(crate) use instruction_sets::{LoopKind, prefetch};
pub(crate) use lanes::with_active_lanes;
pub(crate) use loops::{Compiled, NativeLoop, SweepBox, SweepOrigin};
pub(crate) use operands::{OperandEntry, OperandTable};
pub(crate) use row_loops::{NativeRows, RowSpan};
