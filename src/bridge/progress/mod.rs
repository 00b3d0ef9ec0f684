//! TODO

mod backoff;
mod contention;
mod task;

pub(crate) use task::{Poller, Progress, ProgressState};
