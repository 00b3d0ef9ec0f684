//! `ranktor doctor`: where the ranks are, what devices they have, and whether they reach each other.

mod container;
pub mod folder;
mod links;

use std::collections::BTreeMap;

use bytesize::ByteSize;
use itertools::Itertools;
use ranktor::prelude::*;
use ranktor::{DeviceKind, Host, TransportKind};
use serde_json::json;

use crate::Report;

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
    for width in [1, links::LARGE / 8 / 8] {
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
            "all {} ranks are on {place}, and {expected} hosts were expected; give `ranktor run` more `--hosts`, mpirun \
             `--hostfile FILE` with `--map-by node`, or srun `--nodes {expected}`",
            world.size()
        )
        .into());
    }

    let mut links = Report::default();
    links::examine(world, &mut links).await?;
    let own = (world.host().clone(), world.simd().to_string());
    let devices = world.gather(0, try_device(world).await?).await?.unwrap_or_default();
    let Some(ranks) = world.gather(0, own).await? else { return Ok(()) };

    let mut hosts = BTreeMap::<&str, (&Host, &str, Vec<usize>)>::new();
    for (rank, (host, simd)) in ranks.iter().enumerate() {
        hosts.entry(&host.name).or_insert((host, simd, Vec::new())).2.push(rank);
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

    report.figures.insert("hosts".into(), json!(listed));
    report.figures.extend(links.figures);
    report.lines.extend(links.lines);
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
