//! The right to touch some stores now.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use actix::Addr;

use super::actor::{DeviceActor, Release};
use super::backend::{Block, Fence, HostMemory, Placed, passed};
use super::schedule::OperationId;
use super::store::{BufferId, Use};
use crate::actors::geometry::Strided;
use crate::base::{Error, Result, SourceLine, lock};
use crate::rank::Hold;

/// One copy of a store's bytes.
#[derive(Clone)]
pub(crate) enum Memory {
    Host(HostMemory),
    Gpu(Arc<Block>),
}

impl Memory {
    pub fn host(&self) -> &HostMemory {
        let Self::Host(memory) = self else { unreachable!("a rank has one back end") };
        memory
    }

    pub fn gpu(&self) -> &Arc<Block> {
        let Self::Gpu(block) = self else { unreachable!("a rank has one back end") };
        block
    }
}

/// An operation's turn, which ends when the last `Arc` of it is dropped. A transfer keeps one, so the turn outlasts
/// a future that is dropped while bytes still move.
///
/// On a GPU a turn is one to *enqueue* work. That work has to wait for the fences that earlier turns have left, and
/// leaves its own; [`Gpu::run`](super::cuda::Gpu::run) sees to both.
pub(crate) struct Lease {
    pub(crate) id: OperationId,
    pub(crate) grants: Vec<Grant>,
    /// Why some memory could not be granted.
    pub(crate) refusal: Option<Error>,
    pub(crate) earlier: Vec<Fence>,
    pub(crate) own: Mutex<Vec<Fence>>,
    pub(crate) flipped: AtomicBool,
    pub(crate) actor: Arc<Addr<DeviceActor>>,
    pub(crate) _hold: Option<Hold>,
}

pub(super) struct Grant {
    pub used: Use,
    pub first: Memory,
    pub second: Option<Memory>,
}

impl Lease {
    pub fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    /// The store's present contents.
    pub fn front(&self, buffer: BufferId) -> &Memory {
        self.side(buffer, self.flipped.load(Ordering::Relaxed))
    }

    /// Where its next contents go: the second copy if it is doubled, and otherwise the front.
    pub fn back(&self, buffer: BufferId) -> &Memory {
        self.side(buffer, !self.flipped.load(Ordering::Relaxed))
    }

    /// Both, for a kernel. `side` picks the back end's kind of memory.
    pub fn placed<M>(&self, buffer: BufferId, origin: Strided, side: fn(&Memory) -> &M) -> Placed<'_, M> {
        Placed { front: side(self.front(buffer)), back: side(self.back(buffer)), origin }
    }

    fn side(&self, buffer: BufferId, second: bool) -> &Memory {
        let grant = self.grants.iter().find(|grant| grant.used.store.id == buffer).expect("a buffer outside the lease");
        grant.second.as_ref().filter(|_| second).unwrap_or(&grant.first)
    }

    /// Swaps the front and the back of every doubled store.
    pub fn flip(&self) {
        self.flipped.fetch_not(Ordering::Relaxed);
    }

    /// Waits on the host for the operations before this one. A wait in the lane would hold up all that comes after it.
    pub async fn settled(&self) -> Result<()> {
        passed(self.earlier.clone()).await
    }

    /// The operation is not finished before this fence is.
    pub(crate) fn leave(&self, fence: Fence) {
        let mut own = lock(&self.own);
        own.retain(|other| !fence.follows(other));
        own.push(fence);
    }

    /// Tells its own fences where the operation was made.
    pub(crate) fn name_fences(&self, line: &SourceLine) {
        lock(&self.own).iter().for_each(|fence| fence.name(line));
    }

    /// What has to pass before the operation is finished. One that has enqueued nothing ends with those before it.
    pub fn fences(&self) -> Vec<Fence> {
        let own = lock(&self.own);
        if own.is_empty() { &self.earlier } else { &*own }.clone()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let flipped = self.flipped.load(Ordering::Relaxed);
        let fences = std::mem::take(&mut *lock(&self.own));
        let changed = self.grants.iter().filter(|grant| !fences.is_empty() || (flipped && grant.second.is_some()));
        let uses = changed.map(|grant| (grant.used.store.id, grant.used.access, flipped && grant.second.is_some()));
        self.actor.do_send(Release { id: self.id, uses: uses.collect(), fences });
    }
}
