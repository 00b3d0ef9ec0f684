//! Synchronous access to a buffer from the host.

use super::operation::{Operation, check_parts};
use crate::actors::device::backend::{Memory, Queue};
use crate::actors::geometry::Parts;
use crate::actors::kernel::BufferId;
use crate::base::Result;

/// All bytes of a buffer, on the host. They are the buffer's own if the host can address those.
///
/// Changes to a copy reach the buffer only through [`Self::write_back`].
pub(crate) struct HostCopy {
    operation: Operation,
    original: Memory,
    on_host: Memory,
    is_changed: bool,
}

impl Operation {
    /// Blocks the thread until the host can access the buffer. A copy has the buffer's first `valid` bytes, and then
    /// any.
    pub fn into_host_copy(self, buffer: BufferId, valid: usize) -> Result<HostCopy> {
        let original = self.memory(buffer, false).clone();
        check_parts(self.store(buffer), self.allowed(buffer, &(0..original.len()), true), |_| Parts::ALL);
        let mut on_host = original.clone();
        if !original.is_on_host() {
            on_host = self.backend().host_scratch_now(original.len())?;
            // SAFETY: the operation may read the whole buffer, and nobody else has the copy.
            self.with_stream(Queue::Download, &[], |stream| unsafe { stream.copy(&original, 0..valid, &on_host, 0) })?;
        }
        self.fences().iter().try_for_each(|fence| self.backend().block_until(fence))?;
        Ok(HostCopy { operation: self, original, on_host, is_changed: false })
    }
}

impl HostCopy {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the operation keeps all others from the buffer, and the work before it has ended.
        unsafe { self.on_host.slice(0..self.on_host.len()) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.is_changed = true;
        // SAFETY: as in `bytes`.
        unsafe { self.on_host.slice_mut(0..self.on_host.len()) }
    }

    /// Ends the host's access. If it has changed a copy, the first `valid` bytes are uploaded.
    pub fn write_back(self, valid: usize) -> Result<()> {
        let Self { operation, original, on_host, is_changed } = self;
        if !is_changed || original.is_on_host() {
            return Ok(());
        }
        // SAFETY: the operation may write the whole buffer, and nothing else has the copy any more.
        operation
            .with_stream(Queue::Upload, &[], |stream| unsafe { stream.copy(&on_host, 0..valid, &original, 0) })
            .map(drop)
    }
}
