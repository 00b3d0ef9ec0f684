//! The only way to a buffer's memory.
//!
//! The device actor starts an operation when no earlier one conflicts with its *uses*. The types here check every read
//! and write of the operation against those uses, and against its *loans*, which are the bytes that its transfers are
//! using. Only then do they call the back end. So code outside this folder cannot cause a data race, whatever it plans.
//! A failed check is a bug in ranktor, and panics.

#![allow(unsafe_code)]

mod copies;
mod encoder;
mod host_access;
mod operation;
mod scratch;
mod sweep;
mod view;

pub(crate) use copies::{Endpoint, Moves, PreparedCopy};
pub(crate) use encoder::Encoder;
pub(crate) use host_access::{HostCells, Selection};
pub(crate) use operation::{DeviceContext, Grant, Operation, Release};
pub(crate) use scratch::Scratch;
pub(crate) use sweep::CheckedSweep;
pub use view::{View, ViewMut};
