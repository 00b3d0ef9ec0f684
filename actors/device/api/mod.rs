//! What users hold of a device: buffers, events, launches and workspaces, on this rank or on another.
//!
//! A call becomes an `Action`. On this rank `operation` carries it out; for another it is sent to that rank's `agent`,
//! which does the same there.

mod action;
mod agent;
mod buffer;
mod cargo;
mod device;
mod event;
mod foreign;
mod launch;
mod operation;
mod registry;
mod workspace;

pub(super) use agent::warn_once_on_host;
pub(crate) use buffer::Extent;
pub use buffer::{Buffer, Download};
pub use device::Device;
pub use event::Event;
pub use foreign::{CudaC, Foreign, RawAccess};
pub use launch::Launch;
pub use registry::Registered;
pub use workspace::Workspace;
