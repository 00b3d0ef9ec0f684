//! The flow-control window that all streams of a rank share.

use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use crate::rank::RankState;

/// The totals over a rank's streams.
pub(crate) struct WindowPool<S> {
    /// The cost of the multicasts that have left and are not confirmed.
    pub unconfirmed: u64,
    /// The part of `unconfirmed` for which no confirmation has been requested yet.
    pub unasked: u64,
    /// The queued bytes for which no caller waits.
    pub unwatched: u64,
    /// The queued bytes whose callers began to wait, even if they have since given up.
    pub awaited: u64,
    /// The streams that wait for room in the shared window.
    pub waiting: VecDeque<Weak<S>>,
    /// How many streams have been opened.
    pub opened: u64,
    /// Makes every stream ask for the confirmation of what it has sent.
    pub ask_all: fn(&Rc<RankState>),
}

impl<S> WindowPool<S> {
    pub fn new(ask_all: fn(&Rc<RankState>)) -> Self {
        Self { unconfirmed: 0, unasked: 0, unwatched: 0, awaited: 0, waiting: VecDeque::new(), opened: 0, ask_all }
    }

    /// Returns a waiting stream from the middle of the queue, as a sample of them all.
    pub fn sample(&self) -> Option<Rc<S>> {
        self.waiting.get(self.waiting.len() / 2).and_then(Weak::upgrade)
    }
}
