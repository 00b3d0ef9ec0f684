//! Geometric multigrid for diffusion with a variable coefficient.
//!
//! The example shows many grids at once, strided copies between them, user-defined boundary conditions, and helper
//! functions that kernels share. The method is in `level.rs`.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod level;

use std::f64::consts::PI;

use clap::Parser;
use ranktor::prelude::*;
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use flags::Flags;
use level::{Level, v_cycle};

fn conductivity(x: f64, y: f64) -> f64 {
    (2.0 * x + y).exp()
}

fn solution(x: f64, y: f64) -> f64 {
    (PI * x).sin() * (PI * y).sin()
}

/// The right-hand side f for which [`solution`] is exact.
fn source(x: f64, y: f64) -> f64 {
    let along_x = PI * (PI * x).cos() * (PI * y).sin();
    let along_y = PI * (PI * x).sin() * (PI * y).cos();
    conductivity(x, y) * (2.0 * PI * PI * solution(x, y) - 2.0 * along_x - along_y)
}

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let levels = Level::all(world, flags.levels, conductivity).await?;
    let finest = &levels[0];
    let place = |index: usize| (index + 1) as f64 * levels[0].spacing;
    finest.f.fill(|[i, j]| source(place(i), place(j))).await?;

    let progress = Progress::in_percent(world, !flags.common.json)?;
    let first = finest.residual_norm().await?;
    for cycle in 1..=flags.cycles {
        v_cycle(&levels).await?;
        progress.reach(cycle as f64 / flags.cycles as f64);
    }
    drop(progress);

    let residual = finest.residual_norm().await? / first;
    let [rows, columns] = finest.u.grid().block();
    let miss = |((i, j), u): (_, &f64)| (u - solution(place(rows.start + i), place(columns.start + j))).abs();
    let error = finest.u.owned().await?.indexed_iter().map(miss).fold(0.0, f64::max);
    let error = world.all_reduce(error, f64::max).await?;
    if let Some(path) = &flags.out {
        finest.u.save(path).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, &finest.u, Shades::Heat, path).await?;
    }
    let summary = format!(
        "points: {:?}, ranks: {} ({})\n{} cycles leave {residual:.1e} of the residual, and an error of {error:.1e}",
        finest.u.grid().size(),
        world.size(),
        world.transport(),
        flags.cycles
    );
    Ok(flags.common.report(world, json!({ "residual": residual, "error": error }), &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[], &[&flags.out, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
