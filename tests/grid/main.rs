//! Grids, fields and kernels, through the public API, in the simulator, on threads and under `mpirun`.

#[path = "../common/mod.rs"]
mod common;

mod accumulation;
mod building;
mod clearing;
mod conditions;
mod copies;
mod events;
mod files;
mod halos;
mod kernels;
mod payloads;
mod reductions;
mod reference;
mod scale;
mod stalls;
mod streaming;
mod views;
mod vtk;
