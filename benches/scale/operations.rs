//! What collectives, sections, load balancing and checkpoints cost each rank as the job grows.

use std::time::Duration;

use actix::clock::{Instant, sleep};
use ranktor::prelude::*;
use ranktor::{Checkpoints, State, TransportKind};
use serde::{Deserialize, Serialize};

const SIZES: [usize; 3] = [100, 1000, 10_000];
const PHASES: [&str; 8] = [
    "`broadcast` of 8 bytes",
    "The first reduction over a section",
    "A later one",
    "`balance` that moves 3 elements",
    "A checkpoint in memory, with a record from each rank",
    "The same on disk",
    "A restore from memory",
    "A restore from disk",
];
/// Between the two largest jobs, the bytes of a rank other than rank 0 may grow by this factor on average. The smallest
/// job is cheaper still, since opening its section does not use up enough of the window to ask for a confirmation.
const GROWTH_LIMIT: f64 = 1.2;

#[derive(Serialize, Deserialize)]
struct Tile;

impl Actor for Tile {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Sum<usize>")]
struct Visit;

impl Handler<Visit> for Tile {
    type Result = Sum<usize>;

    fn handle(&mut self, Visit: Visit, _: &mut Context<Self>) -> Sum<usize> {
        Sum(1)
    }
}

remote!(Tile: Visit);

/// Returns the bytes that this rank has sent in each phase.
async fn phases(world: World, folder: &std::path::Path) -> Result<Vec<u64>, BoxError> {
    let tiles = Array::movable(&world, "tiles", 4 * world.size(), |_| Tile)?;
    let all = (world.rank() == 0).then(|| Section::of(&tiles, 0..tiles.len()));
    let checkpoints = [Checkpoints::in_memory(&world, "run"), Checkpoints::new(&world, folder)];
    let state = || State::new().array(&tiles, |tile| tile);
    let start = Instant::now();
    let mut sent = Vec::new();
    for phase in 0..PHASES.len() {
        if phase == 3 && world.rank() == 0 {
            (0..400).for_each(|message| tiles.at(message % 4).do_send(Visit));
        }
        // Unlike a barrier, a sleep until the same moment sends nothing.
        actix::clock::sleep_until(start + Duration::from_secs(10 * phase as u64 + 5)).await;
        let before = world.traffic();
        match (phase, &all) {
            (0, _) => assert_eq!(world.broadcast(0, Some(7_u64)).await?, 7),
            (1 | 2, Some(all)) => assert_eq!(all.reduce(Visit).await?, Sum(tiles.len())),
            (1 | 2, None) => {}
            (3, _) => assert_eq!(tiles.balance().await?, 3),
            (4 | 5, _) => checkpoints[phase - 4].save(state()).await?,
            _ => assert!(checkpoints[phase - 6].restore(state()).await?),
        }
        actix::clock::sleep_until(start + Duration::from_secs(10 * phase as u64 + 10)).await;
        sent.push((world.traffic() - before).bytes);
    }
    Ok(sent)
}

/// Returns the simulated time of a broadcast of 1 MiB, on a network of 10 GB/s and 2 us.
fn broadcast_time(ranks: usize) -> ranktor::Result<Duration> {
    let latency = Duration::from_micros(2);
    let job = Runtime::builder().transport(TransportKind::Sim).ranks(ranks);
    let times = job.delay(latency..=latency).send_time(Duration::from_nanos(500)).run(async |world| {
        sleep(Duration::from_secs(1)).await;
        let start = Instant::now();
        let value = world.broadcast(0, (world.rank() == 0).then(|| Bulk::from(vec![1_u8; 1 << 20]))).await?;
        assert_eq!(value.len(), 1 << 20);
        Ok(start.elapsed())
    })?;
    Ok(times.into_iter().max().unwrap_or_default())
}

/// Prints a table, and returns whether the cost of a rank stays flat.
pub fn measure() -> ranktor::Result<bool> {
    let mut jobs = Vec::new();
    for size in SIZES {
        let folder = tempfile::tempdir().expect("a folder for checkpoints");
        let job = Runtime::builder().transport(TransportKind::Sim).ranks(size).memory_limit(1 << 30);
        jobs.push(job.run(async move |world| phases(world, folder.path()).await)?);
    }
    println!(
        "| Bytes sent: by rank 0, and by the others on average | {} |",
        SIZES.map(|size| size.to_string()).join(" | ")
    );
    let mut is_flat = true;
    for (phase, name) in PHASES.into_iter().enumerate() {
        let mean =
            |job: &[Vec<u64>]| job[1..].iter().map(|sent| sent[phase]).sum::<u64>() as f64 / (job.len() - 1) as f64;
        let cells = Vec::from_iter(jobs.iter().map(|job| format!("{}, {:.0}", job[0][phase], mean(job))));
        println!("| {name} | {} |", cells.join(" | "));
        is_flat &= mean(&jobs[2]) <= GROWTH_LIMIT * mean(&jobs[1]);
    }
    println!("{} ten times the ranks add at most a fifth to the bytes of each", if is_flat { "ok  " } else { "MISS" });
    for ranks in [10, 100, 1000] {
        println!("a broadcast of 1 MiB to {ranks} ranks takes {:.0?}", broadcast_time(ranks)?);
    }
    Ok(is_flat)
}
