//! The back end whose memory is the host's, and whose kernels are the CPU's vector loops.
//!
//! Every function here checks its bounds. That no two users race is the schedule's promise: a buffer's [`Memory`]
//! comes only from a lease, whose holder keeps to the parts that it asked for.

#![allow(unsafe_code)]

mod copy;
mod memory;
mod sweep;
mod view;

pub(crate) use copy::copy;
pub(crate) use memory::Memory;
pub(crate) use sweep::{Placed, Sweep};
pub(crate) use view::Shown;
pub use view::{View, ViewMut};
