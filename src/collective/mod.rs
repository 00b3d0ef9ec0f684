//! Collectives: calls that all ranks of a communicator make together. They are methods of [`World`](crate::World), and
//! use the rank's state and the bridge's collective messages.

mod broadcast;
mod built_in;
mod call;
mod exact_sum;
mod freeze;
mod operations;
mod partials;
mod scan;

pub(crate) use built_in::ReservedCall;
pub use call::Collective;
pub(crate) use exact_sum::ExactSum;
pub(crate) use freeze::Frozen;
pub(crate) use operations::end_closure;
