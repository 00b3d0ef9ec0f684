//! Bodies under their own gravity, in open space.
//!
//! The example shows particles with long-range forces. The domain is decomposed along a Hilbert curve, weighted by each
//! body's work. Every rank builds a tree of its own bodies in a `Workspace`, and through a `Shipment` gets only those
//! nodes of the other trees that it needs: a few from far ranks, and many from near ones.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod gravity;
mod tree;

use std::time::Instant;

use clap::Parser;
use ranktor::{BoxError, World};
use serde_json::json;

use common::progress::Progress;
use common::table;
use flags::Flags;
use gravity::{Body, COLUMNS, Gravity};

const STEPS_A_BALANCE: usize = 10;

/// Two heavy cores, each with a disc of stars, that pass close by each other.
fn galaxies() -> Vec<Body> {
    let galaxy = |side: f64| {
        let star = move |number: u32| {
            let radius = 0.15 + 0.85 * (f64::from(number) / 3000.0).sqrt();
            let angle = 2.399_963 * f64::from(number);
            let (sin, cos) = angle.sin_cos();
            let speed = radius.powf(-0.5);
            [1e-5, radius * cos, radius * sin, 0.0, -speed * sin, speed * cos, 0.0]
        };
        let moved = move |[mass, x, y, z, vx, vy, vz]: Body| {
            [mass, x + 2.0 * side, y - 1.2 * side, z, vx - 0.1 * side, vy + 0.35 * side, vz]
        };
        [[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]].into_iter().chain((0..3000).map(star)).map(moved)
    };
    galaxy(-1.0).chain(galaxy(1.0)).collect()
}

/// Returns a square around the middle nine tenths of the bodies.
fn window(bodies: &[(u64, Body)]) -> [std::ops::Range<f64>; 2] {
    let [x, y] = [1, 2].map(|column| {
        let mut values = Vec::from_iter(bodies.iter().map(|(_, body)| body[column]));
        values.sort_by(f64::total_cmp);
        [values[values.len() / 20], values[values.len() - 1 - values.len() / 20]]
    });
    let half = 0.7 * (x[1] - x[0]).max(y[1] - y[0]).max(1e-9);
    [x, y].map(|[low, high]| low.midpoint(high) - half..low.midpoint(high) + half)
}

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let rows = match &flags.bodies {
        _ if world.rank() != 0 => Vec::new(),
        Some(path) => (common::input::read(path, 2048).and_then(|text| table::parse(&text, COLUMNS, &["mass"])))
            .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?,
        None => galaxies(),
    };
    let mut gravity = Gravity::new(world, &{ rows }, flags.theta, flags.softening)?;
    gravity.balance().await?;
    gravity.find_pulls().await?;

    let progress = Progress::new(world, flags.steps, !flags.common.json).await?;
    let start = Instant::now();
    for step in 0..flags.steps {
        gravity.step(flags.dt, step % STEPS_A_BALANCE == 0).await?;
        progress.reach(step as f64 / flags.steps as f64);
    }
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);

    let mut all = Vec::from_iter(world.gather(0, gravity.rows()?).await?.into_iter().flatten().flatten());
    all.sort_by_key(|&(id, _)| id);
    if let Some((id, _)) = all.iter().find(|(_, body)| !body.iter().all(|value| value.is_finite())) {
        return Err(format!("body {id}, counted from 0, has no finite velocity; give more --softening").into());
    }
    if let Some(path) = flags.out.as_ref().filter(|_| world.rank() == 0) {
        table::write(path, COLUMNS, all.iter().map(|&(_, body)| body))
            .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    }
    if let Some(path) = &flags.picture {
        let window = world.broadcast(0, (world.rank() == 0).then(|| window(&all))).await?;
        let radius = (100.0 / all.len() as f64).clamp(1.5, 8.0);
        common::picture::scatter(world, all.iter().map(|(_, body)| [body[1], body[2]]), (window, radius), path).await?;
    }
    let count = all.len();
    let steps = flags.steps;
    let summary =
        format!("bodies: {count}, steps: {steps}, ranks: {} ({})\n{seconds:.2} s", world.size(), world.transport());
    Ok(flags.common.report(world, json!({ "bodies": count, "steps": steps, "loop_s": seconds }), &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[&flags.bodies], &[&flags.out, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
