//! Runs all ranks of a job on one thread, in an order and on a clock that a seed decides.
//!
//! `executor` runs one rank at a time on a shared tokio runtime, and `scheduler` chooses which rank.

mod executor;
mod scheduler;

pub(crate) use scheduler::simulate;
