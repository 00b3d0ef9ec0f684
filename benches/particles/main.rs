//! Races the `sph` example against plain Rust, measures how the time and memory of `md` and `sph` grow with their
//! particles, and what `md` allocates in a steady step. Run it through `scripts/bench particles`.

#[path = "../../examples/common/mod.rs"]
mod common;
#[path = "../../examples/md/fluid.rs"]
#[allow(dead_code)]
mod fluid;
#[path = "../../examples/sph/gas.rs"]
#[allow(dead_code)]
mod gas;
mod growth;
#[path = "../common/heap.rs"]
mod heap;
#[path = "../../examples/md/lattice.rs"]
mod lattice;
#[path = "../common/median.rs"]
mod median;
mod plain_sph;
#[path = "../../examples/md/potential.rs"]
mod potential;
#[path = "../common/resident.rs"]
mod resident;
#[path = "../../examples/sph/sedov.rs"]
mod sedov;

use std::process::ExitCode;
use std::time::Instant;

use ranktor::{BoxError, Runtime};

use gas::{Gas, Row};
use median::median;

const ROUNDS: usize = 5;
/// One position for each ghost would take 30 times as much.
const SMALL: usize = 4096;

/// Returns the seconds that the example takes for some steps on one rank, lists included, and its result.
fn example(rows: Vec<Row>, h: f64, dt: f64, steps: usize) -> ranktor::Result<(f64, Vec<Row>)> {
    let job = Runtime::builder().ranks(1).run(async move |world| {
        let mut gas = Gas::new(&world, h, (0..).zip(rows.iter().copied()))?;
        let start = Instant::now();
        gas.find_density().await?;
        for _ in 0..steps {
            gas.step(dt).await?;
        }
        let seconds = start.elapsed().as_secs_f64();
        let mut rows = gas.rows()?;
        rows.sort_by_key(|&(id, _)| id);
        Ok((seconds, rows.into_iter().map(|(_, row)| row).collect()))
    });
    Ok(job?.remove(0))
}

/// Races on Sedov's blast of 103,823 particles, whose hot centre makes the example rebuild its list every few steps.
fn race() -> Result<(bool, String), BoxError> {
    const EDGE: usize = 47;
    const STEPS: usize = 20;
    let rows = Vec::from_iter(sedov::particles(EDGE, 0..EDGE.pow(3)).map(|(_, row)| row));
    let h = sedov::SMOOTHING / EDGE as f64;
    let dt = sedov::time_step(EDGE);
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let (ours, result) = example(rows.clone(), h, dt, STEPS)?;
        let start = Instant::now();
        let expected = (0..STEPS).fold(rows.clone(), |rows, _| plain_sph::step(&rows, h, dt));
        ratios.push(start.elapsed().as_secs_f64() / ours);
        let agrees = |(ours, plain): (&f64, &f64)| (ours - plain).abs() <= 1e-9 * plain.abs().max(1.0);
        assert!(result.as_flattened().iter().zip(expected.as_flattened()).all(agrees), "the two gases differ");
    }
    let ratio = median(ratios);
    Ok((ratio >= 1.5, format!("sph against plain Rust with cell lists: {ratio:.2}x, target 1.5x")))
}

fn main() -> Result<ExitCode, BoxError> {
    if growth::serve_as_child()? {
        return Ok(ExitCode::SUCCESS);
    }
    let largest = growth::melt(12, 400)?[2] as usize;
    let allocation =
        format!("the largest allocation in 60 steady steps with 3 rebuilds: {largest} bytes, limit {SMALL}");
    let verdicts = [race()?, growth::tenfold("even")?, growth::tenfold("clustered")?, (largest <= SMALL, allocation)];
    verdicts.iter().for_each(|(holds, line)| println!("{} {line}", if *holds { "ok  " } else { "MISS" }));
    Ok(if verdicts.iter().all(|verdict| verdict.0) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
