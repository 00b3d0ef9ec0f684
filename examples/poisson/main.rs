//! The potential of some charges among earthed walls.
//!
//! The example shows conjugate gradients for an operator of one's own, with multigrid as the preconditioner. Both are
//! in `equation.rs`.

#[path = "../common/mod.rs"]
mod common;
mod equation;
mod flags;

use std::time::Instant;

use clap::Parser;
use ranktor::Convergence;
use ranktor::prelude::*;
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use equation::Source;
use flags::Flags;

const BUILT_IN: [usize; 3] = [48, 120, 160];

fn two_charges([x, y, z]: [usize; 3]) -> f64 {
    let is_near = |(b, c): (usize, usize)| x.abs_diff(24).pow(2) + y.abs_diff(b).pow(2) + z.abs_diff(c).pow(2) < 150;
    f64::from([(55, 58), (92, 125)].into_iter().any(is_near))
}

fn wall_with_a_slit([_, y, z]: [usize; 3]) -> u8 {
    u8::from((78..81).contains(&z) && !(40..70).contains(&y))
}

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let name = flags.source.clone().unwrap_or_default().display().to_string();
    let shape = flags.source.as_ref().map_or(Ok(BUILT_IN.into()), ranktor::npy_shape)?;
    let Some(size) = <[usize; 3]>::try_from(&shape[..]).ok().filter(|size| !size.contains(&0)) else {
        return Err(format!("{name} has the shape {shape:?}; poisson needs 3 axes, none of them empty").into());
    };
    let grid = Grid::builder("box", size).build(world)?;
    let u = grid.field::<f64>("u").build()?;
    let source = Source { f: grid.field("f").build()?, wall: grid.field("wall").build()? };
    if let Some(path) = &flags.source {
        source.f.load(path).await?;
    } else {
        source.f.fill(two_charges).await?;
        source.wall.fill(wall_with_a_slit).await?;
    }
    if let Some(path) = &flags.walls {
        source.wall.load(path).await?;
    }

    let progress = Progress::in_percent(world, !flags.common.json)?;
    let tolerance = flags.tolerance;
    let start = Instant::now();
    let solved =
        equation::solve(&u, &source, flags, move |so_far| progress.reach(so_far.residual.log(tolerance))).await;
    let Convergence { iterations, residual, .. } = solved.map_err(|cause| match flags.source {
        Some(_) => format!("{name}: {cause}").into(),
        None => BoxError::from(cause),
    })?;
    let seconds = start.elapsed().as_secs_f64();

    let low = u.min().await?;
    let high = u.max().await?;
    if let Some(path) = &flags.out {
        u.save(path).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, &u, Shades::Heat, path).await?;
    }
    let summary = format!(
        "cells: {size:?}, ranks: {} ({})\n{iterations} iterations in {seconds:.2} s, to a residual of {residual:.1e}; \
         u is between {:?} and {:?}",
        world.size(),
        world.transport(),
        low as f32,
        high as f32,
    );
    let figures = json!({ "iterations": iterations, "residual": residual, "min": low, "max": high });
    Ok(flags.common.report(world, figures, &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[&flags.source, &flags.walls], &[&flags.out, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
