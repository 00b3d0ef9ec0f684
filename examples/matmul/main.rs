//! A product of matrices, by SUMMA.
//!
//! The example shows an array of actors with sections. Each actor has one tile of the product. In step k, column k of
//! A's tiles is multicast along the rows and row k of B's along the columns, and every actor adds the product of the
//! two panels that it gets. A panel is sent to each rank once, however many of the rank's tiles need it.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod tile;

use std::ops::Range;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use ranktor::ndarray::{Array2, ArrayView2, indices, s};
use ranktor::prelude::*;
use serde_json::json;

use flags::Flags;
use tile::{Keep, Panel, Step, Take, Tile};

const BUILT_IN: usize = 1024;
const MOST_TILES: usize = 1 << 20;

fn shape(path: &Option<PathBuf>) -> Result<(usize, usize), BoxError> {
    let Some(path) = path else { return Ok((BUILT_IN, BUILT_IN)) };
    match ranktor::npy_shape(path)?[..] {
        [rows, columns] => Ok((rows, columns)),
        ref other => Err(format!("{} has the shape {other:?}; a matrix has 2 axes", path.display()).into()),
    }
}

fn read(path: &Option<PathBuf>) -> Result<Array2<f64>, BoxError> {
    let Some(path) = path else { return Ok(Array2::from_shape_fn(shape(path)?, |(i, j)| ((i + 2 * j) % 7) as f64)) };
    Ok(ranktor::read_npy(path)?.into_dimensionality()?)
}

async fn multiply(world: &World, flags: &Flags) -> Result<(), BoxError> {
    let (m, inner) = shape(&flags.left)?;
    let (other, n) = shape(&flags.right)?;
    let edge = flags.tile;
    let [left, right] = [&flags.left, &flags.right].map(|path| path.clone().unwrap_or_default().display().to_string());
    if inner != other {
        return Err(format!("{left} has {inner} columns, and {right} has {other} rows").into());
    }
    if m.saturating_mul(n).saturating_mul(16) as u64 > world.host().memory {
        return Err(format!("the product of {left} and {right} has {m}x{n} numbers, which do not fit in memory").into());
    }
    let [rows, steps, columns] = [m, inner, n].map(|length| length.div_ceil(edge));
    if rows * columns > MOST_TILES {
        return Err(format!("--tile {edge} makes more than {MOST_TILES} tiles; choose a larger one").into());
    }
    let span = |number: usize, length: usize| -> Range<usize> { number * edge..length.min((number + 1) * edge) };

    // Creating a section takes time in proportion to its size, so the tiles of a row or a column share one.
    let mut of_row = vec![None; rows];
    let mut of_column = vec![None; columns];
    let tiles = Array::builder(world, "tiles", rows * columns).fixed(|tiles, index| {
        let i = index / columns;
        let j = index % columns;
        let row = of_row[i].get_or_insert_with(|| Section::of(tiles, i * columns..(i + 1) * columns));
        let column = of_column[j].get_or_insert_with(|| Section::of(tiles, (j..rows * columns).step_by(columns)));
        Tile {
            row: row.clone().route(flags.route()),
            column: column.clone().route(flags.route()),
            product: Array2::zeros((span(i, m).len(), span(j, n).len())),
            kept: Default::default(),
            arrived: Default::default(),
            next: 0,
        }
    })?;
    let is_driver = world.rank() == 0;
    let steps = if tiles.is_empty() { 0 } else { steps };
    if is_driver {
        let a = read(&flags.left)?;
        let b = read(&flags.right)?;
        let keep = |is_of_a, k, part: ArrayView2<f64>| {
            Keep(Panel { is_of_a, k, shape: part.dim(), numbers: part.iter().copied().collect() })
        };
        for (k, i) in indices((steps, rows)) {
            tiles.at(i * columns + k % columns).feed(keep(true, k, a.slice(s![span(i, m), span(k, inner)]))).await?;
        }
        for (k, j) in indices((steps, columns)) {
            tiles.at(k % rows * columns + j).feed(keep(false, k, b.slice(s![span(k, inner), span(j, n)]))).await?;
        }
    }
    world.quiet().await?;

    let start = Instant::now();
    let all = Section::of(&tiles, 0..tiles.len());
    let progress = common::progress::Progress::in_percent(world, !flags.common.json)?;
    for k in (0..steps).filter(|_| is_driver) {
        all.reduce(Step(k)).await??;
        progress.reach((k + 1) as f64 / steps as f64);
    }
    world.quiet().await?;
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);
    if !is_driver {
        return Ok(());
    }

    let mut product = Array2::zeros((m, n));
    for (i, j) in indices((rows, columns)) {
        let numbers = tiles.at(i * columns + j).send(Take).await?;
        let down = span(i, m);
        let across = span(j, n);
        let part = ArrayView2::from_shape((down.len(), across.len()), &numbers)?;
        product.slice_mut(s![down, across]).assign(&part);
    }
    if let Some(path) = &flags.out {
        ranktor::write_npy(path, &[m, n], product.as_slice().expect("a new array is contiguous"))?;
    }
    let rate = 2.0 * (m * n) as f64 * inner as f64 / seconds / 1e9;
    let summary = format!(
        "{m}x{inner} times {inner}x{n}, in {rows}x{columns} tiles, ranks: {} ({})\n{seconds:.3} s, {rate:.1} GFLOP/s",
        world.size(),
        world.transport()
    );
    Ok(flags.common.report(world, json!({ "tiles": tiles.len(), "gflops": rate, "sum": product.sum() }), &summary)?)
}

fn main() -> ranktor::Result<()> {
    let flags = Flags::parse();
    let job = flags.common.runtime().run(async move |world| {
        common::flags::check_outputs(&world, &[&flags.left, &flags.right], &[&flags.out])?;
        multiply(&world, &flags).await
    });
    job.map(drop)
}
