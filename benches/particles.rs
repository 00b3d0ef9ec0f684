//! What the `md` example allocates in a steady step, and how its time and memory grow with its atoms. Run it through
//! `scripts/bench particles`.

#[path = "../examples/common/mod.rs"]
mod common;
#[path = "../examples/md/fluid.rs"]
#[allow(dead_code)]
mod fluid;
#[path = "common/heap.rs"]
mod heap;
#[path = "../examples/md/lattice.rs"]
mod lattice;
#[path = "common/resident.rs"]
mod resident;

use std::process::{Command, ExitCode};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ranktor::{BoxError, Runtime};

/// Edges of crystals whose atoms are as 1 to 10.
const EDGES: [usize; 2] = [19, 41];
const ROUNDS: usize = 5;
/// One position for each ghost would take 30 times as much.
const SMALL: usize = 4096;

/// The seconds of 60 steps after so many others, the growth of memory, and the largest allocation in those steps.
fn melt(edge: usize, warming: usize) -> ranktor::Result<[f64; 3]> {
    let growth = resident::growth();
    let job = Runtime::builder().ranks(2).run(async move |world| {
        let mut fluid = lattice::crystal(&world, edge, 2.5).await?;
        let mut start = Instant::now();
        fluid.find_forces(Some(true)).await?;
        for step in 1..=warming + 60 {
            if step == warming + 1 {
                world.barrier().await?;
                start = Instant::now();
                heap::LARGEST.store(0, Relaxed);
            }
            fluid.step(Some(step % 20 == 0)).await?;
        }
        Ok([start.elapsed().as_secs_f64(), heap::LARGEST.load(Relaxed) as f64])
    });
    job.map(|ranks| [ranks[0][0], growth(), ranks[0][1]])
}

fn main() -> Result<ExitCode, BoxError> {
    // Each size gets a process of its own, whose memory no other has used.
    if let Some(edge) = std::env::args().nth(1).and_then(|edge| edge.parse().ok()) {
        println!("{}", serde_json::json!(melt(edge, 0)?));
        return Ok(ExitCode::SUCCESS);
    }
    let alone = |edge: usize| -> Result<[f64; 3], BoxError> {
        Ok(serde_json::from_slice(&Command::new(std::env::current_exe()?).arg(edge.to_string()).output()?.stdout)?)
    };
    let pairs = (0..ROUNDS).map(|_| Ok([alone(EDGES[0])?, alone(EDGES[1])?])).collect::<Result<Vec<_>, BoxError>>()?;
    let [time, memory] = [0, 1].map(|kind| {
        let mut ratios = Vec::from_iter(pairs.iter().map(|[small, large]| large[kind] / small[kind]));
        ratios.sort_by(f64::total_cmp);
        ratios[ROUNDS / 2]
    });
    let largest = melt(12, 400)?[2] as usize;
    let each = pairs[0][1][1] / (4 * EDGES[1].pow(3)) as f64;
    let verdicts = [
        (
            time.max(memory) <= 12.0,
            format!(
                "10 times the atoms: {time:.1}x the time, {memory:.1}x the memory, limit 12x; {each:.0} bytes each"
            ),
        ),
        (
            largest <= SMALL,
            format!("the largest allocation in 60 steady steps with 3 rebuilds: {largest} bytes, limit {SMALL}"),
        ),
    ];
    verdicts.iter().for_each(|(holds, line)| println!("{} {line}", if *holds { "ok  " } else { "MISS" }));
    Ok(if verdicts.iter().all(|verdict| verdict.0) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
