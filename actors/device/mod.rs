//! The device actor, which owns a rank's memory and orders the work on it, and the kernels that run there.
//!
//! Nothing reaches memory without a [`Lease`], which is asked for and awaited. So no caller can tell whether the work
//! before its own ran on this thread or was queued on a GPU. `host` is the one back end so far.

mod actor;
mod buffer;
pub(crate) mod host;
mod kernel;
mod lease;
mod schedule;
mod shapes;

pub use buffer::Element;
pub(crate) use buffer::{Buffer, BufferId, Device, Use};
pub use host::{View, ViewMut};
pub(crate) use kernel::{Bound, Real, Trace};
pub use kernel::{Cell, Float, Kernel, Lanes, Number, Operand, Value};
pub(crate) use lease::Lease;
pub(crate) use schedule::{Access, Parts};
pub(crate) use shapes::{BoxCopy, Cuboid, Strided};
