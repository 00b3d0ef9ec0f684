//! The guard that keeps a job from being quiet.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::Home;
use crate::observe::Note;

/// While this lives the job is not [quiet](crate::World::quiet), and does not end. It can go to any thread.
#[must_use = "a hold ends when it is dropped"]
pub struct Hold {
    home: Arc<Home>,
    note: Option<usize>,
}

impl Hold {
    /// For work that stall reports know of in another way.
    pub(crate) fn new(home: &Arc<Home>) -> Self {
        home.hold();
        Self { home: home.clone(), note: None }
    }

    pub(crate) fn noted(home: &Arc<Home>, note: Note) -> Self {
        home.hold();
        Self { home: home.clone(), note: Some(home.notes.add(note)) }
    }

    #[track_caller]
    pub(crate) fn by_user(home: &Arc<Home>) -> Self {
        Self::noted(home, Note::Guard(Location::caller()))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(note) = self.note {
            self.home.notes.remove(note);
        }
        self.home.release();
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hold on rank {}", self.home.rank)
    }
}
