//! Runs kernels over a grid: the plan of a run of time steps, its tiles, and the loop that overlaps computation with
//! halo exchanges.

mod extent;
mod geometry;
mod lattice;
mod options;
mod other_grids;
mod plan;
mod runner;
mod steps;
mod streaming;
mod tile_halos;
mod tiling;
mod totals;

pub use steps::Steps;
