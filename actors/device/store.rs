//! Stores, which identify the memory behind a buffer or a field, and an operation's uses of them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::schedule::Access;
use crate::actors::geometry::{CellBox, FieldLayout, Parts, Strided};
use crate::actors::kernel::BufferId;
use crate::base::{Error, Result, lock};

/// Maps the cells of a field to their [`Parts`].
pub(crate) struct FieldShape {
    pub layout: FieldLayout,
    pub element_size: usize,
    /// The halo cells that the user sets. Only an operation on the whole field may write them, so any may read them.
    pub user_cells: Vec<CellBox>,
}

impl FieldShape {
    /// Like [`Self::parts`], for a strided box.
    pub fn parts_of_strided(&self, place: Strided, shape: [usize; 3], writes: bool) -> Parts {
        let Some(boxes) = self.layout.cells_of(place, shape) else { return Parts::ALL };
        boxes.iter().fold(Parts::NONE, |parts, cells| parts | self.parts(cells, writes))
    }

    /// Like [`Self::parts`], for consecutive bytes.
    pub fn parts_of_range(&self, bytes: &Range<usize>, writes: bool) -> Parts {
        let elements = bytes.start / self.element_size..bytes.end.div_ceil(self.element_size);
        self.layout.cells_between(elements).map_or(Parts::ALL, |cells| self.parts(&cells, writes))
    }

    /// The parts that an operation must have in order to read or to write these cells.
    pub fn parts(&self, cells: &CellBox, writes: bool) -> Parts {
        if self.user_cells.iter().all(|user| user.intersection(cells).is_empty()) {
            return self.layout.parts(cells);
        }
        if writes {
            return Parts::ALL;
        }
        let without = |rest: Vec<CellBox>, user| rest.iter().flat_map(|cells| cells.without(user)).collect();
        let rest = self.user_cells.iter().fold(vec![cells.clone()], without);
        rest.iter().fold(Parts::NONE, |parts, cells| parts | self.layout.parts(cells))
    }
}

/// Zeroed memory on the device. It is allocated for its first operation, and freed when the store is dropped.
pub(crate) struct Store {
    pub id: BufferId,
    pub label: String,
    pub bytes: usize,
    /// The byte ranges whose last writer failed, each with its error. No two overlap.
    pub(super) poisoned: Mutex<Vec<(Access, Error)>>,
    /// Spares the lock of `poisoned` until a writer has failed.
    pub(super) has_failed: AtomicBool,
    /// `None` unless the store is a field's.
    pub shape: Option<FieldShape>,
    pub(super) free: Box<dyn Fn(BufferId) + Send + Sync>,
}

impl Drop for Store {
    fn drop(&mut self) {
        (self.free)(self.id);
    }
}

/// What an operation does with one store.
#[derive(Clone)]
pub(crate) struct Use {
    pub store: Arc<Store>,
    pub access: Access,
    /// The operation builds the next contents in a second copy; see `Operation::flip`.
    pub doubled: bool,
    /// Why the operation may not read these bytes, if that was known when it was made.
    pub refusal: Option<Error>,
}

impl Use {
    /// Fails if the last writer of anything that these uses read has failed. Call this once the operation has started.
    pub(crate) fn check_inputs<'a>(uses: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let may_fail = |used: &&Self| used.refusal.is_some() || used.store.has_failed.load(Ordering::Relaxed);
        let failures = uses.into_iter().filter(may_fail).filter_map(|used| {
            let poisoned = lock(&used.store.poisoned);
            let reads = Access { writes: Parts::NONE, ..used.access };
            let earlier = poisoned.iter().filter(|(bytes, _)| bytes.conflicts(reads)).map(|(_, cause)| cause);
            used.refusal.iter().chain(earlier).cloned().reduce(Error::combine)
        });
        failures.reduce(Error::combine).map_or(Ok(()), Err)
    }

    /// Poisons the written bytes after a failure, and clears their poison otherwise. A field is poisoned as a whole.
    /// Returns whether any of those bytes were poisoned before.
    pub(crate) fn record(&self, failure: Option<&Error>) -> bool {
        let own = self.access;
        if own.writes == Parts::NONE || failure.is_none() && !self.store.has_failed.load(Ordering::Relaxed) {
            return false;
        }
        self.store.has_failed.store(true, Ordering::Relaxed);
        let poisoned = &mut *lock(&self.store.poisoned);
        let was_poisoned = poisoned.iter().any(|(old, _)| old.start.max(own.start) < old.end.min(own.end));
        for (old, cause) in std::mem::take(poisoned) {
            let rest = [Access { end: old.end.min(own.start), ..old }, Access { start: old.start.max(own.end), ..old }];
            poisoned.extend(rest.into_iter().filter(|part| part.start < part.end).map(|part| (part, cause.clone())));
        }
        poisoned.extend(failure.map(|cause| (own, cause.clone())));
        was_poisoned
    }
}
