//! TODO

mod plan;
mod runner;
mod steps;
mod tiling;
mod totals;

pub use steps::Steps;
