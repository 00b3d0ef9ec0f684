//! The host's memory for buffers.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::actors::device::Lease;
use crate::transport::{ALIGNMENT, Pages, Region};

const PAGE: usize = 4096;

/// Zeroed bytes that start on a cache line. Clones share them.
#[derive(Clone)]
pub(crate) struct Memory {
    pages: Arc<Pages>,
    skipped: usize,
}

impl Memory {
    pub fn new(bytes: usize) -> io::Result<Self> {
        Ok(Self { pages: Arc::new(Pages::new(bytes)?), skipped: 0 })
    }

    pub fn holding(bytes: &[u8]) -> io::Result<Self> {
        let memory = Self::new(bytes.len())?;
        // SAFETY: the memory is this long, and nobody else has it yet.
        unsafe { memory.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(memory)
    }

    /// Memory for a buffer. Its pages are touched now, by the rank that will use them. Each `number` starts at another
    /// place in a page, so that the same cell of two fields does not fall in the same set of the cache.
    pub fn resident(bytes: usize, number: usize) -> io::Result<Self> {
        let skipped = if bytes < PAGE { 0 } else { number * 23 * ALIGNMENT % PAGE };
        let memory = Self { pages: Arc::new(Pages::new(bytes.saturating_add(skipped))?), skipped };
        for offset in (0..bytes).step_by(PAGE) {
            // SAFETY: the byte is inside the memory, which nobody else has yet.
            unsafe { memory.start().add(offset).write_volatile(0) };
        }
        Ok(memory)
    }

    pub fn len(&self) -> usize {
        self.pages.len() - self.skipped
    }

    fn start(&self) -> *mut u8 {
        self.pages.start().wrapping_add(self.skipped)
    }

    /// The start of the memory, once it is checked to hold these elements.
    pub(super) fn checked(&self, elements: Range<usize>, element_size: usize) -> *mut u8 {
        assert!(elements.end.checked_mul(element_size).is_some_and(|end| end <= self.len()), "cells beyond the buffer");
        self.start()
    }

    /// These bytes, for a transfer under this lease.
    pub fn region(&self, bytes: Range<usize>, lease: Arc<Lease>) -> Region {
        // SAFETY: the lease keeps others from the bytes.
        unsafe { Region::new(self.pages.clone(), self.skipped + bytes.start..self.skipped + bytes.end, lease) }
    }
}
