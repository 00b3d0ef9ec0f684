//! The back end whose memory is the host's, and whose kernels are the CPU's vector loops.
//!
//! Every function here checks its bounds. That no two users race is the schedule's promise: a buffer's [`HostMemory`]
//! comes only from a lease, whose holder keeps to the parts that it asked for.

#![allow(unsafe_code)]

mod copy;
mod cursor;
mod memory;
mod own_loops;
mod partials;
mod sweep;
mod vector;
mod view;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use copy::copy;
pub(crate) use memory::HostMemory;
pub(crate) use sweep::{HostSweep, Placed, SweepOrigin};
pub(crate) use view::HostCells;
pub use view::{View, ViewMut};
