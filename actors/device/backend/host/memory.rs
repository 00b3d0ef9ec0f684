//! Memory that the host can touch.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::base::{ALIGNMENT, Pages};
use crate::transport::Region;

const PAGE: usize = 4096;

/// Initialised bytes that start on a cache line. Clones share them.
#[derive(Clone)]
pub(crate) struct HostMemory {
    address: usize,
    length: usize,
    owner: Arc<dyn Send + Sync>,
}

impl HostMemory {
    /// Zeroed.
    pub fn new(bytes: usize) -> io::Result<Self> {
        let pages = Pages::new(bytes)?;
        Ok(Self { address: pages.start().expose_provenance(), length: pages.len(), owner: Arc::new(pages) })
    }

    /// It starts at this byte of a page, wherever the allocator has put it.
    fn starting_at(place: usize, length: usize) -> io::Result<Self> {
        let wider = Self::new(length.saturating_add(PAGE))?;
        Ok(Self { address: wider.address + place.wrapping_sub(wider.address) % PAGE, length, ..wider })
    }

    /// # Safety
    ///
    /// The bytes are as this type promises for as long as `owner` lives.
    pub unsafe fn owned_by(owner: Arc<dyn Send + Sync>, address: usize, length: usize) -> Self {
        Self { address, length, owner }
    }

    pub fn holding(bytes: &[u8]) -> io::Result<Self> {
        Self::new(bytes.len()).inspect(|memory| memory.write(0, bytes))
    }

    /// Memory for a buffer. Its pages are touched now, by the rank that will use them. Each `number` starts at another
    /// place in a page, so that the same cell of two fields does not fall in the same set of the cache.
    pub fn resident(bytes: usize, number: usize) -> io::Result<Self> {
        let memory =
            if bytes < PAGE { Self::new(bytes) } else { Self::starting_at(number * 23 * ALIGNMENT % PAGE, bytes) }?;
        for offset in (0..bytes).step_by(PAGE) {
            // SAFETY: the byte is inside the memory, which nobody else has yet.
            unsafe { memory.at(offset..bytes).write_volatile(0) };
        }
        Ok(memory)
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// The start of the memory, once it is checked to hold these elements.
    pub(crate) fn checked(&self, elements: Range<usize>, element_size: usize) -> *mut u8 {
        assert!(
            elements.end.checked_mul(element_size).is_some_and(|end| end <= self.length),
            "cells beyond the buffer"
        );
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    fn at(&self, bytes: Range<usize>) -> *mut u8 {
        assert!(bytes.start <= bytes.end, "a range that runs backwards");
        self.checked(bytes.clone(), 1).wrapping_add(bytes.start)
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: `at` checks the bounds, and nothing else uses what is being written.
        unsafe { self.at(offset..offset + bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    pub fn copy_from(&self, offset: usize, from: &Self, bytes: Range<usize>) {
        // SAFETY: as in `write`.
        unsafe { self.at(offset..offset + bytes.len()).copy_from(from.at(bytes.clone()), bytes.len()) };
    }

    pub fn clear(&self, bytes: Range<usize>) {
        // SAFETY: as in `write`.
        unsafe { self.at(bytes.clone()).write_bytes(0, bytes.len()) };
    }

    /// For memory that nobody else uses.
    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialised, and ours alone.
        unsafe { std::slice::from_raw_parts_mut(self.at(0..self.length), self.length) }
    }

    /// For memory that nobody will write again.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(Frozen(self))
    }

    /// These bytes, for a transfer in this turn.
    pub fn region(&self, bytes: Range<usize>, turn: Arc<dyn Send + Sync>) -> Region {
        let start = self.at(bytes.clone()) as usize;
        // SAFETY: the turn keeps others from the bytes.
        unsafe { Region::new(start..start + bytes.len(), self.owner.clone(), turn) }
    }
}

struct Frozen(HostMemory);

impl AsRef<[u8]> for Frozen {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and by `freeze` nothing writes them.
        unsafe { std::slice::from_raw_parts(self.0.at(0..self.0.length), self.0.length) }
    }
}
