//! The potential of some charges among earthed walls.
//!
//! The example shows an implicit solver: kernels over several fields, a `u8` mask with `select`, updates in place, and
//! reductions. The method is in `solver.rs`.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod solver;

use std::time::Instant;

use clap::Parser;
use ranktor::prelude::*;
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use flags::Flags;
use solver::Fields;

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
    let fields = Fields::new(&Grid::builder("box", size).build(world)?)?;
    if let Some(path) = &flags.source {
        fields.r.load(path).await?;
    } else {
        fields.r.fill(two_charges).await?;
        fields.wall.fill(wall_with_a_slit).await?;
    }
    if let Some(path) = &flags.walls {
        fields.wall.load(path).await?;
    }

    let progress = Progress::in_percent(world, !flags.common.json)?;
    let start = Instant::now();
    let solved = solver::solve(&fields, flags.tolerance, |left| progress.reach(left.log(flags.tolerance))).await?;
    let (iterations, residual) = solved.ok_or(format!("{name} holds a NaN or an infinity that is not on a wall"))?;
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);

    let low = fields.u.min().await?;
    let high = fields.u.max().await?;
    if !(low.is_finite() && high.is_finite()) {
        return Err(format!("the solution for {name} is too large for an f64; scale the source down").into());
    }
    if let Some(path) = &flags.out {
        fields.u.save(path).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, &fields.u, Shades::Heat, path).await?;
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
