//! The counters that are always on.

use serde::{Deserialize, Serialize};

/// What a rank has sent to other ranks, from [`World::traffic`](crate::World::traffic).
///
/// The counters cover what the transport carries, ranktor's control messages included. A batch of small messages
/// therefore counts as one message, as does each large [`Bulk`](crate::Bulk) and each message of a halo exchange.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    /// The number of messages.
    pub messages: u64,
    /// The size of those messages in bytes, headers included.
    pub bytes: u64,
}

impl Traffic {
    #[inline]
    pub(crate) fn count(&mut self, bytes: usize) {
        self.messages += 1;
        self.bytes += bytes as u64;
    }
}

/// Subtraction returns what was sent between two readings.
impl std::ops::Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self { messages: self.messages - earlier.messages, bytes: self.bytes - earlier.bytes }
    }
}
