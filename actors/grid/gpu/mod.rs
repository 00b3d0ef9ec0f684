//! Exchanges and steps of fields that live on a GPU.

mod route;
mod steps;

pub(crate) use route::GpuRoutes;
pub(crate) use steps::run_on_gpu;
