//! Geometric multigrid for diffusion with a variable coefficient.
//!
//! The example shows the multigrid solver on its own, and a boundary condition that the user fills.

#[path = "../common/mod.rs"]
mod common;
mod flags;

use std::f64::consts::PI;

use clap::Parser;
use ranktor::prelude::*;
use ranktor::{Convergence, Multigrid};
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use flags::Flags;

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
    // The points lie 1 / (n + 1) apart, so the zeros in the halo of u are on the edges of the square.
    let n = (1 << flags.levels) - 1;
    let spacing = 1.0 / (n + 1) as f64;
    let place = |index: usize| (index + 1) as f64 * spacing;
    let grid = Grid::builder("square", [n, n]).build(world)?;
    let u = grid.field::<f64>("u").build()?;
    let f = grid.field("f").build()?;
    f.fill(|[i, j]| source(place(i), place(j))).await?;
    let k = grid.field("k").edges(Edge::User).build()?;
    k.fill(|[i, j]| conductivity(place(i), place(j))).await?;
    k.fill_edges(|[i, j]| conductivity((i + 1) as f64 * spacing, (j + 1) as f64 * spacing)).await?;

    let progress = Progress::in_percent(world, !flags.common.json)?;
    let tolerance = flags.tolerance;
    let solver =
        Multigrid::builder(&u).spacing([spacing; 2]).coefficient(&k).tolerance(tolerance).max_iterations(flags.cycles);
    let solver = solver.watch(move |so_far| progress.reach(so_far.residual.log(tolerance))).build()?;
    let Convergence { iterations: cycles, residual, .. } = solver.solve(&u, &f).await?;
    drop(solver);

    let [rows, columns] = grid.block();
    let miss = |((i, j), u): (_, &f64)| (u - solution(place(rows.start + i), place(columns.start + j))).abs();
    let error = u.owned().await?.indexed_iter().map(miss).fold(0.0, f64::max);
    let error = world.all_reduce(error, f64::max).await?;
    if let Some(path) = &flags.out {
        u.save(path).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, &u, Shades::Heat, path).await?;
    }
    let summary = format!(
        "points: {:?}, ranks: {} ({})\n{cycles} cycles leave {residual:.1e} of the residual, and an error of {error:.1e}",
        grid.size(),
        world.size(),
        world.transport(),
    );
    Ok(flags.common.report(world, json!({ "cycles": cycles, "residual": residual, "error": error }), &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[], &[&flags.out, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
