//! Where a kernel reads and writes in one row.

use crate::actors::kernel::{Binary, BufferId, Step};

/// A `get` or a `set` has a [`Step`], and a `reduce` its operation.
pub(crate) struct OperandPointer<U = Step> {
    pub start: *mut u8,
    pub buffer: BufferId,
    pub usage: U,
}

pub(crate) type ReductionPointer = OperandPointer<Binary>;
