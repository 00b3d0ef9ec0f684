//! The folder of checkpoints. A checkpoint is written under a hidden name, and then published by a rename.
//!
//! The folder may hold other programs' files. A checkpoint is removed only if its manifest lists everything in it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use tempfile::TempDir;

use super::folder_lock::FolderLock;
use crate::actors::checkpoint::manifest::{self, Manifest};
use crate::base::sync_folder;
use crate::rank::RankState;

const PREFIX: &str = "checkpoint-";
/// The prefix of a checkpoint that is being written or removed.
const HIDDEN: &str = ".ranktor-unfinished-";
const DAMAGED: &str = "damaged-";
const KEPT: usize = 2;

fn names(folder: &Path) -> io::Result<Vec<String>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

fn name_of(number: u64) -> String {
    format!("{PREFIX}{number:06}")
}

/// Lists the entries that are named like checkpoints, from the highest number down.
fn numbered(folder: &Path) -> io::Result<Vec<(u64, String)>> {
    let numbered = |name: String| Some((name.strip_prefix(PREFIX)?.parse::<u32>().ok()?.into(), name));
    Ok(names(folder)?.into_iter().filter_map(numbered).sorted().rev().collect())
}

/// Lists the names of the checkpoints, newest first. A similarly named folder is taken to be another program's if it
/// has no checksum file and its number is formatted differently.
pub(super) fn list(folder: &Path) -> io::Result<Vec<String>> {
    let is_checkpoint = |(number, name): &(u64, String)| {
        *name == name_of(*number) || folder.join(name).join(manifest::CHECKSUM_NAME).exists()
    };
    match numbered(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        all => Ok(all?.into_iter().filter(is_checkpoint).map(|(_, name)| name).collect()),
    }
}

/// Renames a damaged checkpoint so that no save removes it, and returns its new path. A folder with neither a manifest
/// nor its checksum may be another program's, and keeps its name: no save removes that either.
pub(super) fn set_aside(rank_state: &RankState, folder: &Path, name: &str) -> io::Result<PathBuf> {
    let old = folder.join(name);
    let _lock = FolderLock::borrow(rank_state, folder)?;
    if ![manifest::NAME, manifest::CHECKSUM_NAME].iter().any(|file| old.join(file).exists()) {
        return Ok(old);
    }
    let suffix = |attempt| if attempt == 1 { String::new() } else { format!("-{attempt}") };
    let mut paths = (1..).map(|attempt| folder.join(format!("{DAMAGED}{name}{}", suffix(attempt))));
    let new = paths.find(|path| !path.exists()).expect("the numbers do not end");
    fs::rename(&old, &new)?;
    sync_folder(folder).map(|()| new)
}

/// Returns the files that ranktor has written in a checkpoint, or `None` if its manifest is damaged.
fn own_files(checkpoint: &Path) -> Option<BTreeSet<String>> {
    let manifest = Manifest::parse(checkpoint, &Manifest::read(checkpoint).ok()?).ok()?;
    let files = manifest.entries.into_iter().flat_map(|entry| entry.contents.files).map(|file| file.name);
    Some(files.chain([manifest::NAME, manifest::CHECKSUM_NAME].map(String::from)).collect())
}

/// Removes the hidden folders: old checkpoints, and the drafts that killed jobs have left.
fn sweep(folder: &Path) -> io::Result<()> {
    for name in names(folder)?.iter().filter(|name| name.starts_with(HIDDEN)) {
        let _the_next_save_tries_again = fs::remove_dir_all(folder.join(name));
    }
    Ok(())
}

/// A checkpoint that is being written. Dropping it unpublished removes its folder.
pub(super) struct DraftFolder {
    draft: TempDir,
    folder: PathBuf,
    lock: Rc<FolderLock>,
}

impl DraftFolder {
    pub fn create(rank_state: &RankState, folder: &Path) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        let missing = Vec::from_iter(folder.ancestors().take_while(|above| !above.exists()));
        fs::create_dir_all(&folder)?;
        missing.into_iter().filter_map(Path::parent).try_for_each(sync_folder)?;
        let lock = FolderLock::take(rank_state, &folder)?;
        if lock.has_draft.get() {
            return Err(io::Error::other("this job is saving there already; await that first"));
        }
        sweep(&folder)?;
        let mut builder = tempfile::Builder::new();
        let draft =
            builder.prefix(HIDDEN).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o777)).tempdir_in(&folder);
        let draft = draft.map_err(|cause| cause.kind())?;
        lock.has_draft.set(true);
        Ok(Self { draft, folder, lock })
    }

    pub fn name(&self) -> String {
        self.draft.path().file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Writes the manifest, renames the draft, and removes old checkpoints. All data files must already be synced.
    pub fn publish(mut self, manifest: &Manifest) -> io::Result<()> {
        let text = manifest.text();
        for (name, text) in [(manifest::CHECKSUM_NAME, manifest::checksum(text.as_bytes())), (manifest::NAME, text)] {
            let mut file = File::create(self.draft.path().join(name))?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all())?;
        }
        let older = numbered(&self.folder)?;
        let number = older.first().map_or(1, |&(newest, _)| newest + 1);
        if number > u32::MAX.into() {
            return Err(io::Error::other(format!("no number is left after {}; move that away", older[0].1)));
        }
        sync_folder(self.draft.path())?;
        fs::rename(self.draft.path(), self.folder.join(name_of(number)))?;
        self.draft.disable_cleanup(true);
        sync_folder(&self.folder)?;
        let whole = older.iter().filter_map(|(_, name)| Some((name, own_files(&self.folder.join(name))?)));
        for (name, own) in whole.skip(KEPT - 1) {
            let checkpoint = self.folder.join(name);
            // The rename comes first, so that a half-removed checkpoint never has a checkpoint's name.
            if names(&checkpoint).is_ok_and(|files| files.iter().all(|file| own.contains(file))) {
                let _the_next_save_tries_again = fs::rename(checkpoint, self.folder.join(format!("{HIDDEN}{name}")));
            }
        }
        sweep(&self.folder)
    }
}

impl Drop for DraftFolder {
    fn drop(&mut self) {
        self.lock.has_draft.set(false);
    }
}
