//! Files that appear whole or not at all, and the system calls that make that hold on network file systems too.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use tempfile::NamedTempFile;

use super::sync::lock;

const DRAFT: &str = ".ranktor-draft-";

/// A file that replaces its target only when it is [committed](Self::commit).
///
/// Until then the data goes to a hidden draft in the same folder, so a failure, a full disk or a kill leaves an older
/// file untouched. Dropping an `AtomicFile` removes its draft. The draft of a killed process is removed by the next
/// process that writes to that folder.
///
/// ```
/// use std::io::Write;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("energy.csv");
/// let mut file = ranktor::AtomicFile::create(&path)?;
/// writeln!(file, "time,energy")?;
/// assert!(!path.exists());
/// file.commit()?;
/// assert_eq!(std::fs::read_to_string(&path)?, "time,energy\n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct AtomicFile {
    draft: NamedTempFile,
    target: PathBuf,
}

impl AtomicFile {
    /// Creates the draft, and fails if `path` could not be written. A symbolic link stays a link, and an older file's
    /// mode and group are kept.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let (target, old) = match path.metadata() {
            Ok(old) if old.is_file() => {
                (path.canonicalize()?, File::options().write(true).open(path).map(|_| Some(old))?)
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            Err(_) if let Ok(next) = path.read_link() => return Self::create(path.with_file_name(next)),
            Err(_) if !path.as_os_str().as_encoded_bytes().ends_with(b"/") => (std::path::absolute(path)?, None),
            _ => return Err(io::Error::other("it is not a regular file")),
        };
        let folder = target.parent().unwrap_or(&target).canonicalize()?;
        remove_stale_drafts(&folder);
        let draft = create_draft(&folder, if old.is_some() { 0o600 } else { 0o666 })?;
        if let Some(old) = old {
            let _only_root_may_give_it_away = std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), None);
            let _only_members_may = std::os::unix::fs::fchown(draft.as_file(), None, Some(old.gid()));
            let _some_file_systems_have_no_modes = draft.as_file().set_permissions(old.permissions());
        }
        Ok(Self { draft, target })
    }

    /// Syncs the draft to disk, and renames it to the target.
    pub fn commit(self) -> io::Result<()> {
        self.draft.as_file().sync_data()?;
        self.draft.persist(&self.target).map_err(|cause| cause.error)?;
        self.target.parent().map_or(Ok(()), sync_folder)
    }

    /// Returns the draft's path, so that other ranks can write their parts of the file.
    pub(crate) fn draft_path(&self) -> &Path {
        self.draft.path()
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The draft's own `write` would put its name, which the user has never heard of, into an error.
        self.draft.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Creates a draft and locks it, which tells other processes that the draft is in use.
fn create_draft(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    loop {
        let created =
            tempfile::Builder::new().prefix(DRAFT).permissions(Permissions::from_mode(mode)).tempfile_in(folder);
        let draft = created.map_err(|cause| io::Error::from(cause.kind()))?;
        // Another process may have judged the draft stale just before it was locked. That cannot happen on a file
        // system without locks.
        let is_taken =
            matches!(lock_first_byte(draft.as_file(), libc::F_RDLCK as _), Err(Errno::EAGAIN | Errno::EACCES));
        if !is_taken && draft.path().exists() {
            return Ok(draft);
        }
    }
}

/// Removes the drafts that no process has locked. A process does this once for each folder, before it has a draft
/// there, because POSIX locks do not protect a file from the process that holds them.
fn remove_stale_drafts(folder: &Path) {
    static CLEANED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let mut cleaned = lock(&CLEANED);
    if !cleaned.insert(folder.into()) {
        return;
    }
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_draft = entry.file_name().as_encoded_bytes().starts_with(DRAFT.as_bytes());
        if is_draft
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(draft) = File::options().write(true).open(entry.path())
            && lock_first_byte(&draft, libc::F_WRLCK as _).is_ok()
        {
            let _the_next_process_tries_again = fs::remove_file(entry.path());
        }
    }
}

fn lock_first_byte(file: &File, l_type: libc::c_short) -> Result<(), Errno> {
    let first_byte = libc::flock { l_type, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 1, l_pid: 0 };
    fcntl(file, FcntlArg::F_SETLK(&first_byte)).map(drop)
}

/// Opens a file of which several ranks write different parts.
///
/// An NFS client widens writes to whole pages, over other hosts' bytes, unless a part of the file is locked. A file
/// system that does not implement locks at all is not NFS.
pub(crate) fn open_shared(path: &Path, creates: bool) -> io::Result<File> {
    let file = File::options().read(true).write(true).create(creates).truncate(false).open(path)?;
    match lock_first_byte(&file, libc::F_RDLCK as _) {
        Ok(()) | Err(Errno::ENOSYS | Errno::EOPNOTSUPP) => Ok(file),
        Err(cause) => {
            Err(io::Error::other(format!("it cannot be locked, so ranks could overwrite each other's parts: {cause}")))
        }
    }
}

/// Makes a folder's entries durable. Some file systems do not support this, and an unreadable folder cannot be synced.
/// Neither case is an error.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(cause) if matches!(cause.kind(), InvalidInput | Unsupported | PermissionDenied) => Ok(()),
        synced => synced,
    }
}
