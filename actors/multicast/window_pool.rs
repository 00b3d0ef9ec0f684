//! The credit that all streams of a rank share.

use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use crate::rank::RankState;

/// The sums over a rank's streams.
pub(crate) struct WindowPool<S> {
    pub unconfirmed: u64,
    pub unasked: u64,
    /// The bytes in their queues that nobody waits for.
    pub unwatched: u64,
    /// Those whose callers began to wait.
    pub awaited: u64,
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

    /// A waiting stream from the middle of the queue, which stands for them all.
    pub fn sample(&self) -> Option<Rc<S>> {
        self.waiting.get(self.waiting.len() / 2).and_then(Weak::upgrade)
    }
}
