//! One rank's state, its settings, and [`World`]. This layer uses the bridge and the layers below it. Later layers add
//! their own `impl World`.

mod attempt;
mod cache;
mod channel;
mod handle;
mod job;
mod monitor;
mod offload;
mod settings;
mod signals;
mod simd;
mod state;
mod world;

pub(crate) use attempt::Attempt;
pub(crate) use cache::Cache;
pub(crate) use channel::{Inlet, Outlet, label_transfer, transfer};
pub use handle::Hold;
pub(crate) use handle::RankHandle;
pub(crate) use job::Job;
pub(crate) use monitor::Monitor;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) use offload::offload;
pub use settings::{DeviceKind, TransportKind};
pub(crate) use settings::{GpuCount, Loss, Settings, SimSettings};
pub(crate) use signals::Signals;
pub use simd::Simd;
pub(crate) use state::{RankState, yield_once};
pub use world::World;
pub(crate) use world::{CLOSURE_SCOPE, Communicator, Membership};
