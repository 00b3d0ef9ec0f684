//! The only way to a buffer's memory.
//!
//! The device actor starts an operation when no earlier one conflicts with its *uses*. The types here check every read
//! and write of the operation against those uses, and against its *loans*, which are the bytes that its transfers are
//! using. Only then do they call the back end. A failed check is a bug in ranktor, and panics.
//!
//! The checks separate operations from each other, and an operation from its transfers. They do not order one
//! operation's own work across queues, or the uses of a [`Scratch`] by several streams: the caller does that with
//! fences. They trust a kernel's trace to describe its code, and a transport to only read a region that is sent.

#![allow(unsafe_code)]

mod copies;
mod encoder;
mod host_access;
mod host_copy;
mod operation;
mod rows;
mod scratch;
mod sweep;
mod view;

pub(crate) use copies::{Endpoint, Moves, PreparedCopy};
pub(crate) use encoder::Encoder;
pub(crate) use host_access::{HostCells, Selection};
pub(crate) use host_copy::HostCopy;
pub(crate) use operation::{DeviceContext, Grant, Operation, Release};
pub(crate) use rows::ROWS_BETWEEN_YIELDS;
pub(crate) use scratch::Scratch;
pub(crate) use sweep::CheckedSweep;
pub use view::{View, ViewMut};
