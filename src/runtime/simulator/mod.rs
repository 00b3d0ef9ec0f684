//! Runs all ranks of a job on one thread, in an order and on a clock that a seed decides.
//!
//! `executor` runs one rank at a time on a shared tokio runtime, and `scheduler` chooses which rank. `attempts` runs
//! them again after each of the `losses` that the job survives.

mod attempts;
mod executor;
mod losses;
mod scheduler;

pub(super) use attempts::simulate;
