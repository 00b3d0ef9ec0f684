//! A job from start to end: settings, launch, each rank's state, [`World`], stopping and failure.

mod builder;
mod embedded;
mod failure;
mod heartbeat;
mod launch;
mod launcher;
mod process;
mod rank_thread;
mod settings;
mod simulator;
mod stop;

pub use builder::{RuntimeBuilder, run};
pub use embedded::Runtime;
pub(crate) use failure::{RunningCode, contain, contain_silently, contained_panic, watch_panics};
pub(crate) use heartbeat::{Heartbeat, Monitor, ThreadOwner};
pub(crate) use launch::GpuCount;
pub(crate) use settings::Settings;
pub use settings::{DeviceKind, TransportKind};
pub(crate) use stop::{Signals, StopFlag};
