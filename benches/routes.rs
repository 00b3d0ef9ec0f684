//! Times a reduction on each route, in the simulator's model of a network. Run it through `scripts/bench routes`.

use std::process::ExitCode;
use std::time::Duration;

use ranktor::TransportKind;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

const RANKS: [usize; 4] = [8, 64, 512, 4096];
const SIZES: [usize; 6] = [8, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20];
const ROUTES: [Route; 4] = [Route::Direct, Route::Tree, Route::Ring, Route::Auto];
/// Every simulated rank assembles its own copy of a payload, and this is the most for all together.
const MOST_BYTES: usize = 8 << 30;
/// How much slower than the best route `Auto` may be.
const SLACK: f64 = 1.3;

struct Member;

impl Actor for Member {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Sum<usize>")]
struct Weigh(Bulk<u8>);

impl Handler<Weigh> for Member {
    type Result = Sum<usize>;

    fn handle(&mut self, Weigh(bytes): Weigh, _: &mut Context<Self>) -> Sum<usize> {
        Sum(bytes.len())
    }
}

remote!(Member: Weigh);

/// Rank 0 gives the microseconds of each route's second round, by which its flows have their windows.
async fn measure(world: World, bytes: usize) -> Result<Vec<f64>, BoxError> {
    let all = Section::of(&Group::new(&world, "members", Member)?, 0..world.size());
    let mut times = Vec::new();
    world.barrier().await?;
    for route in ROUTES.into_iter().filter(|_| world.rank() == 0) {
        let section = all.clone().route(route);
        let payload = Bulk::from(vec![1; bytes]);
        section.reduce(Weigh(payload.clone())).await?;
        let start = actix::clock::Instant::now();
        assert_eq!(section.reduce(Weigh(payload)).await?, Sum(bytes * world.size()));
        times.push(start.elapsed().as_secs_f64() * 1e6);
    }
    Ok(times)
}

fn main() -> ranktor::Result<ExitCode> {
    println!("| Ranks | Bytes | Direct | Tree | Ring | `Auto` |\n|---|---|---|---|---|---|");
    let latency = Duration::from_micros(2);
    let mut worst = 1_f64;
    for (ranks, bytes) in RANKS.into_iter().flat_map(|ranks| SIZES.map(|bytes| (ranks, bytes))) {
        if ranks * bytes <= MOST_BYTES {
            let job = Runtime::builder().transport(TransportKind::Sim).ranks(ranks).delay(latency..=latency);
            let times =
                job.send_time(Duration::from_nanos(500)).run(async move |world| measure(world, bytes).await)?.remove(0);
            println!("| {ranks} | {bytes} |{}", String::from_iter(times.iter().map(|time| format!(" {time:.0} |"))));
            worst = worst.max(times[3] / times.iter().copied().fold(f64::MAX, f64::min));
        }
    }
    println!(
        "{} `Auto` takes at most {worst:.2} times the best, limit {SLACK}",
        if worst <= SLACK { "ok  " } else { "MISS" }
    );
    Ok(if worst <= SLACK { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
