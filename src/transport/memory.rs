//! Memory that transfers read and write behind the compiler's back.

use std::alloc::{self, Layout};
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::MmapMut;

/// Every [`Pages`] starts on a cache line.
pub(crate) const ALIGNMENT: usize = 64;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, aligned bytes, reached only through a raw pointer. Whoever uses that pointer keeps readers and writers
/// apart.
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

/// One end of a [`DeviceCopier`]'s copy.
#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    pub address: usize,
    pub is_on_host: bool,
}

/// Copies into or out of memory that the host cannot touch.
pub(crate) trait DeviceCopier: Send + Sync {
    /// Starts the copy, and gives a test for its end, which is not called again once it is true.
    ///
    /// # Safety
    ///
    /// Both stretches stay valid, and are left alone, until then.
    unsafe fn start(&self, from: Pointer, to: Pointer, length: usize) -> Box<dyn Fn() -> bool + Send>;
}

/// Bytes that one transfer may use. It co-owns them, so no dropped or forgotten future can free them early.
pub(crate) struct Region {
    addresses: Range<usize>,
    _owners: [Arc<dyn Send + Sync>; 2],
    /// Only if the bytes are on a GPU.
    pub(super) mover: Option<Arc<dyn DeviceCopier>>,
}

impl Region {
    /// # Safety
    ///
    /// `memory` keeps the bytes valid. While `turn` lives nothing else writes them, and if the region is received
    /// into, nothing else reads them.
    pub unsafe fn new(addresses: Range<usize>, memory: Arc<dyn Send + Sync>, turn: Arc<dyn Send + Sync>) -> Self {
        Self { addresses, _owners: [memory, turn], mover: None }
    }

    /// For a transport that [takes](super::Transport::takes_gpu_memory) such.
    pub fn on_gpu(self, mover: Arc<dyn DeviceCopier>) -> Self {
        Self { mover: Some(mover), ..self }
    }

    pub(super) fn spot(&self) -> Pointer {
        Pointer { address: self.addresses.start, is_on_host: self.mover.is_none() }
    }

    pub(super) fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.addresses.start)
    }

    pub fn len(&self) -> usize {
        self.addresses.len()
    }
}
