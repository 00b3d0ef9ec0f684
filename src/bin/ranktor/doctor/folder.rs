//! Tries a folder for checkpoints from all ranks, by saving and restoring one in a subfolder of its own.

use std::path::Path;
use std::time::Instant;

use bytesize::ByteSize;
use ranktor::prelude::*;
use ranktor::{Checkpoints, State};
use serde_json::json;

use crate::Report;

/// Each rank saves this many numbers, which are 8 MiB.
const NUMBERS: usize = 1 << 20;

/// The call is collective. It leaves the checkpoints in the folder alone, so a job may be saving there meanwhile.
pub async fn examine(world: &World, folder: &Path, report: &mut Report) -> Result<(), BoxError> {
    let name = folder.display();
    let create = || {
        std::fs::create_dir_all(folder).and_then(|()| tempfile::Builder::new().prefix(".doctor-").tempdir_in(folder))
    };
    let own =
        (world.rank() == 0).then(create).transpose().map_err(|cause| format!("cannot write in {name}: {cause}"))?;
    let trial =
        folder.join(world.broadcast(0, own.as_ref().and_then(|own| Some(own.path().file_name()?.to_owned()))).await?);

    let grid = Grid::builder("trial", [NUMBERS * world.size()]).build(world)?;
    let field = grid.field::<u64>("numbers").halo(0).build()?;
    field.fill(|[cell]| cell as u64).await?;
    let checkpoints = Checkpoints::new(world, trial);
    checkpoints.prepare().await?;
    let start = Instant::now();
    checkpoints.save(State::new().field(&field)).await?;
    let rate = (8 * NUMBERS * world.size()) as f64 / start.elapsed().as_secs_f64();
    field.clear().await?;
    let is_found = checkpoints.restore(State::new().field(&field)).await?;
    if !is_found || !field.owned().await?.iter().zip(field.block()[0].clone()).all(|(&got, cell)| got == cell as u64) {
        return Err(format!("a checkpoint in {name} came back changed").into());
    }

    let stats = nix::sys::statvfs::statvfs(folder)?;
    let free = world.all_reduce(stats.blocks_available() as u64 * stats.fragment_size() as u64, u64::min).await?;
    let host = world.host();
    let memory = world.all_reduce(host.memory / host.ranks as u64, |one, other| one + other).await?;
    let line = format!(
        "checkpoints: all ranks share {name} and can lock it; it saves {} a second, and has {} free",
        ByteSize(rate as u64),
        ByteSize(free)
    );
    report.add("checkpoints", json!({ "bytes_per_s": rate, "free": free }), line);
    if free / 3 < memory {
        let fitting = ByteSize(free / 3);
        report
            .lines
            .push(format!("  a save needs room for three checkpoints, so the job's state may take {fitting} at most"));
    }
    Ok(())
}
