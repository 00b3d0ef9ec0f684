//! The device actor, which owns a rank's memory and orders the work on it, and the kernels that run there.
//!
//! Nothing reaches memory without a [`Lease`], which is asked for and awaited. So no caller can tell whether the work
//! before its own ran on this thread or was queued on a GPU.
//!
//! `api` has what users hold. It works through the [`Engine`], which has one of the back ends `host` and `cuda`.

mod actor;
mod api;
mod choice;
pub(crate) mod cuda;
mod engine;
pub(crate) mod host;
mod kernel;
mod lease;
mod merge;
mod rows;
mod schedule;
mod shapes;
mod store;

pub(crate) use api::Extent;
pub use api::{Buffer, CudaC, Device, Download, Event, Foreign, Launch, RawAccess, Registered, Workspace};
pub use engine::DeviceInfo;
pub(crate) use engine::Engine;
pub use host::{View, ViewMut};
pub(crate) use kernel::{Bound, Fold, Real, Total, Trace, Traced, Type};
pub use kernel::{
    Cell, Float, Integer, Kernel, Lanes, Mask, Number, Operand, Reduction, ReductionTarget, ReductionTerm, Value,
};
pub(crate) use lease::{Lease, Memory};
pub(crate) use merge::Merging;
pub use merge::{Merge, Mergeable, Merger};
pub(crate) use rows::{MOST_ROWS, Rows, Slots};
pub(crate) use schedule::{Access, Parts};
pub(crate) use shapes::{BoxCopy, Cells, Cuboid, Strided};
pub use store::Element;
pub(crate) use store::{BufferId, Store, Use};
