//! Observing a job: counters, traces and stall reports. The layers above report their events here. This layer uses only
//! `base`.

mod heartbeat;
mod notes;
mod recorder;
mod stall;
mod stats;
mod stopwatch;
mod trace;
mod traffic;
mod wait;
mod writer;

pub(crate) use heartbeat::{Heartbeat, ThreadOwner};
pub(crate) use notes::{Note, Notes};
pub(crate) use recorder::{Activity, Recorder, Recording};
pub(crate) use stall::{Watchdog, describe_job, milestone};
pub(crate) use stopwatch::Stopwatch;
pub use traffic::Traffic;
pub(crate) use wait::{Relevance, Stamp, Wait, WaitClock, list_ranks};
pub(crate) use writer::{RankReport, ReportWriter};
