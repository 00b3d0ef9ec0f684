//! Entities, task pools, urgent messages, offloaded work and metrics: in the simulator, on threads and under `mpirun`.

#[path = "../common/mod.rs"]
mod common;

mod combinations;
mod counter;
mod durability;
mod entities;
mod metrics;
mod offload;
#[cfg(all(feature = "sqlite", feature = "postgres"))]
mod stores;
mod tasks;
mod urgent;
