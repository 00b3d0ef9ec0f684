//! TODO

mod cache;
mod communicator;
mod handle;
mod hold;
mod job;
mod simd;
mod state;
mod unawaited;
mod world;

pub(crate) use cache::Cache;
pub(crate) use communicator::{Communicator, Membership};
pub(crate) use handle::RankHandle;
pub use hold::Hold;
pub(crate) use job::Job;
pub use simd::Simd;
pub(crate) use state::{Poller, RankState};
pub(crate) use unawaited::{Failure, SourceLine};
pub(crate) use world::CLOSURE_SCOPE;
pub use world::World;
