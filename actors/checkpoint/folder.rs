//! The folder of checkpoints. One is written under a hidden name, and gets its own by a rename.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::manifest::{self, Manifest};

const PREFIX: &str = "checkpoint-";
/// What is being written or removed.
const HIDDEN: &str = ".unfinished-";
const KEPT: usize = 2;

fn names(folder: &Path) -> io::Result<Vec<String>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

/// The numbers and names of the checkpoints, from the oldest.
fn list(folder: &Path) -> io::Result<Vec<(u64, String)>> {
    let numbered = |name: String| Some((name.strip_prefix(PREFIX)?.parse::<u32>().ok()?.into(), name));
    let mut all = Vec::from_iter(names(folder)?.into_iter().filter_map(numbered));
    all.sort_unstable();
    Ok(all)
}

pub(super) fn latest(folder: &Path) -> io::Result<Option<String>> {
    match list(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        all => Ok(all?.pop().map(|(_, name)| name)),
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Frees the room of old checkpoints, and of what jobs that were killed have left.
fn sweep(folder: &Path) -> io::Result<()> {
    for name in names(folder)?.iter().filter(|name| name.starts_with(HIDDEN)) {
        let _the_next_save_tries_again = fs::remove_dir_all(folder.join(name));
    }
    Ok(())
}

/// Removed if it is dropped.
pub(super) struct Draft {
    draft: TempDir,
    folder: PathBuf,
    _lock: File,
}

impl Draft {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        let missing = Vec::from_iter(folder.ancestors().take_while(|above| !above.exists()));
        fs::create_dir_all(&folder)?;
        missing.into_iter().filter_map(Path::parent).try_for_each(sync)?;
        let lock = File::create(folder.join(".lock"))?;
        // A file system that has no locks gives another error, and is used without.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(io::Error::other("another job is saving there"));
        }
        sweep(&folder)?;
        let mut builder = tempfile::Builder::new();
        let draft =
            builder.prefix(HIDDEN).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o777)).tempdir_in(&folder);
        Ok(Self { draft: draft.map_err(|cause| cause.kind())?, folder, _lock: lock })
    }

    pub fn name(&self) -> String {
        self.draft.path().file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// All files are synced.
    pub fn publish(mut self, manifest: &Manifest) -> io::Result<()> {
        let text = manifest.text();
        for (name, text) in [(manifest::CHECKSUM_NAME, manifest::checksum(text.as_bytes())), (manifest::NAME, text)] {
            let mut file = File::create(self.draft.path().join(name))?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all())?;
        }
        let older = list(&self.folder)?;
        let number = older.last().map_or(1, |&(last, _)| last + 1);
        sync(self.draft.path())?;
        fs::rename(self.draft.path(), self.folder.join(format!("{PREFIX}{number:06}")))?;
        self.draft.disable_cleanup(true);
        sync(&self.folder)?;
        // Half a checkpoint must not keep its name.
        for (_, name) in older.iter().rev().skip(KEPT - 1) {
            let _the_next_save_tries_again =
                fs::rename(self.folder.join(name), self.folder.join(format!("{HIDDEN}{name}")));
        }
        sweep(&self.folder)
    }
}
