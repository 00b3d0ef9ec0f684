//! The core, through its public API: in the simulator, on threads and under `mpirun`.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod backpressure;
mod batches;
mod blocking;
mod bulk;
mod bursts;
mod closing;
mod collectives;
mod credits;
mod dead_letters;
mod embedding;
mod encoding;
mod failure;
mod fan_out;
mod groups;
mod handle;
mod member;
mod order;
mod pools;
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
