//! What users hold of a device: buffers, events, launches and workspaces, on this rank or on another.
//!
//! A call becomes an `BufferOperation`. On this rank `operation` carries it out; for another it is sent to that rank's `agent`,
//! which does the same there.

mod action;
mod buffer;
mod cargo;
mod device;
mod event;
mod foreign;
mod launch;
mod operation;
mod registry;
mod server;
mod workspace;

pub(crate) use buffer::RawBuffer;
pub use buffer::{Buffer, Download};
pub use device::Device;
pub use event::Event;
pub use foreign::{CudaC, Foreign, RawAccess};
pub use launch::Launch;
pub use registry::Registered;
pub(crate) use server::warn_once_on_host;
pub use workspace::Workspace;
