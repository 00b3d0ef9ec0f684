//! How time and memory grow with the particles: those of `md`, which fill their box, and those of `sph` in one cluster.

use std::array::from_fn;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::num::NonZeroUsize;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ranktor::{BoxError, Runtime};

use crate::gas::Gas;
use crate::{ROUNDS, heap, lattice, median, resident, sedov};

/// Edges of lattices whose particles are as 1 to 10.
const EDGES: [usize; 2] = [19, 41];
/// The spacing of the cluster's particles, in a box of 1.
const SPACING: f64 = 1e-6;

/// The seconds of 60 steps after so many others, the growth of memory, and the largest allocation in those steps.
pub fn melt(edge: usize, warming: usize) -> ranktor::Result<[f64; 3]> {
    let growth = resident::growth();
    let job = Runtime::builder().ranks(2).run(async move |world| {
        let mut fluid = lattice::crystal(&world, edge, 2.5, NonZeroUsize::new(20)).await?;
        let mut start = Instant::now();
        fluid.find_forces().await?;
        for step in 1..=warming + 60 {
            if step == warming + 1 {
                world.barrier().await?;
                start = Instant::now();
                heap::LARGEST.store(0, Relaxed);
            }
            fluid.step().await?;
        }
        Ok([start.elapsed().as_secs_f64(), heap::LARGEST.load(Relaxed) as f64])
    });
    job.map(|ranks| [ranks[0][0], growth(), ranks[0][1]])
}

/// A number from 0 to 1 that moves a particle off its site. A perfect lattice lines up with the cells of the sort at
/// some sizes, and a step is then a fifth faster than at the sizes next to them.
fn jitter(seed: impl Hash) -> f64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(seed) as f64 / u64::MAX as f64
}

/// Like [`melt`], for a block of gas that fills 1e-12 of its box or less. The gas drifts, so that its list is rebuilt
/// every few steps. The time includes the balancing.
fn cluster(edge: usize) -> ranktor::Result<[f64; 3]> {
    let growth = resident::growth();
    let job = Runtime::builder().ranks(2).run(async move |world| {
        let sites = ranktor::ndarray::indices([2 * edge, 2 * edge, edge]).into_iter();
        let rows = sites.map(|(i, j, k)| {
            let [x, y, z] = from_fn(|axis| 0.3 + SPACING * ([i, j, k][axis] as f64 + jitter((i, j, k, axis))));
            [1.0, x, y, z, 20.0, 0.0, 0.0, 1.0]
        });
        let own = (0..).zip(rows).skip(world.rank()).step_by(world.size());
        let mut gas = Gas::new(&world, sedov::SMOOTHING * SPACING, own)?;
        let start = Instant::now();
        gas.particles.balance(|_| 1.0).await?;
        gas.find_density().await?;
        for _ in 0..30 {
            gas.step(1e-3 * SPACING).await?;
        }
        Ok(start.elapsed().as_secs_f64())
    });
    job.map(|ranks| [ranks[0], growth(), 0.0])
}

/// Each size gets a process of its own, whose memory no other has used. Returns whether this is such a process.
pub fn serve_as_child() -> Result<bool, BoxError> {
    let [_, kind, edge] = &Vec::from_iter(std::env::args())[..] else { return Ok(false) };
    let Ok(edge) = edge.parse() else { return Ok(false) };
    println!("{}", serde_json::json!(if kind == "even" { melt(edge, 0) } else { cluster(edge) }?));
    Ok(true)
}

pub fn tenfold(kind: &str) -> Result<(bool, String), BoxError> {
    let alone = |edge: usize| -> Result<[f64; 3], BoxError> {
        Ok(serde_json::from_slice(
            &Command::new(std::env::current_exe()?).args([kind, &edge.to_string()]).output()?.stdout,
        )?)
    };
    let pairs = (0..ROUNDS).map(|_| Ok([alone(EDGES[0])?, alone(EDGES[1])?])).collect::<Result<Vec<_>, BoxError>>()?;
    let [time, memory] =
        [0, 1].map(|figure| median(pairs.iter().map(|[small, large]| large[figure] / small[figure]).collect()));
    let each = pairs[0][1][1] / (4 * EDGES[1].pow(3)) as f64;
    let line = format!(
        "10 times the particles, {kind}: {time:.1}x the time, {memory:.1}x the memory, limit 12x; {each:.0} bytes each"
    );
    Ok((time.max(memory) <= 12.0, line))
}
