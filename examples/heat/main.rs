//! Heat spreading through a line, a plate or a box.
//!
//! The example shows a whole simulation: a grid decomposed among the ranks, a field on it, and a stencil kernel that
//! updates one cell. `iterate` does the rest: it exchanges halos, overlaps that with computation, and runs vectorised
//! code. The result is bitwise identical on any number of ranks.

#[path = "../common/mod.rs"]
mod common;
mod flags;

use std::time::Instant;

use clap::Parser;
use ranktor::State;
use ranktor::ndarray::{Dim, Dimension};
use ranktor::prelude::*;
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use common::saving::{Input, StepCounter};
use flags::{Boundary, Flags};

const UPDATES_A_STRIDE: usize = 1 << 28;

/// Each cell moves towards the mean of its neighbours.
struct Diffuse<const D: usize> {
    u: Field<f64, D>,
    alpha: f64,
}

impl<const D: usize> Kernel<D> for Diffuse<D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let u = |axis: usize, distance: isize| {
            let mut offset = [0; D];
            offset[axis] = distance;
            c.get(&self.u, offset)
        };
        let mut around = u(0, -1) + u(0, 1);
        for axis in 1..D {
            around += u(axis, -1) + u(axis, 1);
        }
        let here = u(0, 0);
        c.set(&self.u, here.mul_add(-2.0 * D as f64, around).mul_add(self.alpha, here));
    }
}

/// Three balls at 100 degrees in a room at 20, centred on the plane that the picture shows.
fn hot_balls<const D: usize>(cell: [usize; D], size: [usize; D]) -> f64 {
    let inside = |(centre, radius): ([f64; 3], f64)| {
        let distance = |axis: usize| (cell[axis] as f64 + 0.5) / size[axis] as f64 - centre[3 - D + axis];
        (0..D).map(|axis| distance(axis).powi(2)).sum::<f64>() < radius * radius
    };
    let balls = [([0.5, 0.35, 0.3], 0.2), ([0.5, 0.7, 0.68], 0.16), ([0.5, 0.25, 0.78], 0.12)];
    if balls.into_iter().any(inside) { 100.0 } else { 20.0 }
}

async fn simulate<const D: usize>(world: &World, flags: &Flags, size: [usize; D]) -> Result<Option<String>, BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let grid = Grid::builder("box", size).periodic([flags.boundary == Boundary::Periodic; D]).build(world)?;
    let outside = if flags.boundary == Boundary::Mirror { Edge::Mirror } else { Edge::Fixed(0.0) };
    let u = grid.field::<f64>("u").halo(1).edges(outside).build()?;
    let diffuse = Diffuse { u: u.clone(), alpha: flags.alpha };
    grid.iterate(&diffuse, 0).await?; // allocates all memory now, so that a grid too large is refused at once

    let input = Input::new(world, &flags.saving, flags.init.as_deref(), format!("--size {size:?}")).await?;
    let state = || {
        let physics = State::new().field(&u).unchanged("--alpha", flags.alpha).unchanged("--boundary", flags.boundary);
        physics.unchanged("the input", input.clone())
    };
    let mut counter = StepCounter::begin(world, &flags.saving, flags.steps, state()).await?;
    match &flags.init {
        _ if counter.resumed_from.is_some() => {}
        Some(path) => u.load(path).await?,
        None => u.fill(|cell| hot_balls(cell, size)).await?,
    }

    let progress = Progress::new(world, flags.steps, !flags.common.json).await?;
    let cells = size.iter().product::<usize>();
    // A request to stop is noticed only between strides, so their length is limited.
    let longest =
        if counter.is_saving() { (UPDATES_A_STRIDE / cells.div_ceil(world.size())).clamp(1, 1000) } else { usize::MAX };
    let start = Instant::now();
    loop {
        let steps = counter.room().min(progress.stride()).min(longest);
        grid.iterate(&diffuse, steps).await?;
        counter.advance(steps, state()).await?;
        progress.reach(counter.step as f64 / flags.steps as f64);
        if counter.room() == 0 {
            break;
        }
    }
    world.barrier().await?;
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);

    if let Some(path) = &flags.out {
        u.save(path).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, &u, Shades::Heat, path).await?;
    }
    let mean = world.sum(u.owned().await?.iter()).await? / cells as f64;
    let rate = cells as f64 * counter.taken() as f64 / seconds;
    let steps = counter.step;
    let ranks = world.size();
    let transport = world.transport();
    let simd = world.simd();
    let summary = format!(
        "cells: {size:?}, steps: {steps}, ranks: {ranks} ({transport}, {simd})\n\
         {seconds:.2} s, {:.1} million cell updates a second; mean temperature {:?}",
        rate / 1e6,
        mean as f32,
    );
    let figures = json!({
        "steps": steps, "resumed_from": counter.resumed_from, "ranks_left": ranks, "cell_updates_per_s": rate, "mean": mean,
    });
    Ok(flags.common.describe(world, figures, &summary))
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.saving.configure(flags.common.runtime()).run(async move |world| {
        let size = flags.init.as_ref().map_or(Ok(flags.size.clone()), ranktor::npy_shape)?;
        common::flags::check_outputs(&world, &[&flags.init], &[&flags.out, &flags.picture])?;
        if world.rank() == 0 && !(0.0..=0.5 / size.len() as f64).contains(&flags.alpha) {
            eprintln!("warning: an alpha of {} is unstable on {} axes", flags.alpha, size.len());
        }
        match (&size[..], size.contains(&0)) {
            (&[a], false) => simulate(&world, &flags, [a]).await,
            (&[a, b], false) => simulate(&world, &flags, [a, b]).await,
            (&[a, b, c], false) => simulate(&world, &flags, [a, b, c]).await,
            _ => {
                let path = flags.init.clone().unwrap_or_default();
                Err(format!("{} has the shape {size:?}; heat needs 1 to 3 axes, none of them empty", path.display())
                    .into())
            }
        }
    });
    common::flags::print_results(job?)
}
