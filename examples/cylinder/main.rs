//! A Kármán vortex street behind a cylinder, by the lattice-Boltzmann method.
//!
//! The example shows one kernel over an array of nine fields. A `u8` mask holds each cell's type, and a lazy select
//! computes walls and inflow only where there are any. Each population is read in one direction, so it streams in
//! place, only that part of its halo is exchanged, and all populations share one message. The physics is in
//! `lattice.rs`.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod lattice;

use std::time::Instant;

use clap::Parser;
use ranktor::prelude::*;
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use flags::Flags;
use lattice::{FLUID, INFLOW, OUTFLOW, SOLID, Step, Velocity, Vorticity};

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let [length, height] = flags.size;
    let diameter = flags.diameter.unwrap_or(height as f64 / 6.0);
    if diameter > 0.8 * height as f64 || 4.0 * diameter + 2.0 > length as f64 {
        return Err(format!("a channel of {length}x{height} is too small for a diameter of {diameter}").into());
    }
    // The lattice has a row of solid cells on either side of the channel.
    let lattice = Grid::builder("lattice", [height + 2, length]).build(world)?;
    let f = lattice.field("f").edge(1, Side::High, Edge::Mirror).build_array()?;
    let mask = lattice.field::<u8>("mask").build()?;
    // The cylinder is slightly off centre, so that vortex shedding need not wait for rounding errors to start it.
    let distance = |y: usize, x: usize| (y as f64 - 0.5 - 0.48 * height as f64).hypot(x as f64 + 0.5 - 3.0 * diameter);
    let kind = |[y, x]: [usize; 2]| match y == 0 || y > height || distance(y, x) < diameter / 2.0 {
        true => SOLID,
        false if x == 0 => INFLOW,
        false if x + 1 == length => OUTFLOW,
        false => FLUID,
    };
    mask.fill(kind).await?;

    let scale = if diameter > 0.0 { diameter } else { height as f64 };
    let speed = flags.speed;
    let viscosity = flags.speed * scale / flags.reynolds;
    let ramp = 3.5 * length as f64;
    let omega = 1.0 / (3.0 * viscosity + 0.5);
    let step = Step { f: f.clone(), mask: mask.clone(), height: height as f64, speed, ramp, omega };
    lattice.iterate(&step, 0).await?;

    let progress = Progress::new(world, flags.steps, !flags.common.json).await?;
    let start = Instant::now();
    let mut done = 0;
    for steps in progress.strides() {
        lattice.iterate(&step, steps).first_step(done).await?;
        done += steps;
    }
    let v = lattice.field("v").build()?;
    let velocity = Velocity { f, mask, v, u: lattice.field("u").build()?, fastest: Reduction::new() };
    lattice.apply(&velocity).await?;
    let seconds = start.elapsed().as_secs_f64();
    let fastest = &velocity.fastest;
    drop(progress);
    if !(0.0..0.5).contains(&fastest.get()) {
        return Err(
            format!("the flow has blown up at --reynolds {}; lower it, or use more cells", flags.reynolds).into()
        );
    }

    let grid = Grid::builder("channel", [height, length]).build(world)?;
    let field = |name: &str| grid.field::<f64>(name).edges(Edge::Mirror).build();
    let v = field("v")?;
    let u = field("u")?;
    let mask = grid.field::<u8>("mask").build()?;
    let channel = [1..height + 1, 0..length];
    v.copy_from(&velocity.v).from_region(channel.clone()).await?;
    u.copy_from(&velocity.u).from_region(channel.clone()).await?;
    mask.copy_from(&velocity.mask).from_region(channel).await?;
    let vorticity = Vorticity { v: v.clone(), u: u.clone(), mask: mask.clone(), curl: field("vorticity")? };
    grid.apply(&vorticity).await?;
    if let Some(path) = &flags.out {
        u.save(path).await?;
    }
    if let Some(path) = &flags.vtk {
        grid.save_vtk(path).vector("velocity", [&v, &u]).field(&vorticity.curl).field(&mask).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, &vorticity.curl, Shades::Signed(5.0 * speed / scale), path).await?;
    }
    let rate = (length * height) as f64 * flags.steps as f64 / seconds;
    let summary = format!(
        "channel: {length}x{height}, steps: {}, ranks: {} ({})\n\
         {seconds:.2} s, {:.1} million cell updates a second; the fastest fluid has {:.2} times the mean speed",
        flags.steps,
        world.size(),
        world.transport(),
        rate / 1e6,
        fastest.get() / speed
    );
    let figures = json!({ "steps": flags.steps, "cell_updates_per_s": rate, "fastest": fastest.get() });
    Ok(flags.common.report(world, figures, &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        if let Some(path) = flags.vtk.as_ref().filter(|path| path.extension() != Some("vti".as_ref())) {
            return Err(format!("the name {} must end in .vti", path.display()).into());
        }
        common::flags::check_outputs(&world, &[], &[&flags.out, &flags.vtk, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
