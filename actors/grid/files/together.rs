//! One file that all ranks write, and that appears whole or not at all.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::cannot;
use crate::base::{AtomicFile, Result, Site, open_shared};
use crate::rank::World;

/// A collective. Rank 0 starts a draft with the header, and every rank writes its `part` there. All get the same error,
/// also if they name different files.
pub(crate) async fn write_together<P>(
    world: &World,
    (action, site): (String, Site),
    (path, header): (&Path, &[u8]),
    part: Result<P>,
    write: impl AsyncFnOnce(&File, P) -> io::Result<()>,
) -> Result<()> {
    let action = format!("{action} to {path:?}");
    let failed = |cause| cannot("write", path, cause);
    let create = || AtomicFile::create(path).and_then(|mut draft| draft.write_all(header).map(|()| draft));
    let draft = (world.rank() == 0).then(create).transpose().map_err(failed);
    let name = draft.as_ref().map(|draft| draft.as_ref().map(|draft| OsString::from(draft.draft_path())));
    let name =
        world.agree(action.clone(), site, part.as_ref().and(name).map_err(Clone::clone)).await?.unwrap_or_default();

    let part = part?;
    let written = async {
        let file = open_shared(name.as_ref(), false).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                io::Error::other(format!("{cause} on rank {}; all ranks must share the folder", world.rank()))
            }
            _ => cause,
        })?;
        write(&file, part).await.and_then(|()| file.sync_data()).map(|()| file)
    };
    // Closing any of a process's descriptors for the draft ends the lock that marks it as in use.
    let file = written.await.map_err(failed);
    world.agree(action.clone(), site, file.as_ref().map(drop).map_err(Clone::clone)).await?;

    let committed = draft?.map_or(Ok(()), AtomicFile::commit).map_err(failed);
    world.agree(action, site, committed).await
}
