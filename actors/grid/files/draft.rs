//! Files that appear whole or not at all.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::cannot;
use crate::World;
use crate::error::Result;
use crate::observe::Site;

/// A file beside the target, which takes its place when it is whole, and is removed otherwise.
pub(super) struct Draft {
    pub file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    pub fn create(path: &Path, header: &[u8]) -> io::Result<Self> {
        // A link stays a link, and the file behind it keeps its permissions.
        let (target, mode) = match path.metadata() {
            Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
            Ok(old) => (path.canonicalize()?, File::options().write(true).open(path).map(|_| old.permissions())?),
            Err(_) => (std::path::absolute(path)?, Permissions::from_mode(0o666)),
        };
        let folder = target.parent().unwrap_or(&target);
        folder.metadata()?;
        let created = tempfile::Builder::new().prefix(".ranktor-").permissions(mode).tempfile_in(folder);
        // Its own message would name the draft, which the user has never heard of.
        let mut file = created.map_err(|cause| io::Error::from(cause.kind()))?;
        file.write_all(header)?;
        Ok(Self { file, target })
    }

    pub fn publish(self) -> io::Result<()> {
        self.file.persist(self.target).map(drop).map_err(|cause| cause.error)
    }
}

/// A collective. Rank 0 starts a draft with the header, and every rank writes its `part` there. All get the same error.
pub(super) async fn write_together<P>(
    world: &World,
    (deed, site): (String, Site),
    (path, header): (&Path, &[u8]),
    part: Result<P>,
    write: impl AsyncFnOnce(&File, P) -> io::Result<()>,
) -> Result<()> {
    let failed = |cause| cannot("write", path, cause);
    let draft = (world.rank() == 0).then(|| Draft::create(path, header).map_err(failed)).transpose();
    let name = draft.as_ref().map(|draft| draft.as_ref().map(|draft| OsString::from(draft.file.path())));
    let name =
        world.agree(deed.clone(), site, part.as_ref().and(name).map_err(Clone::clone)).await?.unwrap_or_default();

    let part = part?;
    let written = async {
        let file = File::options().write(true).open(name).map_err(|cause| {
            io::Error::other(format!("{cause} on rank {}; all ranks must share the folder", world.rank()))
        })?;
        write(&file, part).await.and_then(|()| file.sync_data())
    };
    world.agree(deed.clone(), site, written.await.map_err(failed)).await?;

    let published = draft?.map(|draft| draft.publish().map_err(failed));
    world.agree(deed, site, published.transpose().map(drop)).await
}
