//! The Game of Life on a torus.
//!
//! The example shows a kernel on integers: one byte a cell, casts, and a lookup table in the bits of a number. Because
//! the kernel reads diagonal neighbours, the corners of the halo are exchanged too.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod rle;
mod rule;

use std::time::Instant;

use clap::Parser;
use ranktor::ndarray::s;
use ranktor::prelude::*;
use serde_json::json;

use common::picture::{self, Shades};
use common::progress::Progress;
use flags::Flags;
use rle::Pattern;

const ACORN: &str = "bo$3bo$2o2b3o!";

struct Generation {
    alive: Field<u8, 2>,
    /// Bit n says whether a dead cell with n neighbours is born, and bit 9 + n whether a live one survives.
    table: u32,
}

impl Kernel<2> for Generation {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let at = |row, column| c.get(&self.alive, [row, column]);
        let around = at(-1, -1) + at(-1, 0) + at(-1, 1) + at(0, -1) + at(0, 1) + at(1, -1) + at(1, 0) + at(1, 1);
        let bit = (around + 9 * at(0, 0)).cast::<u32>();
        c.set(&self.alive, (self.table >> bit & 1).cast());
    }
}

/// Each rank sets the cells of its own block. The pattern goes in the middle.
async fn place(pattern: &Pattern<'_>, alive: &Field<u8, 2>) -> Result<(), BoxError> {
    let [height, width] = alive.grid().size();
    let [rows, columns] = alive.grid().block();
    let top = (height - pattern.size[1]) / 2;
    let left = (width - pattern.size[0]) / 2;
    let mut cells = alive.write().await?;
    let own = |column: usize| (left + column).clamp(columns.start, columns.end) - columns.start;
    Ok(pattern.runs(|row, run| {
        if rows.contains(&(top + row)) {
            cells.slice_mut(s![top + row - rows.start, own(run.start)..own(run.end)]).fill(1);
        }
    })?)
}

async fn simulate(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let name = flags.pattern.as_ref().map_or("the acorn".into(), |path| path.display().to_string());
    let cannot = |cause| format!("cannot read {name}: {cause}");
    let text = (world.rank() == 0)
        .then(|| flags.pattern.as_deref().map_or(Ok(ACORN.into()), |path| common::input::read(path, 256)));
    let text = world.broadcast(0, text).await?.map_err(cannot)?;
    let pattern = Pattern::parse(&text).map_err(cannot)?;

    let [across, down] = pattern.size;
    let torus = pattern.rule.torus;
    let [width, height] = flags.size.or(torus).unwrap_or(pattern.size.map(|length| length.saturating_add(300)));
    if across > width || down > height {
        return Err(format!("{name} takes {across}x{down} cells, and the torus has only {width}x{height}").into());
    }
    if let Some([theirs, tall]) = torus.filter(|&torus| torus != [width, height] && world.rank() == 0) {
        eprintln!("warning: {name} was made for a torus of {theirs}x{tall}");
    }
    let grid = Grid::builder("torus", [height, width]).periodic([true; 2]).build(world)?;
    let generation = Generation { alive: grid.field("alive").build()?, table: pattern.rule.table };
    grid.iterate(&generation, 0).await?;
    place(&pattern, &generation.alive).await?;

    let progress = Progress::new(world, flags.generations, !flags.common.json).await?;
    let start = Instant::now();
    for generations in progress.strides() {
        grid.iterate(&generation, generations).await?;
    }
    let population = generation.alive.sum().await?;
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);

    if let Some(path) = &flags.out {
        generation.alive.save(path).await?;
    }
    if let Some(path) = &flags.picture {
        picture::draw(world, &generation.alive, Shades::Heat, path).await?;
    }
    let summary = format!(
        "torus: {width}x{height}, ranks: {} ({})\n{population} cells live after {} generations, in {seconds:.2} s",
        world.size(),
        world.transport(),
        flags.generations
    );
    Ok(flags.common.report(world, json!({ "population": population, "generations": flags.generations }), &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[&flags.pattern], &[&flags.out, &flags.picture])?;
        simulate(&world, &flags).await
    });
    job.map(drop)
}
