//! Kernels over the rows of arrays, on which particle kernels are built.
//!
//! Such a kernel reads and writes whole rows, accesses elements by a computed index, and loops over a list of other
//! rows. `cursor` has the traits that it is written against, and `trace` records it for a back end.

mod cursor;
mod trace;

pub(crate) use cursor::{Addressing, LIST_ROW, RowAccess, RowCursor, RowKernel};
pub(crate) use trace::{RowOperand, RowTrace};
