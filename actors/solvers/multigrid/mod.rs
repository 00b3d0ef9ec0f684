//! Geometric multigrid for `a u - div(k grad u) = f`.
//!
//! Each level is a network of conductances: between neighbouring points, and from a point to values that are held
//! fixed. `problem` finds those of the finest level, with all walls and obstacles in them, and `coarse_operator` merges
//! them level by level. So every level's fields have plain zeros beyond the walls. `hierarchy` runs the V-cycle with
//! the kernels of `cycle_kernels`, and `direct` solves the coarsest level.

mod coarse_operator;
mod cycle_kernels;
mod direct;
mod hierarchy;
mod problem;
mod solver;
mod stencil;

pub use problem::Obstacle;
pub use solver::{Multigrid, MultigridBuilder};
