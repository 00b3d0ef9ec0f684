//! Aligned memory.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;

use memmap2::MmapMut;

/// Every [`Pages`] starts on a cache line.
pub(crate) const ALIGNMENT: usize = 64;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, aligned bytes, reached only through a raw pointer. The user of that pointer must prevent data races.
pub(crate) struct Pages {
    start: NonNull<u8>,
    length: usize,
    source: Source,
}

enum Source {
    Heap(Layout),
    Mapping { _unmapped_on_drop: MmapMut },
}

// SAFETY: the allocation belongs to no thread, and `Pages` itself never touches the bytes.
unsafe impl Send for Pages {}

// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn new(length: usize) -> io::Result<Self> {
        if length < HUGE_PAGE / 2 { Self::on_heap(length) } else { Self::mapped(length) }
    }

    fn on_heap(length: usize) -> io::Result<Self> {
        let layout = Layout::from_size_align(length.max(1), ALIGNMENT).map_err(io::Error::other)?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { start, length, source: Source::Heap(layout) })
    }

    /// Huge pages save TLB misses in kernels, and page walks when MPI copies between processes.
    fn mapped(length: usize) -> io::Result<Self> {
        let mut mapping = MmapMut::map_anon(length.saturating_add(2 * HUGE_PAGE))?;
        #[cfg(target_os = "linux")]
        let _only_advice = mapping.advise(memmap2::Advice::HugePage);
        let skipped = mapping.as_ptr().align_offset(HUGE_PAGE);
        let start = NonNull::from(&mut mapping[skipped..]).cast();
        Ok(Self { start, length, source: Source::Mapping { _unmapped_on_drop: mapping } })
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    pub fn len(&self) -> usize {
        self.length
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Source::Heap(layout) = self.source {
            // SAFETY: `on_heap` allocated it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) }
        }
    }
}
