//! One rank's state, its settings, and [`World`]. This layer uses the bridge and the layers below it. Later layers add
//! their own `impl World`.

mod cache;
mod channel;
mod communicator;
mod gpu_count;
mod handle;
mod hold;
mod job;
mod monitor;
mod settings;
mod signals;
mod simd;
mod state;
mod threads;
mod world;

pub(crate) use cache::Cache;
pub(crate) use channel::{Inlet, Outlet, label_transfer, transfer};
pub(crate) use communicator::{Communicator, Membership};
pub(crate) use gpu_count::GpuCount;
pub(crate) use handle::RankHandle;
pub use hold::Hold;
pub(crate) use job::Job;
pub use settings::{DeviceKind, TransportKind};
pub(crate) use settings::{Settings, SimSettings};
pub(crate) use signals::Signals;
pub use simd::Simd;
pub(crate) use state::RankState;
pub(crate) use world::CLOSURE_SCOPE;
pub use world::World;
