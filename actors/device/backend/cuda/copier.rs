//! Copies for a transport between threads, where one end or both are in a GPU's memory.

use super::gpu::Gpu;
use crate::actors::device::backend::interface::{Queue, Stream};
use crate::base::Result;
use crate::transport::{DeviceCopier, Pointer};

impl Gpu {
    /// An end on the host is not pinned, so the bytes go through a pinned staging buffer.
    ///
    /// # Safety
    ///
    /// The contract of [`DeviceCopier::start`] applies.
    unsafe fn start_copy(&self, from: Pointer, to: Pointer, length: usize) -> Result<Box<dyn Fn() -> bool + Send>> {
        let staged = (from.is_on_host || to.is_on_host).then(|| self.pinned_now(length)).transpose()?;
        let [source, target] = [from, to]
            .map(|end| staged.as_ref().filter(|_| end.is_on_host).map_or(end.address, |block| block.address()));
        let on_host = move |from: usize, to: usize| {
            let from = std::ptr::with_exposed_provenance::<u8>(from);
            let to = std::ptr::with_exposed_provenance_mut(to);
            // SAFETY: one is the caller's range on the host, and the other the block, which the GPU is not using.
            unsafe { std::ptr::copy_nonoverlapping(from, to, length) }
        };
        if from.is_on_host {
            on_host(from.address, source);
        }
        let (fence, outcome) = self.with_stream(Queue::Halo, |stream| {
            staged.iter().for_each(|block| stream.keep(block));
            // SAFETY: the caller's promise, and the block is kept.
            unsafe { stream.copy_raw(source, target, length) }
        })?;
        outcome?;
        Ok(Box::new(move || {
            let has_passed = fence.has_passed();
            staged
                .iter()
                .filter(|_| has_passed && to.is_on_host)
                .for_each(|block| on_host(block.address(), to.address));
            has_passed
        }))
    }
}

impl DeviceCopier for Gpu {
    unsafe fn start(&self, from: Pointer, to: Pointer, length: usize) -> Box<dyn Fn() -> bool + Send> {
        // SAFETY: the caller's promise.
        unsafe { self.start_copy(from, to, length) }.unwrap_or_else(|error| {
            self.handle.fail(error);
            Box::new(|| false)
        })
    }
}
