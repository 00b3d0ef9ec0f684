//! An ideal gas, by smoothed particle hydrodynamics.
//!
//! The example shows two kernels that sum over one list of neighbours. The second reads from its neighbours what the
//! first has computed, and ranktor sends that to the ghosts in between. The result has the same bits on any ranks and
//! devices. The physics is in `gas.rs`.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod gas;
mod sedov;

use std::path::Path;
use std::time::Instant;

use clap::Parser;
use ranktor::{BoxError, World};
use serde_json::json;

use common::progress::Progress;
use common::table;
use flags::Flags;
use gas::{COLUMNS, Gas, Row};

fn read(path: &Path) -> Result<Vec<Row>, String> {
    let rows = table::parse(&common::input::read(path, 2048)?, COLUMNS, &["mass", "u"])?;
    match rows.iter().position(|row| row[0] == 0.0) {
        Some(row) => Err(format!("particle {row}, counted from 0, has no mass")),
        None => Ok(rows),
    }
}

/// Returns this rank's share of the particles at the start. Rank 0 reads all those of a file.
fn start(world: &World, flags: &Flags) -> Result<Vec<(u64, Row)>, BoxError> {
    let Some(path) = &flags.gas else {
        let edge = flags.lattice.get();
        common::flags::check_memory(world, (edge as f64).powi(3), 1000.0)?;
        let first = |rank: usize| edge.pow(3) * rank / world.size();
        return Ok(sedov::particles(edge, first(world.rank())..first(world.rank() + 1)).collect());
    };
    let rows = if world.rank() == 0 { read(path) } else { Ok(Vec::new()) };
    Ok((0..).zip(rows.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?).collect())
}

async fn save_frame(gas: &Gas, path: &Path, time: f64) -> ranktor::Result<()> {
    let gas::Columns { mass, velocity, energy, density, .. } = &gas.columns;
    gas.particles.save_vtk(path).column(mass).column(velocity).column(energy).column(density).time(time).await
}

async fn save_table(world: &World, gas: &Gas, path: &Path) -> Result<(), BoxError> {
    let Some(parts) = world.gather(0, gas.rows()?).await? else { return Ok(()) };
    let mut rows = parts.concat();
    rows.sort_by_key(|&(id, _)| id);
    let written = table::write(path, COLUMNS, rows.into_iter().map(|(_, row)| row));
    Ok(written.map_err(|cause| format!("cannot write {}: {cause}", path.display()))?)
}

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let rows = start(world, flags)?;
    let count = world.all_reduce(rows.len(), |a, b| a + b).await?;
    let edge = (count as f64).cbrt().round();
    let h = flags.smoothing.unwrap_or(sedov::SMOOTHING / edge);
    let dt = flags.dt.unwrap_or(sedov::time_step(edge as usize));
    let mut gas = Gas::new(world, h, rows.into_iter())?;
    gas.find_density().await?;

    let steps = flags.steps;
    let progress = Progress::new(world, steps, !flags.common.json).await?;
    let start = Instant::now();
    for step in 0..=steps {
        if step > 0 {
            gas.step(dt).await?;
            progress.reach(step as f64 / steps as f64);
        }
        let is_frame = step == steps || step % steps.div_ceil(flags.frames.get()) == 0;
        if let Some(path) = flags.vtk.as_ref().filter(|_| is_frame) {
            save_frame(&gas, path, step as f64 * dt).await?;
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);

    let rows = gas.rows()?;
    let energy = |&(_, [mass, _, _, _, vx, vy, vz, u]): &(u64, Row)| mass * (u + 0.5 * (vx * vx + vy * vy + vz * vz));
    let energy = world.sum(rows.iter().map(energy)).await?;
    if let Some(path) = &flags.out {
        save_table(world, &gas, path).await?;
    }
    if let Some(path) = &flags.picture {
        let slice = rows.iter().filter(|(_, row)| (row[3] - 0.5).abs() < h).map(|(_, row)| [row[1], row[2]]);
        common::picture::scatter(world, slice, ([0.0..1.0, 0.0..1.0], (150.0 * h).clamp(1.0, 20.0)), path).await?;
    }
    let summary = format!(
        "particles: {count}, steps: {steps}, ranks: {} ({}, {})\n{seconds:.2} s; the total energy is {energy:.6}",
        world.size(),
        world.transport(),
        world.simd()
    );
    let figures = json!({ "particles": count, "steps": steps, "energy": energy, "loop_s": seconds });
    Ok(flags.common.report(world, figures, &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[&flags.gas], &[&flags.out, &flags.vtk, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
