//! Runs all ranks of a job on one thread, in an order and on a clock that a seed decides.
//!
//! `stage` runs one rank at a time on a shared tokio runtime, `director` chooses which, and `sweep` tries many seeds.

mod director;
mod stage;
mod sweep;

pub(super) use director::run;
pub(super) use sweep::sweep;
