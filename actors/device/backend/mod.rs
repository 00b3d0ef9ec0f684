//! The back ends. `interface` has the traits that each provides, and `choice` picks one for the rank. Nothing else
//! outside a back end's own folder names that back end.

#![allow(unsafe_code)]

mod arguments;
mod cells;
mod choice;
mod cuda;
mod fence;
mod host;
mod info;
mod interface;
mod memory;
mod native;
mod row_copy;

pub(crate) use arguments::{Arguments, Shape};
pub(crate) use cells::Cells;
pub(crate) use choice::choose_backend;
pub(crate) use fence::{Fence, passed};
pub use info::DeviceInfo;
pub(crate) use interface::{Backend, CopyKernel, KernelCode, Placed, Properties, Queue, Stream, Sweep};
pub(crate) use memory::Memory;
pub(crate) use native::{Compiled, SweepOrigin};
pub(crate) use row_copy::{RowCopy, RowDirection};
