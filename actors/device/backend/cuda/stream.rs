//! One CUDA stream, with the fences that tell how far it has got.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::interface::{Driver, DriverHandle};
use crate::actors::device::backend::arguments::{Arguments, Shape};
use crate::actors::device::backend::fence::Fence;
use crate::actors::device::backend::interface::{Queue, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::base::{Error, Result};

/// Memory that enqueued work uses.
type Kept = Vec<Arc<dyn Send + Sync>>;

pub(crate) struct CudaStream {
    driver: &'static dyn Driver,
    /// The id is unique in the process, since an event may outlive its job.
    id: u64,
    handle: DriverHandle,
    /// The memory used by the work since the last fence.
    kept: Kept,
    pending: VecDeque<(Fence, Kept)>,
    fences: u64,
    /// All work after a fault fails for the same cause.
    fault: Option<Error>,
}

impl CudaStream {
    pub fn of(stream: &mut dyn Stream) -> &mut Self {
        (stream as &mut dyn Any).downcast_mut().expect("a rank has one back end")
    }

    pub(super) fn open(driver: &'static dyn Driver, queue: Queue) -> Result<Self> {
        let handle = driver.open_stream(queue == Queue::Halo)?;
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let id = OPENED.fetch_add(1, Ordering::Relaxed);
        Ok(Self { driver, id, handle, kept: Vec::new(), pending: VecDeque::new(), fences: 0, fault: None })
    }

    /// Makes later work wait for a fence. No stream may be reaped during the call, since that recycles events.
    pub(crate) fn wait(&mut self, fence: &Fence) -> Result<()> {
        match fence.outcome() {
            Some(outcome) => outcome.clone(),
            None if fence.stream() == self.id => Ok(()),
            // SAFETY: the event is live, since its fence has no outcome.
            None => unsafe { self.driver.wait(self.handle, DriverHandle(fence.token())) },
        }
    }

    /// # Safety
    ///
    /// The contract of [`Driver::copy`] applies.
    pub(crate) unsafe fn copy_raw(&mut self, from: usize, to: usize, length: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        if length == 0 { Ok(()) } else { unsafe { self.driver.copy(self.handle, from, to, length) } }
    }

    /// # Safety
    ///
    /// The arguments are those of the kernel, which touches only memory that is [kept](Stream::keep).
    pub unsafe fn launch(&mut self, kernel: DriverHandle, shape: Shape, arguments: &Arguments) -> Result<()> {
        if shape.blocks.contains(&0) {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.driver.launch(self.handle, kernel, shape, &arguments.pointers()) }
    }

    pub(crate) fn fence(&mut self) -> Result<Fence> {
        // SAFETY: the stream is live.
        let event = unsafe { self.driver.record(self.handle) }?;
        self.fences += 1;
        let fence = Fence::new(self.id, self.fences, event.0);
        self.pending.push_back((fence.clone(), std::mem::take(&mut self.kept)));
        Ok(fence)
    }

    /// Returns the fence that is `distance` before the last, unless it is passed.
    pub(crate) fn earlier_fence(&self, distance: usize) -> Option<Fence> {
        self.pending.iter().rev().nth(distance).map(|(fence, _)| fence.clone())
    }

    /// Signals the fences that are passed, releases their memory, and returns their number.
    pub(crate) fn reap(&mut self) -> usize {
        let before = self.pending.len();
        while let Some((fence, _)) = self.pending.front() {
            let event = DriverHandle(fence.token());
            // SAFETY: the event is live until it is recycled here.
            unsafe {
                let Some(outcome) = self.driver.has_passed(event).map(|is| is.then_some(())).transpose() else {
                    break;
                };
                let outcome = outcome.map_err(|fault| self.fault.get_or_insert_with(|| fence.failure(fault)).clone());
                fence.signal(outcome);
                self.driver.recycle(event);
            }
            self.pending.pop_front();
        }
        before - self.pending.len()
    }
}

/// Only a job that has failed leaves work to wait for.
impl Drop for CudaStream {
    fn drop(&mut self) {
        let _binding = self.driver.bind();
        // SAFETY: the stream is live, and is not used again.
        unsafe { self.driver.close_stream(self.handle) };
        self.reap();
    }
}

impl Stream for CudaStream {
    unsafe fn copy(&mut self, from: &Memory, bytes: Range<usize>, to: &Memory, offset: usize) -> Result<()> {
        self.keep(from);
        self.keep(to);
        // SAFETY: both are checked and kept.
        unsafe { self.copy_raw(from.at(bytes.clone()), to.at(offset..offset + bytes.len()), bytes.len()) }
    }

    unsafe fn clear(&mut self, memory: &Memory, bytes: Range<usize>) -> Result<()> {
        self.keep(memory);
        let length = bytes.len();
        // SAFETY: the memory is checked and kept.
        if length == 0 { Ok(()) } else { unsafe { self.driver.clear(self.handle, memory.at(bytes), length) } }
    }

    fn keep(&mut self, memory: &Memory) {
        self.kept.push(memory.owner().clone());
    }

    fn raw(&self) -> Option<usize> {
        Some(self.handle.0)
    }
}
