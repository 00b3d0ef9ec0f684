//! Shipments, halos and particles, through the public API. `scripts/cuda` and `scripts/gpu-check` run the same tests on
//! the CUDA back end.

#[path = "../common/mod.rs"]
mod common;

mod cloud;
mod coupling;
mod ghosts;
mod halos;
mod migration;
mod misuse;
mod neighbours;
mod shipments;
mod splits;
