//! One CUDA stream, with the fences that tell how far it has got.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::driver::Driver;
use super::library::{Handle, NON_BLOCKING, NOT_READY, WITHOUT_TIMING, call, fetch};
use crate::actors::device::backend::fence::Fence;
use crate::actors::device::backend::interface::{Arguments, Queue, Shape, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::base::{Error, Result, error, lock};

/// Memory that enqueued work uses.
type Kept = Vec<Arc<dyn Send + Sync>>;

pub(crate) struct CudaStream {
    driver: &'static Driver,
    /// The id is unique in the process, since an event may outlive its job.
    id: u64,
    handle: Handle,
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

    pub(super) fn open(driver: &'static Driver, queue: Queue) -> Result<Self> {
        let _binding = driver.bind()?;
        let mut usual = 0;
        let mut urgent = 0;
        // SAFETY: both pointers are to locals.
        unsafe { call!(driver.library, cuCtxGetStreamPriorityRange(&mut usual, &mut urgent)) }?;
        let priority = if queue == Queue::Halo { urgent } else { usual };
        // SAFETY: the pointer is to a local.
        let handle = unsafe { fetch!(driver.library, cuStreamCreateWithPriority(NON_BLOCKING, priority)) }?;
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let id = OPENED.fetch_add(1, Ordering::Relaxed);
        Ok(Self { driver, id, handle, kept: Vec::new(), pending: VecDeque::new(), fences: 0, fault: None })
    }

    /// Makes later work wait for a fence. No stream may be reaped during the call, since that recycles events.
    pub(crate) fn wait(&mut self, fence: &Fence) -> Result<()> {
        match fence.outcome.get() {
            Some(outcome) => outcome.clone(),
            None if fence.stream == self.id => Ok(()),
            // SAFETY: the event is live, since its fence has no outcome.
            None => unsafe { call!(self.driver.library, cuStreamWaitEvent(self.handle, Handle(fence.token), 0)) },
        }
    }

    /// # Safety
    ///
    /// Both ranges are on a GPU or pinned, and stay valid until the work has ended.
    pub(crate) unsafe fn copy_raw(&mut self, from: usize, to: usize, length: usize) -> Result<()> {
        if length == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { call!(self.driver.library, cuMemcpyAsync(to, from, length, self.handle)) }
    }

    /// # Safety
    ///
    /// The arguments are those of the kernel, which touches only memory that is [kept](Stream::keep).
    pub unsafe fn launch(&mut self, kernel: Handle, shape: Shape, arguments: &Arguments) -> Result<()> {
        if shape.blocks.contains(&0) {
            return Ok(());
        }
        let Shape { blocks: [a, b, c], threads: [x, y, z] } = shape;
        let library = self.driver.library;
        let pointers = arguments.pointers();
        // SAFETY: the caller's promise. The driver only reads the arguments, before it returns.
        unsafe {
            call!(library, cuLaunchKernel(kernel, a, b, c, x, y, z, 0, self.handle, pointers.as_ptr(), null_mut()))
        }
    }

    pub(crate) fn fence(&mut self) -> Result<Fence> {
        let spare = lock(&self.driver.spare_events).pop();
        // SAFETY: the pointer is to a local.
        let event = spare.map_or_else(|| unsafe { fetch!(self.driver.library, cuEventCreate(WITHOUT_TIMING)) }, Ok)?;
        // SAFETY: the event and the stream are live.
        unsafe { call!(self.driver.library, cuEventRecord(event, self.handle)) }?;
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
        let Driver { library, description, spare_events, .. } = self.driver;
        let fault =
            |name| error!(Device, "{description} has failed with {name}, and cannot be used again by this process");
        let before = self.pending.len();
        while let Some((fence, _)) = self.pending.front() {
            let event = Handle(fence.token);
            // SAFETY: the event is live until it is recycled here.
            let outcome = match unsafe { (library.cuEventQuery)(event) } {
                NOT_READY => break,
                0 => Ok(()),
                code => Err(self.fault.get_or_insert_with(|| fence.failure(fault(library.name_of(code)))).clone()),
            };
            let _set_only_here = fence.outcome.set(outcome);
            lock(spare_events).push(event);
            self.pending.pop_front();
        }
        before - self.pending.len()
    }
}

/// Only a job that has failed leaves work to wait for.
impl Drop for CudaStream {
    fn drop(&mut self) {
        let binding = self.driver.bind();
        if binding.is_ok() {
            // SAFETY: the stream is live, and is not used again. The codes could only say that the GPU has failed.
            unsafe {
                (self.driver.library.cuStreamSynchronize)(self.handle);
                (self.driver.library.cuStreamDestroy_v2)(self.handle);
            }
        }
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
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the memory is checked and kept.
        unsafe { call!(self.driver.library, cuMemsetD8Async(memory.at(bytes.clone()), 0, bytes.len(), self.handle)) }
    }

    fn keep(&mut self, memory: &Memory) {
        self.kept.push(memory.owner().clone());
    }

    fn raw(&self) -> Option<usize> {
        Some(self.handle.0)
    }
}
