//! Memory of any back end.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::base::Pages;

const PAGE: usize = 4096;

/// Initialised bytes, which clones share. This type does not synchronise access to them: its users have to.
#[derive(Clone)]
pub(crate) struct Memory {
    address: usize,
    length: usize,
    /// How far from the address byte 0 is. See [`Self::displaced`].
    displacement: isize,
    is_on_host: bool,
    owner: Arc<dyn Send + Sync>,
}

impl Memory {
    /// # Safety
    ///
    /// The bytes are valid for as long as `owner` lives, and the host can touch them if `is_on_host`.
    pub unsafe fn new(owner: Arc<dyn Send + Sync>, address: usize, length: usize, is_on_host: bool) -> Self {
        Self { address, length, displacement: 0, is_on_host, owner }
    }

    /// Allocates zeroed memory of the host, which starts on a cache line.
    pub fn on_host(bytes: usize) -> io::Result<Self> {
        let pages = Pages::new(bytes)?;
        let address = pages.start().expose_provenance();
        Ok(Self { address, length: bytes, displacement: 0, is_on_host: true, owner: Arc::new(pages) })
    }

    /// Like [`Self::on_host`], but the memory starts at this byte of a page, and its pages are touched now.
    pub fn resident(bytes: usize, page_offset: usize) -> io::Result<Self> {
        if bytes < PAGE {
            return Self::on_host(bytes);
        }
        let wider = Self::on_host(bytes.saturating_add(PAGE))?;
        let memory =
            Self { address: wider.address + page_offset.wrapping_sub(wider.address) % PAGE, length: bytes, ..wider };
        for offset in (0..bytes).step_by(PAGE) {
            // SAFETY: the byte is inside the memory, which nobody else has yet.
            unsafe { memory.pointer(offset..bytes).write_volatile(0) };
        }
        Ok(memory)
    }

    /// The result must only be read.
    pub fn of_bytes(bytes: Bytes) -> Self {
        let address = bytes.as_ptr().expose_provenance();
        Self { address, length: bytes.len(), displacement: 0, is_on_host: true, owner: Arc::new(bytes) }
    }

    /// Returns the same memory with its bytes counted from this distance on. The offsets that then fall outside it fail
    /// the checks of bounds.
    pub fn displaced(&self, displacement: isize) -> Self {
        Self { displacement, ..self.clone() }
    }

    pub fn is_displaced(&self) -> bool {
        self.displacement != 0
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn is_on_host(&self) -> bool {
        self.is_on_host
    }

    pub fn owner(&self) -> &Arc<dyn Send + Sync> {
        &self.owner
    }

    /// Checks that the memory has these bytes, and returns their address.
    #[inline]
    pub fn at(&self, bytes: Range<usize>) -> usize {
        let [start, end] = [bytes.start, bytes.end].map(|offset| offset.wrapping_add_signed(self.displacement));
        assert!(start <= end && end <= self.length, "cells beyond the buffer");
        self.address + start
    }

    /// Like [`Self::at`], for memory that the host can touch.
    #[inline]
    pub fn pointer(&self, bytes: Range<usize>) -> *mut u8 {
        assert!(self.is_on_host, "the host cannot touch a device's memory");
        std::ptr::with_exposed_provenance_mut(self.at(bytes))
    }

    /// Checks that the memory has these elements, and returns the address that element 0 has.
    #[inline]
    pub fn elements(&self, elements: Range<usize>, element_size: usize) -> *mut u8 {
        let [start, end] = [elements.start, elements.end].map(|index| index.saturating_mul(element_size));
        self.pointer(start..end).wrapping_sub(start)
    }

    /// # Safety
    ///
    /// Nothing writes these bytes while the result lives.
    pub unsafe fn slice(&self, bytes: Range<usize>) -> &[u8] {
        // SAFETY: the bounds are checked, and the rest is the caller's promise.
        unsafe { std::slice::from_raw_parts(self.pointer(bytes.clone()), bytes.len()) }
    }

    /// # Safety
    ///
    /// Nothing else uses these bytes while the result lives.
    #[expect(clippy::mut_from_ref, reason = "the caller promises exclusive access")]
    pub unsafe fn slice_mut(&self, bytes: Range<usize>) -> &mut [u8] {
        // SAFETY: the bounds are checked, and the rest is the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(bytes.clone()), bytes.len()) }
    }
}
