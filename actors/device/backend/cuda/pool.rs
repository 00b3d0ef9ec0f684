//! Pools of memory on the GPU, and of pinned memory on the host. The driver is slow to allocate either, and waits for
//! the GPU when it frees them, so both are kept for reuse.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytesize::ByteSize;

use super::driver::{Driver, offload};
use super::library::{PORTABLE_AND_MAPPED, call, fetch};
use crate::actors::device::backend::memory::Memory;
use crate::base::{Result, lock};

/// The start and the end of each pinned allocation. The map is global, since a `Bulk` in pinned memory may go to any
/// rank of the process.
static PINNED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

pub(super) fn is_pinned(bytes: &[u8]) -> bool {
    let start = bytes.as_ptr() as usize;
    lock(&PINNED).range(..=start).next_back().is_some_and(|(_, &end)| start + bytes.len() <= end)
}

/// Rounds a size up by a sixteenth at most, or to 256 bytes, so that requests of similar sizes can reuse a block.
fn capacity_for(bytes: usize) -> usize {
    bytes.max(1).checked_next_multiple_of((1 << (bytes | 1).ilog2() >> 4).max(256)).unwrap_or(bytes)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemoryKind {
    Gpu,
    /// The host's memory, which a GPU can copy to and from by itself.
    Pinned,
}

#[derive(Default)]
struct Spare {
    /// Addresses, by capacity.
    kept: BTreeMap<usize, Vec<usize>>,
    bytes: u64,
    /// The addresses that are waiting to be freed.
    surplus: Vec<usize>,
}

impl Spare {
    fn give_up(&mut self) {
        self.surplus.extend(std::mem::take(&mut self.kept).into_values().flatten());
        self.bytes = 0;
    }
}

pub(super) struct Pool {
    driver: &'static Driver,
    location: MemoryKind,
    /// The most that is kept spare. Other ranks and libraries need memory too.
    limit: u64,
    spare: Mutex<Spare>,
    /// Held while the surplus is being freed.
    freeing: Mutex<()>,
}

impl Pool {
    pub fn new(driver: &'static Driver, location: MemoryKind, limit: u64) -> Arc<Self> {
        Arc::new(Self { driver, location, limit, spare: Mutex::default(), freeing: Mutex::default() })
    }

    /// Returns a block that holds what its last user left there. `what` names the memory in an error.
    pub async fn take(self: &Arc<Self>, bytes: usize, what: &str) -> Result<Memory> {
        let block = self.take_later(bytes).await;
        block.map_err(|cause| cause.and(format_args!("; {} of {what} were needed", ByteSize(bytes as u64))))
    }

    /// Like [`Self::take`], with the driver's error as it is. Another thread waits for the driver.
    pub async fn take_later(self: &Arc<Self>, bytes: usize) -> Result<Memory> {
        if let Some(block) = self.reuse(bytes) {
            return Ok(block);
        }
        let pool = self.clone();
        let allocate = move || pool.allocate(bytes).inspect_err(|_| pool.empty()).or_else(|_| pool.allocate(bytes));
        offload(allocate).await.flatten()
    }

    /// Like [`Self::take`], but blocks the thread unless there is a spare block.
    pub fn take_now(self: &Arc<Self>, bytes: usize) -> Result<Memory> {
        self.reuse(bytes).map_or_else(|| self.allocate(bytes), Ok)
    }

    /// Returns a spare block if there is one, and never calls the driver.
    fn reuse(self: &Arc<Self>, bytes: usize) -> Option<Memory> {
        let mut spare = lock(&self.spare);
        let address = spare.kept.get_mut(&capacity_for(bytes))?.pop()?;
        spare.bytes -= capacity_for(bytes) as u64;
        Some(self.lend(address, bytes))
    }

    /// The memory is not stream-ordered, which CUDA-aware MPI may refuse, and not write-combined, which the host reads
    /// slowly.
    fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Memory> {
        let library = self.driver.library;
        let capacity = capacity_for(bytes);
        // SAFETY: the pointer is to a local.
        let address = self.driver.bind().and_then(|_binding| unsafe {
            match self.location {
                MemoryKind::Gpu => fetch!(library, cuMemAlloc_v2(capacity)),
                MemoryKind::Pinned => fetch!(library, cuMemHostAlloc(capacity, PORTABLE_AND_MAPPED)),
            }
        })?;
        if self.location == MemoryKind::Pinned {
            lock(&PINNED).insert(address, address + capacity);
        }
        Ok(self.lend(address, bytes))
    }

    fn lend(self: &Arc<Self>, address: usize, length: usize) -> Memory {
        let block =
            Arc::new(scopeguard::guard(self.clone(), move |pool| pool.take_back(address, capacity_for(length))));
        // SAFETY: the block keeps the memory from the pool and the driver, and the host can touch pinned memory.
        unsafe { Memory::new(block, address, length, self.location == MemoryKind::Pinned) }
    }

    /// Frees all that is spare, and waits for the GPU meanwhile.
    pub fn empty(&self) {
        lock(&self.spare).give_up();
        self.free_surplus();
    }

    fn free_surplus(&self) {
        let _until_it_is_free = lock(&self.freeing);
        while let Some(address) = { lock(&self.spare).surplus.pop() } {
            lock(&PINNED).remove(&address);
            // SAFETY: no block has it, and work on the GPU keeps the blocks that it uses.
            let _the_gpu_has_failed = self.driver.bind().and_then(|_binding| unsafe {
                match self.location {
                    MemoryKind::Gpu => call!(self.driver.library, cuMemFree_v2(address)),
                    MemoryKind::Pinned => call!(self.driver.library, cuMemFreeHost(address)),
                }
            });
        }
    }

    /// If the block would take the pool past its limit, the blocks that came back earlier are freed. A block that is
    /// larger than the limit is freed itself.
    fn take_back(self: &Arc<Self>, address: usize, capacity: usize) {
        let mut spare = lock(&self.spare);
        let is_full = spare.bytes + capacity as u64 > self.limit;
        if capacity as u64 > self.limit {
            spare.surplus.push(address);
        } else {
            if is_full {
                spare.give_up();
            }
            spare.kept.entry(capacity).or_default().push(address);
            spare.bytes += capacity as u64;
        }
        if is_full {
            let pool = self.clone();
            let _or_else_later = std::thread::Builder::new().spawn(move || pool.free_surplus());
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.empty();
    }
}
