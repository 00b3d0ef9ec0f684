//! Backpressure for handlers that return a future.
//!
//! Credit is returned when a handler begins, since the handler may be waiting for a later message. So credit does not
//! bound the unfinished handlers. Each is given a *weight* instead, and their actor takes no further message while the
//! total weight is at the queue limit or above.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::observe::{Relevance, Wait};

/// A handler's weight is its message's cost, clamped so that it takes between `FEWEST` and `MOST` handlers to reach the
/// limit.
const FEWEST: u64 = 16;
const MOST: u64 = 1 << 17;

const NEVER: u64 = u64::MAX;

/// The unfinished handlers of an actor, or of an array's elements on one rank.
#[derive(Default)]
pub(crate) struct Unfinished {
    limit: u64,
    /// Stands in for the limit while it is higher.
    raised_limit: AtomicU64,
    weight: AtomicU64,
    ended: AtomicU64,
    /// When a message last had to wait for these handlers, on the clock of stall reports.
    refused: AtomicU64,
}

impl Unfinished {
    pub fn new(queue_limit: u64) -> Self {
        Self { limit: queue_limit.max(MOST), refused: NEVER.into(), ..Self::default() }
    }

    /// Counts a new handler, and returns its weight.
    pub fn add(&self, cost: u64) -> u64 {
        let weight = cost.clamp(self.limit / MOST, self.limit / FEWEST);
        self.weight.fetch_add(weight, Ordering::SeqCst);
        weight
    }

    /// Counts a handler as ended. Returns true if the limit had been reached, so that the actor may need waking.
    pub fn remove(&self, weight: u64) -> bool {
        self.ended.fetch_add(1, Ordering::Relaxed);
        self.weight.fetch_sub(weight, Ordering::SeqCst) >= self.limit
    }

    /// How many handlers have ended so far.
    pub fn ended(&self) -> u64 {
        self.ended.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn weight(&self) -> u64 {
        self.weight.load(Ordering::SeqCst)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_over_usual_limit() && self.weight() >= self.raised_limit.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn is_over_usual_limit(&self) -> bool {
        self.weight() >= self.limit
    }

    pub fn set_raised_limit(&self, weight: u64) {
        self.raised_limit.store(weight, Ordering::Relaxed);
    }

    #[cold]
    pub fn note_refusal(&self, now: u64) {
        self.refused.store(now, Ordering::Relaxed);
    }

    /// Returns an entry for a stall report, if messages are waiting for these handlers.
    pub fn saturation(&self, actor: impl Display) -> Option<Wait> {
        let since = Some(self.refused.load(Ordering::Relaxed)).filter(|&since| since != NEVER && self.is_full())?;
        let text = format!(
            "gives {actor} no further message, since its unfinished handlers have reached RANKTOR_QUEUE_LIMIT; if they \
             wait for a later message, raise that"
        );
        Some(Wait { text, since, relevance: Relevance::Cause })
    }
}
