//! The counters that are always on.

use serde::{Deserialize, Serialize};

/// What a rank has sent to other ranks, from [`World::traffic`](crate::World::traffic).
///
/// It counts what the transport carries, ranktor's own traffic included. So a batch of small messages is one, and so
/// is each large [`Bulk`](crate::Bulk) and each message of a halo.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    /// How many messages.
    pub messages: u64,
    /// Their bytes, headers included.
    pub bytes: u64,
}

impl Traffic {
    #[inline]
    pub(crate) fn count(&mut self, bytes: usize) {
        self.messages += 1;
        self.bytes += bytes as u64;
    }
}

/// What was sent between two readings.
impl std::ops::Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self { messages: self.messages - earlier.messages, bytes: self.bytes - earlier.bytes }
    }
}
