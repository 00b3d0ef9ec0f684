//! The back ends. `interface` has the traits that each provides, and `choice` picks one for the rank. Nothing else
//! outside a back end's own folder names that back end.

#![allow(unsafe_code)]

mod choice;
mod copies;
mod cuda;
mod fence;
mod host;
mod interface;
mod memory;
mod native;
mod row_passes;

pub use choice::DeviceInfo;
pub(crate) use choice::choose_backend;
pub(crate) use copies::{BoxCopies, Cells, RowCopy, RowDirection};
pub(crate) use fence::{Fence, passed};
pub(crate) use interface::{
    Arguments, Backend, CopyKernel, KernelCode, Pending, Placed, Properties, Queue, RowCode, RowMemory, Shape, Stream,
    Sweep, SweepOutcome,
};
pub(crate) use memory::Memory;
pub(crate) use native::{Compiled, NativeLoop, SweepOrigin, prefetch};
pub(crate) use row_passes::{NeighbourSearch, RowPass};
