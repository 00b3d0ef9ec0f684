//! The solvers and the kernels that they are made of, in the simulator, on threads and under `mpirun`.

#[path = "../common/mod.rs"]
mod common;

mod cells;
mod conjugate_gradient;
mod fourier;
mod lattices;
mod multigrid;
mod two_grids;
