//! Kernels compiled ahead of time, as vector loops for the host's processor. Every kernel comes to a back end in this
//! form and as a trace, and the back end runs the one that suits it.

mod cursor;
mod lanes;
mod loops;
mod own_loops;
mod partials;
mod pointers;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use loops::{Compiled, NativeLoop, SweepBox, SweepOrigin};
pub(crate) use partials::{COUNT, Partials, ReductionPartials};
pub(crate) use pointers::{OperandPointer, Pointers};
