//! Identifies the memory behind an operand.

use std::sync::atomic::{AtomicU64, Ordering};

/// An id is unique in the process, so equal ids mean the same memory and the same element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub(crate) u64);

impl BufferId {
    pub(crate) fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(MADE.fetch_add(1, Ordering::Relaxed))
    }
}
