//! A single file that all ranks write, and that appears whole or not at all.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use super::failure::cannot;
use super::parallel_file::ParallelFile;
use crate::base::{AtomicFile, Result, Site};
use crate::rank::World;

/// Writes a file collectively. Rank 0 creates a temporary file, every rank writes its `part` there, and rank 0 then
/// commits the file. All ranks get the same error, also if they name different files.
pub(crate) async fn write_together<P>(
    world: &World,
    (action, site): (String, Site),
    path: &Path,
    part: Result<P>,
    write: impl AsyncFnOnce(&mut ParallelFile, P) -> Result<()>,
) -> Result<()> {
    let action = format!("{action} to {path:?}");
    let agree = |own: Result<()>| world.agree(action.clone(), site, own);
    let failed = |cause| cannot("write", path, cause);
    let draft = (world.rank() == 0).then(|| AtomicFile::create(path)).transpose().map_err(failed);
    let name = draft.as_ref().map(|draft| draft.as_ref().map(|draft| OsString::from(draft.draft_path())));
    let name =
        world.agree(action.clone(), site, part.as_ref().and(name).map_err(Clone::clone)).await?.unwrap_or_default();
    let target = path.to_owned();
    let rank = world.rank();
    let file = ParallelFile::open(name.as_ref(), false, move |cause| match cause.kind() {
        io::ErrorKind::NotFound => {
            cannot("write", &target, format!("{cause} on rank {rank}; all ranks must share the folder"))
        }
        _ => cannot("write", &target, cause),
    });
    agree(file.as_ref().map(drop).map_err(Clone::clone)).await?;
    // The file stays open: closing any of a process's descriptors for the draft ends the lock that marks it as in use.
    let mut file = file?;
    agree(write(&mut file, part?).await.and_then(|()| file.sync())).await?;
    agree(draft?.map_or(Ok(()), AtomicFile::commit).map_err(failed)).await
}
