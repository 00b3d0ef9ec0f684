//! Saving a field.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::panic::Location;
use std::path::{Path, PathBuf};

use ndarray::s;
use tempfile::NamedTempFile;

use super::cannot;
use super::header::header_for;
use super::rows::{BUFFER, runs};
use crate::actors::device::{Number, View};
use crate::actors::grid::Field;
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

impl<T: Number, const D: usize> Field<T, D> {
    /// Writes the cells to an `.npy` file. Every rank calls it, and writes only its own block, so all must see the
    /// same folder.
    ///
    /// The file appears whole or not at all: after a failure, an older one is untouched. All ranks get the same error.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        async move { self.save_from(site, path.as_ref()).await }
    }

    async fn save_from(&self, site: Site, path: &Path) -> Result<()> {
        let world = &self.core.world;
        let failed = |cause| cannot("write", path, cause);
        let deed = || format!("saves {}", self.core.label());
        let header = header_for::<T>(&self.grid().size()).map_err(failed)?;

        let cells = self.cells_to_read().await;
        let draft = (world.rank() == 0).then(|| Draft::create(path, &header).map_err(failed)).transpose();
        let name = draft.as_ref().map(|draft| draft.as_ref().map(|draft| OsString::from(draft.file.path())));
        let name = world.agree(deed(), site, cells.as_ref().and(name).map_err(Clone::clone)).await?.unwrap_or_default();

        let written = self.write_block(cells?, name.as_ref(), header.len() as u64).await;
        world.agree(deed(), site, written.map_err(failed)).await?;

        let published = draft?.map(|draft| draft.publish().map_err(failed));
        world.agree(deed(), site, published.transpose().map(drop)).await
    }

    async fn write_block(&self, block: View<T, 3>, draft: &Path, data_start: u64) -> io::Result<()> {
        let grid = &self.core.grid;
        let file = File::options().write(true).open(draft).map_err(|cause| {
            io::Error::other(format!("{cause} on rank {}; all ranks must share the folder", grid.world.rank()))
        })?;
        let (mut writer, mut at) = (BufWriter::with_capacity(BUFFER, file), 0);
        for run in runs(grid.decomposition.size(), grid.block.clone()) {
            let start = data_start + run.position * size_of::<T>() as u64;
            if start != at {
                writer.seek(SeekFrom::Start(start))?;
            }
            let cells = block.slice(s![run.plane, run.row, run.cells]);
            let bytes: &[u8] = bytemuck::cast_slice(cells.as_slice().expect("the cells of a row are consecutive"));
            writer.write_all(bytes)?;
            at = start + bytes.len() as u64;
            if run.breathe {
                grid.world.node().breathe().await;
            }
        }
        writer.into_inner()?.sync_data()
    }
}
