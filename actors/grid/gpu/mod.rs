//! Exchanges and steps of fields that live on a GPU.

mod route;
mod steps;

pub(super) use route::GpuRoutes;
pub(super) use steps::run;
