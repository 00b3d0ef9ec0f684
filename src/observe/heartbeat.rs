//! Shows another thread whether a rank's thread makes progress, and what occupies it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

/// The kind of code that occupies the rank's thread.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum ThreadOwner {
    /// The job's closure, or the host program of an embedded rank. Either may compute for any length of time.
    Unwatched,
    HostedActor,
    Task,
}

/// A progress counter that only the rank's own thread writes.
#[derive(Default)]
pub(crate) struct Heartbeat {
    beats: AtomicU64,
    owner: AtomicU8,
    /// The last actor that ranktor has run.
    actor: AtomicU64,
    /// If `actor` is an array, one more than the element's index. Otherwise 0.
    element: AtomicUsize,
}

impl Heartbeat {
    /// Returns the counter, or `None` while the thread's owner is [`ThreadOwner::Unwatched`].
    pub fn beats(&self) -> Option<u64> {
        (self.owner.load(Relaxed) != ThreadOwner::Unwatched as u8).then(|| self.beats.load(Relaxed))
    }

    pub fn is_in_hosted_actor(&self) -> bool {
        self.owner.load(Relaxed) == ThreadOwner::HostedActor as u8
    }

    /// Returns the last actor that ranktor has run, and the element's index if that actor is an array.
    pub fn last_actor(&self) -> (u64, Option<usize>) {
        (self.actor.load(Relaxed), self.element.load(Relaxed).checked_sub(1))
    }

    #[inline]
    pub fn beat(&self) {
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
    }

    #[inline(always)]
    pub fn during<R>(&self, owner: ThreadOwner, work: impl FnOnce() -> R) -> R {
        let outer = self.owner.load(Relaxed);
        self.beat();
        self.owner.store(owner as u8, Relaxed);
        let result = work();
        self.owner.store(outer, Relaxed);
        result
    }

    #[inline]
    pub fn note_actor(&self, actor: u64) {
        self.actor.store(actor, Relaxed);
        self.element.store(0, Relaxed);
    }

    #[inline]
    pub fn note_element(&self, index: usize) {
        self.beat();
        self.element.store(index + 1, Relaxed);
    }
}
