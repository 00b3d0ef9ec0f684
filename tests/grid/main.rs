//! Grids, fields and kernels, through the public API, in the simulator, on threads and under `mpirun`.

#[path = "../common/mod.rs"]
mod common;

mod building;
mod files;
mod halos;
mod kernels;
mod reference;
mod scale;
mod stalls;
mod views;
