//! Devices, through the public API. `scripts/cuda` and `scripts/gpu-check` run the same tests on the CUDA back end.

#[path = "../common/mod.rs"]
mod common;

mod failures;
mod foreign;
mod kernels;
mod ordering;
mod reductions;
mod remote;
mod setups;
mod workspace;
