//! Tries and times the links: from each rank to the next, and between each pair of hosts.

use std::time::{Duration, Instant};

use bytesize::ByteSize;
use itertools::Itertools;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Report;

/// MPI sends these two sizes by different protocols, and a container or a firewall may allow only the first.
const SMALL: usize = 8;
pub const LARGE: usize = 8 << 20;

/// The report lists each link if there are at most this many.
const MOST_LISTED: usize = 64;

/// Every pair of hosts is tried if there are at most this many.
const MOST_HOSTS: usize = 256;

const TIMEOUT: Duration = Duration::from_secs(30);

struct Echo;

impl Actor for Echo {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Bulk<u64>")]
struct Probe(Bulk<u64>);

impl Handler<Probe> for Echo {
    type Result = Bulk<u64>;
    fn handle(&mut self, Probe(words): Probe, _: &mut Context<Self>) -> Bulk<u64> {
        words
    }
}

remote!(Echo: Probe);

/// The round-trip times of one link.
#[derive(Serialize, Deserialize)]
struct Link {
    from: usize,
    to: usize,
    small_us: f64,
    large_us: f64,
}

/// Returns the best of three round trips in microseconds, since the first also sets up the link.
async fn round_trip(world: &World, echo: RemoteAddr<Echo>, bytes: usize) -> Result<f64, BoxError> {
    let pattern = |index: usize| ((index + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ world.rank() as u64;
    let sent: Bulk<u64> = (0..bytes / 8).map(pattern).collect();
    let mut best = Duration::MAX;
    let message = format!("a message of {} to rank {}", ByteSize(bytes as u64), echo.rank());
    for _ in 0..3 {
        let start = Instant::now();
        let reply = actix::clock::timeout(TIMEOUT, echo.send(Probe(sent.clone()))).await;
        let back = reply
            .map_err(|_| format!("{message} got no answer in {TIMEOUT:?}; check the network between their hosts"))??;
        best = best.min(start.elapsed());
        if back != sent {
            return Err(format!("{message} came back changed").into());
        }
    }
    Ok(best.as_secs_f64() * 1e6)
}

/// Times one link from this rank, if it has one in this round. Every rank calls this.
async fn time(world: &World, echoes: &Group<Echo>, to: Option<usize>) -> Result<Option<Link>, BoxError> {
    let mut times = [0.0; 2];
    for (time, bytes) in times.iter_mut().zip([SMALL, LARGE]) {
        // The large messages of one link would delay the small ones of the next.
        world.barrier().await?;
        if let Some(to) = to {
            *time = round_trip(world, echoes.on(to), bytes).await?;
        }
    }
    let [small_us, large_us] = times;
    Ok(to.map(|to| Link { from: world.rank(), to, small_us, large_us }))
}

/// Returns the host that `host` tries in each round. Each pair of hosts has one link, and in a round no host is tried
/// twice.
fn partners(host: Option<usize>, hosts: usize) -> impl Iterator<Item = Option<usize>> {
    (1..=hosts / 2)
        .map(move |step| host.filter(|&host| 2 * step < hosts || host < step).map(|host| (host + step) % hosts))
}

/// Every rank calls this, and rank 0 reports.
pub async fn examine(world: &World, report: &mut Report) -> Result<(), BoxError> {
    let echoes = Group::new(world, "echoes", Echo)?;
    let next = time(world, &echoes, Some((world.rank() + 1) % world.size())).await?;
    let names = world.gather(0, world.host().name.clone()).await?;
    let firsts = names.map(|names| Vec::from_iter((0..names.len()).unique_by(|&rank| &names[rank])));
    let firsts = world.broadcast(0, firsts).await?;
    let tried = if firsts.len() <= MOST_HOSTS { firsts.len() } else { 0 };
    let mut across = Vec::new();
    for partner in partners(firsts.binary_search(&world.rank()).ok(), tried) {
        across.extend(time(world, &echoes, partner.map(|host| firsts[host])).await?);
    }
    let Some(all) = world.gather(0, (next, across)).await? else { return Ok(()) };
    let (ring, across): (Vec<_>, Vec<_>) = all.into_iter().unzip();
    describe(report, "links", "ring", Vec::from_iter(ring.into_iter().flatten()), world.size());
    let pairs = firsts.len() * (firsts.len() - 1) / 2;
    if tried > 1 {
        describe(report, "host_links", "pairs of hosts", Vec::from_iter(across.into_iter().flatten()), pairs);
    }
    Ok(())
}

fn describe(report: &mut Report, key: &str, title: &str, links: Vec<Link>, wanted: usize) {
    let line = format!("{title}: {} of {wanted} links carried a small and a large message both ways", links.len());
    report.add(key, json!(links), line);
    for Link { from, to, small_us, large_us } in links.iter().filter(|_| links.len() <= MOST_LISTED) {
        let rate = ByteSize((2e6 * LARGE as f64 / large_us) as u64);
        report.lines.push(format!("  rank {from} to {to}: {:.1} us one way, {rate} a second", small_us / 2.0));
    }
    for bytes in [SMALL, LARGE] {
        let time = |link: &Link| if bytes == SMALL { link.small_us } else { link.large_us };
        if let Some(slowest @ Link { from, to, .. }) = links.iter().max_by(|a, b| time(a).total_cmp(&time(b))) {
            let size = ByteSize(bytes as u64);
            report.lines.push(format!("  slowest round trip of {size}: {:.1} us, rank {from} to {to}", time(slowest)));
        }
    }
}
