//! TODO

mod backoff;
mod contention;
mod task;

pub(crate) use task::{Due, Progress, on_park};
