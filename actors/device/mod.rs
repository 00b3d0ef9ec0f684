//! The device actor, which owns a rank's memory and orders the work on it, and the kernels that run there.
//!
//! All access to memory goes through an [`Operation`], which is submitted and awaited. No caller can therefore tell
//! whether the work before its own ran on this thread or was queued on a GPU.
//!
//! `api` has the public handles. They work through the [`LocalDevice`], which has one of the back ends in `backend`.
//! `checked` validates an operation's accesses before they reach that back end.

mod actor;
mod api;
mod backend;
mod checked;
mod local;
mod merge;
mod rows;
mod schedule;
mod state;
mod store;

pub(crate) use api::{BoundOperand, RawBuffer, ResidentRows};
pub use api::{Buffer, CudaC, Device, Download, Event, Foreign, Launch, RawAccess, Registered, Workspace};
pub use backend::DeviceInfo;
pub(crate) use backend::{
    BoxCopies, Cells, Compiled, Fence, KernelCode, NativeLoop, NeighbourSearch, Properties, Queue, RowCode,
    RowDirection, RowPass, SweepOrigin, passed, prefetch,
};
pub(crate) use checked::{
    CheckedSweep, Encoder, Endpoint, HostCells, Moves, Operation, PreparedCopy, ROWS_BETWEEN_YIELDS, Scratch, Selection,
};
pub use checked::{View, ViewMut};
pub(crate) use local::{LocalDevice, Reservation};
pub use merge::{Merge, Mergeable, Merger};
pub(crate) use rows::{MOST_ROWS, Rows, Slots};
pub(crate) use schedule::Access;
pub(crate) use store::{FieldShape, Store, Use};
