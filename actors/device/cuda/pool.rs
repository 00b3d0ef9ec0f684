//! Memory on the GPU, and pinned memory on the host. The driver is slow to give either, and waits for the GPU when it
//! takes it back, so both are kept for the next use.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::interface::{Driver, Location};
use crate::actors::device::host;
use crate::error::{ErrorKind, Result};
use crate::sync::lock;

/// The start and the end of all pinned memory. A `Bulk` of it may go to any rank of the process.
static PINNED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

pub(super) fn is_pinned(bytes: &[u8]) -> bool {
    let start = bytes.as_ptr() as usize;
    lock(&PINNED).range(..=start).next_back().is_some_and(|(_, &end)| start + bytes.len() <= end)
}

/// Sizes are rounded up by a sixteenth at most, so that like ones can share.
fn capacity_for(bytes: usize) -> usize {
    bytes.max(1).checked_next_multiple_of((1 << (bytes | 1).ilog2() >> 4).max(256)).unwrap_or(bytes)
}

pub(super) struct Pool {
    driver: &'static dyn Driver,
    location: Location,
    /// Addresses, by capacity.
    spare: Mutex<BTreeMap<usize, Vec<usize>>>,
}

impl Pool {
    pub fn new(driver: &'static dyn Driver, location: Location) -> Arc<Self> {
        Arc::new(Self { driver, location, spare: Mutex::default() })
    }

    /// It never calls the driver.
    pub fn reuse(self: &Arc<Self>, bytes: usize) -> Option<Arc<Block>> {
        let address = lock(&self.spare).get_mut(&capacity_for(bytes))?.pop()?;
        Some(Arc::new(Block { address, length: bytes, pool: self.clone() }))
    }

    /// If it has to ask the driver, it first gives back what is spare beyond `room`.
    pub fn take(self: &Arc<Self>, bytes: usize, room: u64) -> Result<Arc<Block>> {
        if let Some(block) = self.reuse(bytes) {
            return Ok(block);
        }
        if lock(&self.spare).iter().map(|(capacity, spare)| (capacity * spare.len()) as u64).sum::<u64>() > room {
            self.empty();
        }
        let allocate = || self.driver.allocate(self.location, capacity_for(bytes));
        let address = allocate().or_else(|error| {
            (error.kind() == ErrorKind::Memory).then(|| self.empty()).ok_or(error).and_then(|()| allocate())
        })?;
        if self.location == Location::Pinned {
            lock(&PINNED).insert(address, address + capacity_for(bytes));
        }
        Ok(Arc::new(Block { address, length: bytes, pool: self.clone() }))
    }

    fn empty(&self) {
        let spare = std::mem::take(&mut *lock(&self.spare));
        for address in spare.into_values().flatten() {
            lock(&PINNED).remove(&address);
            // SAFETY: no block has it, and work on the GPU keeps the blocks that it uses.
            unsafe { self.driver.free(self.location, address) };
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.empty();
    }
}

/// Memory from a pool. It holds what its last user left there.
pub(crate) struct Block {
    address: usize,
    length: usize,
    pool: Arc<Pool>,
}

impl Block {
    pub fn address(&self) -> usize {
        self.address
    }

    /// The address of these bytes, once they are checked to be inside.
    pub(super) fn at(&self, bytes: Range<usize>) -> usize {
        assert!(bytes.start <= bytes.end && bytes.end <= self.length, "cells beyond the buffer");
        self.address + bytes.start
    }

    /// For a pinned block.
    pub fn on_host(self: &Arc<Self>) -> host::Memory {
        assert!(self.pool.location == Location::Pinned, "the host cannot touch a GPU's memory");
        // SAFETY: the driver gives whole pages of the host's, or aligned parts of them.
        unsafe { host::Memory::owned_by(self.clone(), self.address, self.length) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&self.pool.spare).entry(capacity_for(self.length)).or_default().push(self.address);
    }
}
