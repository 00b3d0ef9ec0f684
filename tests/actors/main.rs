//! The core, through its public API: in the simulator, on threads and under `mpirun`.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod bulk;
mod collectives;
mod credits;
mod embedding;
mod encoding;
mod failure;
mod groups;
mod handle;
mod member;
mod order;
mod probe;
mod quiet;
mod sections;
mod shutdown;
mod simulator;
mod spawning;
mod split;
mod stalls;
mod stopping;
mod supervision;
mod tracing;
mod traffic;
