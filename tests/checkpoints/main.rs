//! Checkpoints, through the public API. `tests/programs` kills programs that save them, and fills their disk.

#[path = "../common/mod.rs"]
mod common;

mod actors;
mod consistency;
mod data;
mod faults;
mod folders;
mod format;
mod mangled;
mod memory;
mod recovery;
mod sameness;
mod simulation;
#[cfg(all(feature = "cli", feature = "mpi"))]
mod ulfm;

use std::path::PathBuf;

use ranktor::{BoxError, World};
use tempfile::TempDir;

/// Returns a folder in memory if the system has one. Nothing is synced there, which saves a seed most of its time.
fn quick_folder() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// Collective. A folder that lives as long as rank 0 keeps the first result.
async fn shared_folder(world: &World) -> Result<(Option<TempDir>, PathBuf), BoxError> {
    let own = (world.rank() == 0).then(quick_folder);
    let path = world.broadcast(0, own.as_ref().map(|folder| folder.path().join("saved"))).await?;
    Ok((own, path))
}
