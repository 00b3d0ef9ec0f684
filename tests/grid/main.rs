//! Grids, fields and kernels, through the public API, on threads and under `mpirun`.

#[path = "../common/mod.rs"]
mod common;

mod building;
mod files;
mod halos;
mod kernels;
mod reference;
mod views;
