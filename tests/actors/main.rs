//! The core, through its public API, on threads and under `mpirun`.

#[path = "../common/mod.rs"]
mod common;

mod bulk;
mod collectives;
mod credits;
mod encoding;
mod failure;
mod groups;
mod order;
mod probe;
mod quiet;
mod stopping;
