//! A job from start to end: settings, launch, each rank's state, [`World`] and failure.

mod builder;
mod failure;
mod home;
mod launch;
mod launcher;
mod node;
mod rank_thread;
mod settings;
mod simd;
mod world;

pub use builder::{Builder, Runtime, run};
pub use home::Hold;
pub(crate) use home::Home;
pub(crate) use node::Node;
pub use settings::TransportKind;
pub use simd::Simd;
pub use world::World;
