//! `ranktor doctor`: where the ranks are, what devices they have, and whether they reach each other.

mod container;
pub mod folder;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use itertools::Itertools;
use ranktor::prelude::*;
use ranktor::{DeviceKind, Host, TransportKind};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Report;

/// MPI sends these two sizes by different protocols, and a container or a firewall may allow only the first.
const SMALL: usize = 8;
const LARGE: usize = 8 << 20;

/// The report lists each link of a job with at most this many ranks.
const MOST_LISTED: usize = 64;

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

struct Double(Buffer<u32>);

impl Kernel<1> for Double {
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.0, 2 * c.get(&self.0, [0]));
    }
}

/// Exchanges a narrow and a wide halo round a ring of all ranks, and checks every cell.
async fn try_halo(world: &World, is_direct: bool) -> Result<(), BoxError> {
    if is_direct && world.transport() == TransportKind::Mpi && world.rank() == 0 {
        eprintln!("trying halos from GPU to GPU; if the job crashes now, this MPI cannot, so unset RANKTOR_GPU_DIRECT");
    }
    for width in [1, LARGE / 8 / 8] {
        let cells = 2 * width * world.size();
        let grid = Grid::builder(&format!("halo of {width}"), [cells]).periodic([true]).build(world)?;
        let field = grid.field::<u64>("numbers").halo(width).build()?;
        field.fill(|[cell]| cell as u64).await?;
        field.exchange().await?;
        let expected = (grid.block()[0].start + cells - width..).map(|cell| (cell % cells) as u64);
        if !field.read().await?.iter().zip(expected).all(|(&cell, expected)| cell == expected) {
            return Err(format!("a halo of {width} cells arrived changed on the GPU").into());
        }
    }
    Ok(())
}

/// Runs a kernel on this rank's device, and returns a description of the device.
async fn try_device(world: &World) -> Result<String, BoxError> {
    let device = Device::local(world);
    let info = device.info().await?;
    let numbers = device.alloc(2);
    numbers.write(0, vec![1, 2]);
    device.launch(Double(numbers.clone())).enqueue();
    if *numbers.read(..).await? != [2, 4] {
        return Err(format!("a kernel gave a wrong result on {}", info.description).into());
    }
    if world.all_reduce(info.kind == DeviceKind::Cuda, |one, other| one && other).await? {
        try_halo(world, info.is_direct).await?;
    }
    let halos = match (info.is_direct, world.transport()) {
        (true, _) => "go from GPU to GPU",
        (false, TransportKind::Mpi) => {
            "pass through the host, unless RANKTOR_GPU_DIRECT=on and this MPI reports CUDA support"
        }
        (false, _) => "pass through the host",
    };
    Ok(match info.kind {
        DeviceKind::Host => format!("the host, since {}", info.description),
        _ => format!("{}; a rank may hold {}; halos {halos}", info.description, ByteSize(info.memory)),
    })
}

pub async fn examine(world: &World, expected_hosts: Option<usize>, report: &mut Report) -> Result<(), BoxError> {
    // The findings are printed at once, since they may explain why the ring fails.
    let (findings, hosts) = container::findings(world).await?;
    findings.iter().filter(|_| world.rank() == 0).for_each(|finding| eprintln!("warning: {finding}"));
    report.figures.insert("findings".into(), json!(findings));
    if let Some(expected) = expected_hosts.filter(|&expected| expected > hosts && world.rank() == 0) {
        let place = if hosts == 1 { format!("one host, {}", world.host().name) } else { format!("{hosts} hosts") };
        return Err(format!(
            "all {} ranks are on {place}, and {expected} hosts were expected; give mpirun `--hostfile FILE` or `--host \
             A,B` with `--map-by node`, or give srun `--nodes {expected}`",
            world.size()
        )
        .into());
    }

    let echoes = Group::new(world, "echoes", Echo)?;
    let from = world.rank();
    let to = (world.rank() + 1) % world.size();
    let small_us = round_trip(world, echoes.on(to), SMALL).await?;
    // The large messages of one link would delay the small ones of the next.
    world.barrier().await?;
    let large_us = round_trip(world, echoes.on(to), LARGE).await?;
    let own = (world.host().clone(), world.simd().to_string(), Link { from, to, small_us, large_us });
    let devices = world.gather(0, try_device(world).await?).await?.unwrap_or_default();
    let Some(ranks) = world.gather(0, own).await? else { return Ok(()) };

    let mut hosts = BTreeMap::<&str, (&Host, &str, Vec<usize>)>::new();
    for (host, simd, link) in &ranks {
        hosts.entry(&host.name).or_insert((host, simd, Vec::new())).2.push(link.from);
    }
    let mut listed = Vec::new();
    for (name, (host, simd, members)) in hosts {
        let cores = host.cores;
        let memory = ByteSize(host.memory);
        report.lines.push(format!("host {name}: ranks {}; cores: {cores}, {simd}; memory: {memory}", spans(&members)));
        if host.ranks > cores {
            report.lines.push(format!(
                "  its {} ranks outnumber its cores, so they sleep when idle and answer slowly",
                host.ranks
            ));
        }
        let mut alike = BTreeMap::<&str, Vec<usize>>::new();
        members.iter().for_each(|&rank| alike.entry(&devices[rank]).or_default().push(rank));
        report
            .lines
            .extend(alike.iter().map(|(device, ranks)| format!("  device of ranks {}: {device}", spans(ranks))));
        listed.push(json!({ "devices": alike, "name": name, "ranks": members, "cores": cores, "simd": simd, "memory": host.memory }));
    }

    let links: Vec<&Link> = ranks.iter().map(|(_, _, link)| link).collect();
    let line = format!("ring: {} of {} links carried a small and a large message both ways", links.len(), world.size());
    report.figures.insert("hosts".into(), json!(listed));
    report.add("links", json!(links), line);
    for Link { from, to, small_us, large_us } in links.iter().filter(|_| links.len() <= MOST_LISTED) {
        let rate = ByteSize((2e6 * LARGE as f64 / large_us) as u64);
        report.lines.push(format!("  rank {from} to {to}: {:.1} us one way, {rate} a second", small_us / 2.0));
    }
    for bytes in [SMALL, LARGE] {
        let time = |link: &Link| if bytes == SMALL { link.small_us } else { link.large_us };
        let slowest =
            links.iter().max_by(|one, other| time(one).total_cmp(&time(other))).ok_or("a job with no ranks")?;
        let size = ByteSize(bytes as u64);
        let Link { from, to, .. } = slowest;
        report.lines.push(format!("  slowest round trip of {size}: {:.1} us, rank {from} to {to}", time(slowest)));
    }
    let recovery = match world.is_fault_tolerant() {
        true => "a job that asks to survive goes on in place after a lost process",
        false => "a lost process ends the job, which `ranktor run` starts again; to go on in place it needs Open MPI 5",
    };
    report.add("survives_in_place", world.is_fault_tolerant(), format!("recovery: {recovery}"));
    Ok(())
}

/// Formats sorted ranks as ranges, such as `0-3, 8`.
fn spans(ranks: &[usize]) -> String {
    let span = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    ranks.chunk_by(|low, high| low + 1 == *high).map(span).join(", ")
}
