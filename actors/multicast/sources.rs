//! All streams whose source is this rank.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::oneshot;

use super::members::Indices;
use super::recipients::Recipients;
use super::stream::MulticastStream;
use super::window_pool::WindowPool;
use crate::base::fingerprint;
use crate::bridge::ActorId;
use crate::rank::RankState;

/// Streams that no section holds are closed whenever the number of new streams exceeds both this and half of all.
const KEPT: usize = 1024;

/// This rank's streams. Sections with the same members share one, and so its order.
pub(crate) struct Sources {
    streams: RefCell<BTreeMap<(ActorId, u64), Rc<MulticastStream>>>,
    pool: Rc<RefCell<WindowPool<MulticastStream>>>,

    /// How many streams have been created since unused ones were last closed.
    made: Cell<usize>,
}

impl Sources {
    pub fn of(rank_state: &RankState) -> Rc<Self> {
        let pool = || Rc::new(RefCell::new(WindowPool::new(|rank_state| Self::of(rank_state).ask_all(rank_state))));
        rank_state.service(|| Rc::new(Self { streams: RefCell::default(), pool: pool(), made: Cell::new(0) }))
    }

    pub fn stream(&self, rank_state: &Rc<RankState>, whole: Recipients, members: Indices) -> Rc<MulticastStream> {
        let streams = &mut *self.streams.borrow_mut();
        if self.made.get() > KEPT.max(streams.len() / 2) {
            self.made.set(0);
            // All multicasts of a closed stream have arrived, so a new stream for its members cannot overtake them.
            streams.retain(|_, stream| {
                Rc::strong_count(stream) > 1 || stream.has_queue() || stream.close(rank_state).is_some()
            });
        }
        let new = || {
            self.made.set(self.made.get() + 1);
            MulticastStream::new(rank_state.handle.rank, whole.clone(), members.clone(), self.pool.clone())
        };
        streams.entry((whole.actor(), fingerprint(&members))).or_insert_with(new).clone()
    }

    /// Drops the streams to an array that has been closed.
    pub fn forget(&self, array: ActorId) {
        self.streams.borrow_mut().extract_if((array, 0)..=(array, u64::MAX), |_, _| true).for_each(drop);
    }

    /// Makes every stream ask for confirmation. Otherwise the bytes that idle streams have sent would occupy the pool
    /// for good.
    pub fn ask_all(&self, rank_state: &Rc<RankState>) {
        self.streams.borrow().values().for_each(|stream| stream.ask(rank_state));
    }

    /// Closes all streams to an array, and returns receivers that complete once their multicasts have arrived. Later
    /// multicasts look up the ranks of the elements again.
    pub fn close_all(&self, rank_state: &Rc<RankState>, array: ActorId) -> Vec<oneshot::Receiver<()>> {
        let streams = Vec::from_iter(
            self.streams.borrow().range((array, 0)..=(array, u64::MAX)).map(|(_, stream)| stream.clone()),
        );
        streams.iter().filter_map(|stream| stream.close(rank_state)).collect()
    }
}
