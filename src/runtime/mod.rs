//! A job from start to end: reading settings, launch, embedding, and the simulator. This layer may use every other
//! layer in `src/`.

mod builder;
mod embedded;
mod launch;
mod launcher;
mod panic_hook;
mod plan;
mod process;
mod rank_thread;
mod settings;
mod simulator;
mod stalls;

pub use builder::RuntimeBuilder;
pub use embedded::Runtime;
pub use launch::run;
