//! Observing a job: counters, traces and stall reports. The layers above report their events here. This layer uses only
//! `base`.

mod heartbeat;
mod meters;
mod prometheus;
mod recorder;
mod stall;
mod stats;
mod trace;
mod traffic;
mod wait;
mod writer;

pub(crate) use heartbeat::{Heartbeat, ThreadOwner};
pub(crate) use meters::{ActorMeters, HandlerMeter, Meters};
pub(crate) use prometheus::{RankMetrics, prometheus_text};
pub(crate) use recorder::{Activity, Recorder, Recording, Stopwatch};
pub(crate) use stall::{Watchdog, describe_job, milestone, stop_timed_out};
pub use traffic::Traffic;
pub(crate) use wait::{Note, Notes, Relevance, Stamp, Wait, WaitClock, list_ranks};
pub(crate) use writer::{RankReport, ReportWriter};
