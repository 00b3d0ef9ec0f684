//! The guard that keeps a job from being quiet.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::handle::RankHandle;
use crate::observe::Note;

/// A guard that keeps the job from being [quiet](crate::World::quiet), and so from ending. A hold can be sent to any
/// thread.
#[must_use = "a hold ends when it is dropped"]
pub struct Hold {
    handle: Arc<RankHandle>,
    note: Option<usize>,
}

impl Hold {
    /// Creates a hold that stall reports do not list, for work that they report in another way.
    pub(crate) fn new(handle: &Arc<RankHandle>) -> Self {
        handle.hold();
        Self { handle: handle.clone(), note: None }
    }

    pub(crate) fn noted(handle: &Arc<RankHandle>, note: Note) -> Self {
        handle.hold();
        Self { handle: handle.clone(), note: Some(handle.notes.add(note)) }
    }

    #[track_caller]
    pub(crate) fn by_user(handle: &Arc<RankHandle>) -> Self {
        Self::noted(handle, Note::Guard(Location::caller()))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(note) = self.note {
            self.handle.notes.remove(note);
        }
        self.handle.release();
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hold on rank {}", self.handle.rank)
    }
}
