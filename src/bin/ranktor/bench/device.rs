//! One rank's device: a stencil, copies, how far they overlap with kernels, and a chain of small kernels.

use std::time::Instant;

use ranktor::prelude::*;

use super::kernel::Seven;
use crate::Report;

const COPIES: usize = 8;
const STEPS: usize = 20;
const LAUNCHES: usize = 2000;

struct Count(Buffer<u32>);

impl Kernel<1> for Count {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.0, c.get(&self.0, [0]) + 1);
    }
}

/// Runs `work` twice, and times the second run. The first compiles kernels and fills the memory pools.
async fn seconds(mut work: impl AsyncFnMut() -> ranktor::Result<()>) -> ranktor::Result<f64> {
    work().await?;
    let start = Instant::now();
    work().await.map(|()| start.elapsed().as_secs_f64())
}

/// Adds each figure to the report. Each copy moves a quarter of the cube's bytes.
pub async fn measure(alone: &World, edge: usize, report: &mut Report) -> Result<(), BoxError> {
    let grid = Grid::builder("cube", [edge; 3]).periodic([true; 3]).build(alone)?;
    let diffuse = Seven(grid.field("u").build()?);
    diffuse.0.fill(|[x, y, z]| (x ^ y ^ z) as f64).await?;
    let heat = (16 * edge.pow(3) * STEPS) as f64 / 1e9 / seconds(async || grid.iterate(&diffuse, STEPS).await).await?;

    let device = Device::local(alone);
    let length = edge.pow(3).div_ceil(2);
    let data = device.pinned(length, |numbers: &mut [u32]| numbers.fill(7)).await?;
    let moved = device.alloc(length);
    let upload = || Event::all(&Vec::from_iter((0..COPIES).map(|_| moved.write(0, data.clone()))));
    let uploads = seconds(async || upload().await).await?;
    let downloads = seconds(async || {
        for download in Vec::from_iter((0..COPIES).map(|_| moved.read(..))) {
            assert_eq!(download.await?[length - 1], 7);
        }
        Ok(())
    });
    let rate = |seconds: f64| (4 * length * COPIES) as f64 / 1e9 / seconds;
    let up = rate(uploads);
    let down = rate(downloads.await?);

    let chain = |numbers: &Buffer<u32>, count| {
        (0..count).fold(Event::all([]), |_, _| device.launch(Count(numbers.clone())).enqueue())
    };
    let large = device.alloc(length);
    let count = (uploads / seconds(async || chain(&large, COPIES).await).await? * COPIES as f64).ceil() as usize;
    let kernels = seconds(async || chain(&large, count).await).await?;
    let both = seconds(async || Event::all([&upload(), &chain(&large, count)]).await).await?;
    let overlap = (uploads + kernels - both) / uploads.min(kernels);

    let small = device.alloc(256);
    let launch = seconds(async || chain(&small, LAUNCHES).await).await? / LAUNCHES as f64 * 1e6;
    if small.read(..).await?[255] != 2 * LAUNCHES as u32 {
        return Err("the chain of kernels has miscounted".into());
    }
    report.add("heat_gb_per_s", heat, format!("heat, {edge}^3 cells: {heat:.1} GB/s"));
    report.add("upload_gb_per_s", up, format!("upload: {up:.1} GB/s"));
    report.add("download_gb_per_s", down, format!("download: {down:.1} GB/s"));
    report.add("overlap", overlap, format!("uploads hidden behind kernels: {:.0}%", 100.0 * overlap));
    report.add("kernel_us", launch, format!("a small kernel in a chain: {launch:.2} us"));
    Ok(())
}
