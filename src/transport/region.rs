//! Memory that transfers read and write through raw pointers, unseen by the borrow checker.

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
    /// Starts the copy, and returns a function that tests whether it has ended. That function is not called again once
    /// it has returned true.
    ///
    /// # Safety
    ///
    /// Both ranges of memory stay valid, and nothing else uses them, until the copy has ended.
    unsafe fn start(&self, from: Pointer, to: Pointer, length: usize) -> Box<dyn Fn() -> bool + Send>;
}

/// Bytes that one transfer may use. The region co-owns them, so no dropped or forgotten future can free them early.
pub(crate) struct Region {
    addresses: Range<usize>,
    _owners: [Arc<dyn Send + Sync>; 2],
    /// `Some` if the bytes are on a GPU.
    pub(super) copier: Option<Arc<dyn DeviceCopier>>,
}

impl Region {
    /// # Safety
    ///
    /// `memory` keeps the bytes valid. While `access` lives nothing else writes them, and if the region is received
    /// into, nothing else reads them.
    pub unsafe fn new(addresses: Range<usize>, memory: Arc<dyn Send + Sync>, access: Arc<dyn Send + Sync>) -> Self {
        Self { addresses, _owners: [memory, access], copier: None }
    }

    /// Marks the bytes as GPU memory, for a transport that [accepts](super::Transport::takes_gpu_memory) it.
    pub fn on_gpu(self, copier: Arc<dyn DeviceCopier>) -> Self {
        Self { copier: Some(copier), ..self }
    }

    pub(super) fn pointer(&self) -> Pointer {
        Pointer { address: self.addresses.start, is_on_host: self.copier.is_none() }
    }

    pub(super) fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.addresses.start)
    }

    pub fn len(&self) -> usize {
        self.addresses.len()
    }
}
