//! The right to touch some buffers now.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use actix::Addr;

use super::actor::{DeviceActor, Release};
use super::host::Memory;
use super::schedule::OperationId;
use super::{Buffer, BufferId};
use crate::runtime::Hold;

/// An operation's turn, which ends when the last `Arc` of it is dropped. A transfer keeps one, so the turn outlasts
/// a future that is dropped while bytes still move.
pub(crate) struct Lease {
    pub(super) id: OperationId,
    pub(super) grants: Vec<Grant>,
    pub(super) flipped: AtomicBool,
    pub(super) actor: Addr<DeviceActor>,
    pub(super) _hold: Option<Hold>,
}

pub(super) struct Grant {
    pub buffer: Arc<Buffer>,
    pub first: Memory,
    pub second: Option<Memory>,
}

impl Lease {
    /// The buffer's present contents.
    pub fn front(&self, buffer: BufferId) -> &Memory {
        self.side(buffer, self.flipped.load(Ordering::Relaxed))
    }

    /// Where its next contents go: the second copy if it is doubled, and otherwise the front.
    pub fn back(&self, buffer: BufferId) -> &Memory {
        self.side(buffer, !self.flipped.load(Ordering::Relaxed))
    }

    fn side(&self, buffer: BufferId, second: bool) -> &Memory {
        let grant = self.grants.iter().find(|grant| grant.buffer.id == buffer).expect("a buffer outside the lease");
        grant.second.as_ref().filter(|_| second).unwrap_or(&grant.first)
    }

    /// Swaps the front and the back of every doubled buffer.
    pub fn flip(&self) {
        self.flipped.fetch_not(Ordering::Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let flipped = self.grants.iter().filter(|grant| grant.second.is_some() && self.flipped.load(Ordering::Relaxed));
        self.actor.do_send(Release { id: self.id, flipped: flipped.map(|grant| grant.buffer.id).collect() });
    }
}
