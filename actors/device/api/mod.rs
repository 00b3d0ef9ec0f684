//! The public handles of a device: buffers, events, launches and workspaces, on this rank or on another.
//!
//! A call becomes a `BufferOperation` or a launch. On this rank it is submitted to the `LocalDevice`. For another rank
//! it is sent to that rank's `server`, which submits it there.

mod action;
mod buffer;
mod client;
mod device;
mod event;
mod foreign;
mod launch;
mod raw_buffer;
mod resident_rows;
mod row_kernels;
mod server;
mod workspace;

pub use buffer::{Buffer, Download};
pub(crate) use client::warn_once_on_host;
pub use device::Device;
pub use event::Event;
pub use foreign::{CudaC, Foreign, RawAccess};
pub use launch::{Launch, Registered};
pub(crate) use raw_buffer::RawBuffer;
pub(crate) use resident_rows::ResidentRows;
pub(crate) use row_kernels::BoundOperand;
pub use workspace::Workspace;
