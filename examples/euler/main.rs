//! Sod's shock tube and Sedov's blast wave, by second-order finite volumes.
//!
//! The example shows arrays of fields, fluxes on staggered faces, and reflecting walls as boundary conditions: the
//! velocity across a wall is 0 there, and everything else is mirrored. The physics is in `gas.rs`.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod gas;

use std::time::Instant;

use clap::Parser;
use ranktor::ndarray::indices;
use ranktor::prelude::*;
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use flags::{Flags, Problem};
use gas::{GAMMA, Gas};

/// The blast's energy goes to the cells within this many cells of the centre.
const BLAST_RADIUS: f64 = 3.5;

/// Returns the density and the pressure of each cell at the start.
fn start_of(problem: Problem, cells: usize) -> impl Fn([usize; 2]) -> [f64; 2] {
    let from_centre = move |index: usize| index as f64 + 0.5 - cells as f64 / 2.0;
    let is_in_blast = move |x, y| from_centre(x).hypot(from_centre(y)) <= BLAST_RADIUS;
    let first = (cells / 2).saturating_sub(4);
    let blast = indices([cells.min(9); 2]).into_iter().filter(|(x, y)| is_in_blast(first + x, first + y)).count();
    move |[x, y]| match problem {
        Problem::Sod if from_centre(x) < 0.0 => [1.0, 1.0],
        Problem::Sod => [0.125, 0.1],
        Problem::Sedov if is_in_blast(x, y) => [1.0, 1e-5 + (GAMMA - 1.0) * (cells as f64).powi(2) / blast as f64],
        Problem::Sedov => [1.0, 1e-5],
    }
}

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let cells = flags.cells;
    let dx = 1.0 / cells as f64;
    let grid = Grid::builder("square", [cells; 2]).build(world)?;
    let gas = Gas::new(&grid, start_of(flags.problem, cells)).await?;
    let [density, u, v, pressure] = &gas.primitives;

    let progress = Progress::in_percent(world, !flags.common.json)?;
    let start = Instant::now();
    let frames = if flags.vtk.is_some() { flags.frames } else { 1 };
    let mut time = 0.0;
    let mut steps = 0;
    for frame in 0..=frames {
        let until = flags.time * (f64::from(frame) / f64::from(frames));
        while time < until {
            if gas.stable_ratio().is_nan() {
                return Err(format!("the pressure has become negative at the time {time}").into());
            }
            let next = until.min(time + gas.stable_ratio() * dx);
            gas.step((next - time) / dx).await?;
            time = next;
            steps += 1;
            progress.reach(time / flags.time);
        }
        if let Some(path) = &flags.vtk {
            grid.save_vtk(path)
                .time(time)
                .spacing([dx; 2])
                .field(density)
                .vector("velocity", [u, v])
                .field(pressure)
                .await?;
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);

    let mass = gas.conserved[0].sum().await? * dx * dx;
    let energy = gas.conserved[3].sum().await? * dx * dx;
    if let Some(path) = &flags.out {
        density.save(path).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, density, Shades::Heat, path).await?;
    }
    let summary = format!(
        "cells: {cells}x{cells}, steps: {steps}, ranks: {} ({})\n{seconds:.2} s; mass {mass:.12}, energy {energy:.12}",
        world.size(),
        world.transport()
    );
    Ok(flags.common.report(
        world,
        json!({ "steps": steps, "mass": mass, "energy": energy, "loop_s": seconds }),
        &summary,
    )?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        if let Some(path) = flags.vtk.as_ref().filter(|path| path.extension() != Some("pvd".as_ref())) {
            return Err(format!("the name {} must end in .pvd", path.display()).into());
        }
        common::flags::check_outputs(&world, &[], &[&flags.out, &flags.vtk, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
