//! The progress loop, and when it spins or sleeps.

mod backoff;
mod contention;
mod task;

pub(crate) use task::{Poller, Progress, ProgressState};
