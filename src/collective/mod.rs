//! Calls that all ranks make together. They are methods of [`World`](crate::World), and use the bridge's mail.

mod built_in;
mod call;
mod exact_sum;
mod freeze;
mod operations;

pub use call::Collective;
pub(crate) use freeze::Frozen;
pub(crate) use operations::end_closure;
