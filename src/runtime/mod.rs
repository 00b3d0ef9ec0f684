//! A job from start to end: settings, launch, each rank's state, [`World`], stopping and failure.

mod builder;
mod embedded;
mod entry;
mod launch;
mod launcher;
mod panic_hook;
mod plan;
mod process;
mod rank_thread;
mod settings;
mod simulator;

pub use builder::RuntimeBuilder;
pub use embedded::Runtime;
pub use entry::run;
