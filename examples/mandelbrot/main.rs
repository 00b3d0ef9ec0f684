//! The Mandelbrot set, in tiles whose cost differs a thousandfold.
//!
//! The example shows load balancing by the migration of actors. The tiles start in even blocks, which leaves nearly all
//! the work to the first ranks. `balance` uses each tile's measured time to migrate a few. Nothing else in the program
//! knows where a tile is.

#[path = "../common/mod.rs"]
mod common;
mod flags;

use std::ops::Range;
use std::time::Instant;

use clap::Parser;
use ranktor::ndarray::{Array2, ArrayView2, s};
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use common::picture::{Shades, write_png};
use flags::Flags;

const EDGE: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
struct Tile {
    rows: Range<usize>,
    columns: Range<usize>,
    counts: Bulk<u32>,
}

impl Actor for Tile {
    type Context = Context<Self>;
}

/// The reply is the number of iterations.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Sum<u64>")]
struct Compute {
    size: [usize; 2],
    limit: u32,
}

fn iterations(re: f64, im: f64, limit: u32) -> u32 {
    let mut x = 0.0;
    let mut y = 0.0;
    let mut count = 0;
    while count < limit && x * x + y * y <= 4.0 {
        (x, y, count) = (x * x - y * y + re, 2.0 * x * y + im, count + 1);
    }
    count
}

impl Handler<Compute> for Tile {
    type Result = Sum<u64>;

    fn handle(&mut self, Compute { size: [width, height], limit }: Compute, _: &mut Context<Self>) -> Sum<u64> {
        let pixel = |row: usize, column: usize| {
            iterations(
                -2.0 + 3.0 * (column as f64 + 0.5) / width as f64,
                1.5 * (row as f64 + 0.5) / height as f64,
                limit,
            )
        };
        self.counts =
            self.rows.clone().flat_map(|row| self.columns.clone().map(move |column| pixel(row, column))).collect();
        Sum(self.counts.iter().copied().map(u64::from).sum())
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Vec<Tile>")]
struct Show;

impl Handler<Show> for Tile {
    type Result = Vec<Self>;

    fn handle(&mut self, Show: Show, _: &mut Context<Self>) -> Vec<Self> {
        vec![self.clone()]
    }
}

remote!(Tile: Compute, Show);

async fn render(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let size @ [width, height] = flags.size;
    let limit = flags.limit;
    if width.max(EDGE).saturating_mul(height.max(EDGE)).saturating_mul(32) as u64 > world.host().memory {
        return Err(format!("a picture of {width}x{height} does not fit in memory").into());
    }
    let across = width.div_ceil(EDGE);
    let span = |number: usize, length: usize| number * EDGE..length.min((number + 1) * EDGE);
    let tiles = Array::movable(world, "tiles", across * height.div_ceil(EDGE), |index| Tile {
        rows: span(index / across, height),
        columns: span(index % across, width),
        counts: Bulk::default(),
    })?;

    let all = Section::of(&tiles, 0..tiles.len());
    let progress = common::progress::Progress::in_percent(world, !flags.common.json)?;
    let mut moves = 0;
    let mut seconds = Vec::new();
    let mut work = Sum(0);
    for frame in 0..flags.frames {
        if flags.balance && frame > 0 {
            moves += tiles.balance().await?;
        }
        world.barrier().await?;
        let start = Instant::now();
        if world.rank() == 0 {
            work = all.reduce(Compute { size, limit }).await?;
        }
        seconds.push(start.elapsed().as_secs_f64());
        world.barrier().await?;
        progress.reach(f64::from(frame + 1) / f64::from(flags.frames));
    }
    drop(progress);
    if world.rank() != 0 {
        return Ok(());
    }

    let mut image = Array2::zeros((height, width));
    for Tile { rows, columns, counts } in all.reduce(Show).await? {
        image
            .slice_mut(s![rows.clone(), columns.clone()])
            .assign(&ArrayView2::from_shape((rows.len(), columns.len()), &counts)?);
    }
    if let Some(path) = &flags.out {
        ranktor::write_npy(path, &[height, width], image.as_slice().expect("a new array is contiguous"))?;
    }
    if let Some(path) = &flags.picture {
        let shade = |count: u32| if count == limit { 0.0 } else { f64::from(count).ln() };
        write_png(&image.slice(s![..;-1, ..]).mapv(shade), Shades::Heat, path)?;
    }
    let first = seconds[0];
    let last = seconds[seconds.len() - 1];
    let summary = format!(
        "pixels: {width}x{height}, tiles: {}, ranks: {} ({})\n\
         the first frame took {first:.3} s, and after {moves} moves the last took {last:.3} s",
        tiles.len(),
        world.size(),
        world.transport()
    );
    let figures = json!({ "moves": moves, "first_frame_s": first, "last_frame_s": last, "iterations": work.0 });
    Ok(flags.common.report(world, figures, &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[], &[&flags.out, &flags.picture])?;
        render(&world, &flags).await
    });
    job.map(drop)
}
