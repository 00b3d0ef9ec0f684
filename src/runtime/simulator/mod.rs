//! Runs all ranks of a job on one thread, in an order and on a clock that a seed decides.
//!
//! `executor` runs one rank at a time on a shared tokio runtime, `scheduler` chooses which rank, and `sweep` tries many
//! seeds.

mod executor;
mod scheduler;
mod sweep;

pub(crate) use scheduler::simulate;
pub(crate) use sweep::sweep_seeds;
