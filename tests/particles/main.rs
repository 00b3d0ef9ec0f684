//! Shipments, halos and particles, through the public API. `scripts/cuda` and `scripts/gpu-check` run the same tests on
//! the CUDA back end.

#[path = "../common/mod.rs"]
mod common;

mod cloud;
mod coupling;
mod deposits;
mod ghosts;
mod halos;
mod kernels;
mod migration;
mod misuse;
mod neighbours;
mod output;
mod pairs;
mod scale;
mod shipments;
mod splits;
mod sums;
