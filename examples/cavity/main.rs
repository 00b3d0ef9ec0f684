//! The lid-driven cavity, the usual test for incompressible flow.
//!
//! The example shows staggered fields with Dirichlet walls, and a multigrid solve for the pressure in every time step.
//! The method is in `flow.rs`.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod flow;

use clap::Parser;
use ranktor::prelude::*;
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use flags::Flags;
use flow::{Flow, Inspect};

/// The flow is steady once no velocity changes by more than this, in the time that viscosity takes to cross the cavity.
const STEADY: f64 = 1e-3;
/// A flow that is not steady after this many such times never will be.
const LONGEST: f64 = 2.0;

/// Returns the least and the greatest value of a component on the centre line that it crosses.
async fn extremes(world: &World, flow: &Flow, axis: usize) -> ranktor::Result<[f64; 2]> {
    let component = &flow.velocity[axis];
    let cells = component.grid().size()[axis];
    let mut size = [cells; 2];
    size[axis] = 1;
    let [below, above] =
        Grid::builder(&format!("line {axis}"), size).cuts([vec![], vec![]]).build(world)?.field("u").build_array()?;
    // With an odd number of cells, the line runs between two faces.
    for (line, face) in [(&below, cells / 2), (&above, cells.div_ceil(2))] {
        let mut region = [0..cells, 0..cells];
        region[axis] = face..face + 1;
        line.copy_from(component).from_region(region).await?;
    }
    let line = 0.5 * (&*below.owned().await? + &*above.owned().await?);
    let own = line.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], &u| [low.min(u), high.max(u)]);
    world.broadcast(0, Some(own)).await
}

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let grid = Grid::builder("cavity", [flags.cells as usize; 2]).build(world)?;
    let (flow, poisson) = Flow::new(&grid, flags.reynolds)?;
    let viscous_step = flow.dt / flags.reynolds;
    let progress = Progress::in_percent(world, !flags.common.json)?;
    let first = flow.step(&poisson).await? / viscous_step;
    let mut rate = first;
    let mut steps = 1;
    while rate > STEADY {
        if steps as f64 * viscous_step > LONGEST {
            return Err(
                format!("the flow at a Reynolds number of {} does not settle; use more cells", flags.reynolds).into()
            );
        }
        rate = flow.step(&poisson).await? / viscous_step;
        steps += 1;
        progress.reach((first / rate).log(first / STEADY));
    }
    drop(progress);

    let [least_down, greatest_down] = extremes(world, &flow, 0).await?;
    let [v_min, v_max] = [-greatest_down, -least_down];
    let [u_min, _] = extremes(world, &flow, 1).await?;
    let inspect = Inspect { flow, speed: grid.field("speed").build()?, divergence: Reduction::new() };
    grid.apply(&inspect).await?;
    if let Some(path) = &flags.out {
        inspect.speed.save(path).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, &inspect.speed, Shades::Heat, path).await?;
    }
    let divergence = inspect.divergence.get();
    let summary = format!(
        "cells: {:?}, ranks: {} ({})\nsteady after {steps} steps, with a divergence of {divergence:.1e}; on the centre \
         lines, u falls to {u_min:.5}, and v is between {v_min:.5} and {v_max:.5}",
        grid.size(),
        world.size(),
        world.transport(),
    );
    let figures = json!({ "steps": steps, "u_min": u_min, "v_max": v_max, "v_min": v_min, "divergence": divergence });
    Ok(flags.common.report(world, figures, &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[], &[&flags.out, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
