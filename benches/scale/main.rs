//! Counts each rank's messages and memory in simulated jobs of up to 10,000 ranks, and what a million elements
//! of an array take. Run it through `scripts/bench scale`.

#[path = "../common/heap.rs"]
mod heap;
mod operations;
#[path = "../common/resident.rs"]
#[allow(dead_code)]
mod resident;

use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ranktor::TransportKind;
use ranktor::prelude::*;

use heap::{LIVE, PEAK};

/// The ranks along each axis. Each has a block of `EDGE`^3 cells.
const JOBS: [[usize; 3]; 3] = [[4, 5, 5], [10, 10, 10], [20, 20, 25]];
const ELEMENTS: usize = 1_000_000;
const EDGE: usize = 8;
const PHASES: [&str; 4] = ["Start-up", "Halo step", "`all_reduce`", "`quiet`"];
const MEMORY_LIMIT: f64 = (2_u64 << 30) as f64;

/// The sum of the eight corners, which needs all 26 neighbours.
struct Corners(Field<f64, 3>);

impl Kernel<3> for Corners {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let pair = |x, y| c.get(&self.0, [x, y, -1]) + c.get(&self.0, [x, y, 1]);
        c.set(&self.0, pair(-1, -1) + pair(-1, 1) + pair(1, -1) + pair(1, 1));
    }
}

/// For each phase, the messages that this rank has sent. Rank 0 also gives the peak of the whole heap.
async fn measure(world: World, parts: [usize; 3]) -> Result<Vec<(u64, usize)>, BoxError> {
    let mut phases = Vec::new();
    let mut sent = 0;
    // A simulated second is long enough for all ranks to finish a phase, and unlike a barrier it sends nothing.
    let mut end_phase = async || {
        actix::clock::sleep(Duration::from_secs(1)).await;
        let peak = if world.rank() == 0 { PEAK.swap(LIVE.load(Relaxed), Relaxed) } else { 0 };
        phases.push((world.traffic().messages - std::mem::replace(&mut sent, world.traffic().messages), peak));
        actix::clock::sleep(Duration::from_secs(1)).await;
    };
    let cuts = parts.map(|parts| (1..parts).map(|part| part * EDGE).collect());
    let grid = Grid::builder("box", parts.map(|parts| parts * EDGE)).periodic([true; 3]).cuts(cuts).build(&world)?;
    let kernel = Corners(grid.field("u").build()?);
    kernel.0.fill(|_| 1.0).await?;
    grid.apply(&kernel).await?;
    end_phase().await;
    grid.apply(&kernel).await?;
    end_phase().await;
    let own = kernel.0.owned().await?.sum();
    assert_eq!(world.all_reduce(own, |a, b| a + b).await?, (64 * EDGE.pow(3) * world.size()) as f64);
    end_phase().await;
    world.quiet().await?;
    end_phase().await;
    Ok(phases)
}

struct Counter(u64);

impl Actor for Counter {
    type Context = Context<Self>;
}

#[derive(Message, serde::Serialize, serde::Deserialize)]
#[rtype(result = "Sum<u64>")]
struct Visit;

impl Handler<Visit> for Counter {
    type Result = Sum<u64>;

    fn handle(&mut self, Visit: Visit, _: &mut Context<Self>) -> Sum<u64> {
        self.0 += 1;
        Sum(self.0)
    }
}

remote!(Counter: Visit);

/// On rank 0: the bytes of an element beside its state, once each has had a message and a multicast, and the bytes that
/// this rank has sent for the multicast.
async fn many_elements(world: World) -> Result<(usize, u64), BoxError> {
    let before = LIVE.load(Relaxed);
    world.barrier().await?;
    let counters = Array::new(&world, "counters", ELEMENTS, |_| Counter(0))?;
    let mut sent = 0;
    if world.rank() == 0 {
        for index in 0..ELEMENTS {
            counters.at(index).feed(Visit).await?;
        }
    }
    world.quiet().await?;
    if world.rank() == 0 {
        let before = world.traffic().bytes;
        assert_eq!(Section::of(&counters, 0..ELEMENTS).reduce(Visit).await?, Sum(2 * ELEMENTS as u64));
        sent = world.traffic().bytes - before;
    }
    world.quiet().await?;
    Ok((LIVE.load(Relaxed).saturating_sub(before) / ELEMENTS - size_of::<Counter>(), sent))
}

fn main() -> ranktor::Result<ExitCode> {
    println!("| Phase | Ranks | Messages, mean | Messages, most | Memory, mean |\n|---|---|---|---|---|");
    let mut rows = Vec::new();
    for parts in JOBS {
        let size = parts.iter().product::<usize>();
        let before = LIVE.load(Relaxed);
        PEAK.store(before, Relaxed);
        let job = Runtime::builder().transport(TransportKind::Sim).ranks(size);
        let ranks = job.run(async move |world| measure(world, parts).await)?;
        for (phase, name) in PHASES.into_iter().enumerate() {
            let messages = || ranks.iter().map(|phases| phases[phase].0);
            let mean = messages().sum::<u64>() as f64 / size as f64;
            let most = messages().max().unwrap_or(0);
            let kilobytes = (ranks[0][phase].1 - before) as f64 / size as f64 / 1e3;
            rows.push((phase, format!("| {name} | {size} | {mean:.1} | {most} | {kilobytes:.0} kB |")));
        }
    }
    rows.sort_by_key(|&(phase, _)| phase);
    rows.into_iter().for_each(|(_, row)| println!("{row}"));

    let is_flat = operations::measure()?;

    let (each, sent) = Runtime::builder().transport(TransportKind::Sim).ranks(4).run(many_elements)?[0];
    let is_light = each < 1000;
    let verdict = if is_light { "ok  " } else { "MISS" };
    println!("{verdict} each of {ELEMENTS} elements takes {each} bytes, limit 1000; a multicast to all sends {sent}");

    let resident = resident::peak();
    let holds = resident < MEMORY_LIMIT;
    println!("{} the process peaked at {:.0} MB, limit 2 GiB", if holds { "ok  " } else { "MISS" }, resident / 1e6);
    Ok(if holds && is_light && is_flat { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
