//! Every instruction set and device gives the bits of plain scalar code.
//!
//! Only an optimised build has more than the baseline, so `scripts/test` builds these tests once more as one.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../grid/reference.rs"]
mod reference;

mod arithmetic;
mod functions;
mod inlining;
mod selects;
mod stencils;
mod sums;
mod two_grids;

use ranktor::prelude::*;
use ranktor::{DeviceKind, Simd};

/// Runs a job with each instruction set of this processor, or once on the GPU, and returns what rank 0 has given.
fn with_each_simd<T: Send + 'static>(
    ranks: usize,
    job: impl AsyncFn(World) -> Result<T, BoxError> + Copy + Send + Sync + 'static,
) -> Vec<T> {
    let _turn = common::alone();
    let (device, count) = if common::is_on_gpu() { (DeviceKind::Cuda, 1) } else { (DeviceKind::Host, usize::MAX) };
    let run = |simd| {
        let builder = Runtime::builder().ranks(ranks).simd(simd).device(device);
        common::in_time(move || builder.run(job)).unwrap().remove(0)
    };
    Simd::supported().into_iter().take(count).map(run).collect()
}
