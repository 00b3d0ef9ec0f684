//! Races a checkpoint against a plain synced write of as many bytes. Run it through `scripts/bench checkpoint`.

#[path = "common/resident.rs"]
mod resident;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};

const EDGE: usize = 384;
const ROUNDS: usize = 9;
const FLOOR: f64 = 0.7;
/// Of the field's size.
const MOST_GROWTH: f64 = 0.02;

/// Gives the pairs' ratios in order, the best rate of a save, and the growth of memory in one.
async fn race(world: &World, folder: &Path) -> Result<(Vec<f64>, f64, f64), BoxError> {
    let u = Grid::builder("box", [EDGE; 3]).build(world)?.field::<f64>("u").build()?;
    u.fill(|[x, y, z]| (x * y + z) as f64).await?;
    let plain = Vec::from_iter(u.owned().await?.iter().copied());
    let checkpoints = Checkpoints::new(world, folder);
    let mut ratios = Vec::new();
    let mut fastest = f64::MAX;
    world.barrier().await?;
    let growth = resident::growth();
    for round in 0..ROUNDS + 2 {
        // It keeps the last two as well.
        let path = |round: usize| folder.join(format!("plain-{}-{}", world.rank(), round % 3));
        let start = Instant::now();
        let mut file = std::fs::File::create(path(round))?;
        file.write_all(bytemuck::cast_slice(&plain)).and_then(|()| file.sync_all())?;
        (round >= 2).then(|| std::fs::remove_file(path(round + 1))).transpose()?;
        world.barrier().await?;
        let theirs = start.elapsed().as_secs_f64();
        checkpoints.save(State::new().field(&u)).await?;
        let ours = start.elapsed().as_secs_f64() - theirs;
        ratios.extend((round >= 2).then_some(theirs / ours));
        fastest = fastest.min(ours);
    }
    ratios.sort_by(f64::total_cmp);
    Ok((ratios, (8 * EDGE.pow(3)) as f64 / fastest, growth() / (8 * EDGE.pow(3)) as f64))
}

fn main() -> Result<ExitCode, BoxError> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (ratios, rate, growth) =
        Runtime::builder().ranks(2).run(async move |world| race(&world, folder.path()).await)?.remove(0);
    let ratio = ratios[ROUNDS / 2];
    let holds = ratios[ROUNDS / 2] >= FLOOR && growth <= MOST_GROWTH;
    println!(
        "{} saving {EDGE}^3 cells: {ratio:.2}x ({:.2} to {:.2}), floor {FLOOR}x; at best {:.2} GB/s; memory grows by {:.1}% of the field",
        if holds { "ok  " } else { "MISS" },
        ratios[0],
        ratios[ROUNDS - 1],
        rate / 1e9,
        100.0 * growth
    );
    Ok(if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
