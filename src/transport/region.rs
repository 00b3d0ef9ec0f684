//! Memory that transfers read and write behind the compiler's back.

use std::ops::Range;
use std::sync::Arc;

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
