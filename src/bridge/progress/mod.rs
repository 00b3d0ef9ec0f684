//! The progress loop, when it spins or sleeps, and what it shares with the other tasks of its thread.

mod backoff;
mod contention;
mod task;
mod thread_burst;

pub(crate) use task::{Poller, Progress, ProgressState};
pub(crate) use thread_burst::ThreadBurst;
