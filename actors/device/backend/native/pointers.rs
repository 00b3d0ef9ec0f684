//! Where a kernel reads and writes in one row.

use crate::actors::kernel::{Binary, BufferId, Step};

/// The pointer for one access of a kernel. `usage` is the [`Step`] of a `get` or `set`, or the operation of a `reduce`.
pub(crate) struct OperandPointer<U = Step> {
    pub start: *mut u8,
    pub buffer: BufferId,
    pub usage: U,
}

pub(crate) type ReductionPointer = OperandPointer<Binary>;

/// The pointers for all accesses of a kernel, in the order of its trace.
#[derive(Default)]
pub(crate) struct Pointers {
    pub operands: Vec<OperandPointer>,
    pub reductions: Vec<ReductionPointer>,
}
