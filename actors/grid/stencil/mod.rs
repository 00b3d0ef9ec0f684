//! TODO

mod plan;
mod runner;
mod steps;
mod tiling;
mod totals;

pub(crate) use plan::StencilPlan;
pub use steps::Steps;
