//! Keeps a second job from saving into a folder. A job holds the lock from its first `prepare` or `save` to its end.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use crate::rank::RankState;

const NAME: &str = ".lock";

/// A rank keeps the locks of this many most recently used folders. Each lock takes a file descriptor.
const HELD: usize = 64;

/// A job that only reads takes the lock briefly, so a folder counts as locked only after this many tries.
const TRIES: u32 = 20;
/// After a loss, the old rank 0 may take a moment to end.
const TRIES_AFTER_LOSS: u32 = 2000;
const PAUSE: Duration = Duration::from_millis(5);

pub(super) struct FolderLock {
    file: File,
    /// The lock file's device and inode, which change if the folder is removed and created again.
    identity: (u64, u64),
    pub has_draft: Cell<bool>,
}

/// The locks that this rank keeps, least recently used first.
#[derive(Default)]
struct Held(RefCell<VecDeque<Rc<FolderLock>>>);

impl FolderLock {
    /// Locks the folder, and keeps the lock for the job even after the result is dropped.
    pub fn take(rank_state: &RankState, folder: &Path) -> io::Result<Rc<Self>> {
        let job = &rank_state.handle.job;
        let follows_loss = job.settings.is_restarted || job.attempt.number > 0;
        let lock = Self::acquire(rank_state, folder, if follows_loss { TRIES_AFTER_LOSS } else { TRIES })?;
        let held = rank_state.service(Rc::<Held>::default);
        let mut held = held.0.borrow_mut();
        held.retain(|other| other.identity != lock.identity);
        held.push_back(lock.clone());
        if held.len() > HELD {
            held.pop_front();
        }
        Ok(lock)
    }

    /// Locks the folder until the result is dropped, unless the job already keeps the lock. The error is `WouldBlock`
    /// if another job has it.
    pub fn borrow(rank_state: &RankState, folder: &Path) -> io::Result<Rc<Self>> {
        Self::acquire(rank_state, folder, TRIES)
    }

    fn acquire(rank_state: &RankState, folder: &Path, tries: u32) -> io::Result<Rc<Self>> {
        let path = folder.join(NAME);
        let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
        let present = path.metadata().ok().map(identity);
        let held = rank_state.service(Rc::<Held>::default);
        if let Some(own) = held.0.borrow().iter().find(|own| Some(own.identity) == present) {
            return Ok(own.clone());
        }
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        for _ in 0..tries {
            match file.try_lock() {
                Ok(()) => {
                    let identity = identity(file.metadata()?);
                    return Ok(Rc::new(Self { file, identity, has_draft: Cell::new(false) }));
                }
                Err(TryLockError::WouldBlock) => {
                    rank_state.handle.heartbeat.beat();
                    std::thread::sleep(PAUSE);
                }
                Err(TryLockError::Error(cause)) => {
                    let advice = "mount it with locks (`flock` on Lustre), or choose another";
                    return Err(io::Error::other(format!("it cannot be locked against other jobs: {cause}; {advice}")));
                }
            }
        }
        Err(io::Error::new(io::ErrorKind::WouldBlock, "another job is saving there"))
    }

    /// Whether another job has locked the folder. The check changes nothing in the folder.
    pub fn is_another_jobs(rank_state: &RankState, folder: &Path) -> bool {
        folder.join(NAME).exists()
            && Self::borrow(rank_state, folder).is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
    }
}

/// Unlocks explicitly, because a child process that is just being started shares the open file and would keep the lock.
impl Drop for FolderLock {
    fn drop(&mut self) {
        let _closing_ends_it_too = self.file.unlock();
    }
}
