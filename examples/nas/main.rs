//! Two of the NAS Parallel Benchmarks: MG, which is multigrid, and FT, which is spectral diffusion.
//!
//! `mg.rs` shows kernels across two grids, and `ft.rs` the Fourier transform.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod ft;
mod mg;
mod random;

use clap::Parser;
use ranktor::prelude::*;
use serde_json::json;

use common::progress::Progress;
use flags::{Benchmark, Flags};

async fn run(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let progress = Progress::in_percent(world, !flags.common.json)?;
    let ranks = format!("ranks: {} ({})", world.size(), world.transport());
    let (figures, summary) = match flags.benchmark.clone().unwrap_or_default() {
        Benchmark::Mg { size, steps } => {
            let (norm, seconds) = mg::run(world, size, steps, flags.seed, &progress).await?;
            let result = format!("{steps} V-cycles in {seconds:.3} s leave a residual of {norm:.12e}");
            (json!({ "norm": norm, "loop_s": seconds }), format!("MG on {size}^3 cells, {ranks}\n{result}"))
        }
        Benchmark::Ft { size, steps } => {
            let (checksums, seconds) = ft::run(world, size, steps, flags.seed, &progress).await?;
            let result = format!("{steps} steps in {seconds:.3} s, with the checksums {checksums:.10?}");
            (json!({ "checksums": checksums, "loop_s": seconds }), format!("FT on {size:?} cells, {ranks}\n{result}"))
        }
    };
    drop(progress);
    Ok(flags.common.report(world, figures, &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    flags.common.runtime().run(async move |world| run(&world, &flags).await).map(drop)
}
