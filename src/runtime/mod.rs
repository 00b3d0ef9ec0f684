//! A job from start to end: settings, launch, each rank's state, [`World`], stopping and failure.

mod builder;
mod cache;
mod embedded;
mod failure;
mod heartbeat;
mod hold;
mod home;
mod job;
mod launch;
mod launcher;
mod life;
mod node;
mod process;
mod settings;
mod simd;
mod simulator;
mod stop;
mod team;
mod unawaited;
mod world;

pub use builder::{RuntimeBuilder, run};
pub use embedded::Runtime;
pub(crate) use failure::{Code, contain, contain_silently, contained_panic};
pub(crate) use heartbeat::Occupant;
pub use hold::Hold;
pub(crate) use home::Home;
pub(crate) use launch::GpuCount;
pub(crate) use node::{Node, Poller};
pub use settings::{DeviceKind, TransportKind};
pub use simd::Simd;
pub(crate) use team::{Seat, Team};
pub(crate) use unawaited::{Failure, Line};
pub(crate) use world::CLOSURE_SCOPE;
pub use world::World;
