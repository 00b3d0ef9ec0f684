//! Halo exchanges and steps of fields that live on a GPU.

mod halo;
mod steps;

pub(super) use halo::GpuHalo;
pub(super) use steps::run;
