//! The two-stream instability, by the particle-in-cell method.
//!
//! The example shows a grid and particles together. They share one domain decomposition, so each electron finds its
//! fields on its own rank. One kernel gathers those fields, pushes the electron and deposits its current.

#[path = "../common/mod.rs"]
mod common;
mod electrons;
mod flags;
mod yee;

use std::path::Path;
use std::time::Instant;

use clap::Parser;
use ranktor::prelude::*;
use serde_json::json;

use common::progress::Progress;
use electrons::Electrons;
use flags::Flags;
use yee::Fields;

const MOST_STEPS: f64 = 1e9;

fn cannot(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot write {}: {cause}", path.display())
}

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let [across, up] = flags.size;
    common::flags::check_memory(world, across as f64 * up as f64 * electrons::PER_CELL as f64, 200.0)?;
    let grid = Grid::builder("box", flags.size).periodic([true; 2]).build(world)?;
    let fields = Fields::new(&grid, flags.length / across as f64)?;
    let dx = fields.dx;
    let dt = fields.dt;
    let steps = (flags.time / fields.dt).ceil();
    if dt >= 1.0 || steps > MOST_STEPS {
        let length = flags.length;
        let time = flags.time;
        return Err(format!("a length of {length} makes steps of {dt:.2e}; they have to be below 1, and {MOST_STEPS:e} of them reach {time}").into());
    }
    let mut electrons = Electrons::in_two_beams(world, &grid, flags.drift)?;
    let steps = steps as usize;

    let mut history = None;
    if let Some(path) = flags.history.as_ref().filter(|_| world.rank() == 0) {
        let file = ranktor::AtomicFile::create(path).map_err(|cause| cannot(path, cause))?;
        let (writer, _) = history.insert((csv::Writer::from_writer(file), path));
        writer.write_record(["time", "field_energy", "kinetic_energy"])?;
    }
    let progress = Progress::new(world, steps, !flags.common.json).await?;
    let start = Instant::now();
    for step in 1..=steps {
        electrons.step(&fields).await?;
        fields.step().await?;
        if flags.history.is_some() {
            let kinetic = electrons.energy(dx).await?;
            let row = (step as f64 * dt, fields.energy().await?, kinetic);
            history
                .iter_mut()
                .try_for_each(|(writer, path)| writer.serialize(row).map_err(|cause| cannot(path, cause)))?;
        }
        progress.reach(step as f64 / steps as f64);
    }
    if let Some((writer, path)) = history {
        let file = writer.into_inner().map_err(|cause| cause.into_error());
        file.and_then(ranktor::AtomicFile::commit).map_err(|cause| cannot(path, cause))?;
    }
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);

    let error = fields.gauss_error(&electrons.charge(&grid).await?).await?;
    if let Some(path) = &flags.picture {
        let positions = electrons.set.positions().owned()?;
        let momenta = electrons.momentum.owned()?;
        let most =
            1.1 * world.all_reduce(momenta.iter().fold(1e-9, |most, own| own[0].abs().max(most)), f64::max).await?;
        let points = positions.iter().zip(&*momenta).map(|(at, momentum)| [at[0], momentum[0]]);
        common::picture::scatter(world, points, ([0.0..across as f64, -most..most], 3.0), path).await?;
    }
    let summary = format!(
        "cells: {across}x{up}, steps: {steps}, ranks: {} ({})\n{seconds:.2} s; Gauss's law holds to {error:.1e}",
        world.size(),
        world.transport()
    );
    Ok(flags.common.report(world, json!({ "steps": steps, "gauss_error": error, "loop_s": seconds }), &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[], &[&flags.history, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
