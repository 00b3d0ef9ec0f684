//! One rank's use of a GPU: its streams and its pools, and the copies that it makes for a transport between threads.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::driver::{Binding, Driver, open_driver};
use super::library::Unusable;
use super::pool::{MemoryKind, Pool};
use super::stream::CudaStream;
use crate::actors::device::backend::fence::Fence;
use crate::actors::device::backend::interface::{Queue, Stream};
use crate::base::{Result, lock};
use crate::bridge::Poller;
use crate::rank::{RankHandle, RankState};
use crate::transport::{DeviceCopier, Pointer};

/// With more than this many fences in a queue, new work waits. The driver would block once its own queue is full.
const BACKLOG: usize = 64;

/// A rank's pools keep at most its share of the GPU's or the host's memory, divided by this.
const SPARE_PART: u64 = 4;

pub(crate) struct Gpu {
    pub driver: &'static Driver,
    pub(super) handle: Arc<RankHandle>,
    /// One stream for each queue, in the order of [`Queue::ALL`].
    streams: Mutex<Vec<CudaStream>>,
    admission: [tokio::sync::Mutex<()>; Queue::ALL.len()],
    /// The number of fences that are not passed. While there is one, the rank is not quiescent.
    pending: AtomicUsize,
    has_begun: AtomicBool,
    pub(super) memory: Arc<Pool>,
    pub(super) pinned: Arc<Pool>,
    /// The GPU stays current for as long as the rank has its thread, since an MPI that takes its memory needs that.
    binding: Mutex<Option<Binding>>,
}

impl Gpu {
    /// The first call in a process waits for the driver to start.
    pub fn open(handle: &Arc<RankHandle>) -> Result<Arc<Self>, Unusable> {
        let driver = open_driver(handle.position_on_host().number)?;
        let host = &handle.job.host;
        let spare = |memory: u64| memory / host.ranks as u64 / SPARE_PART;
        let streams = Queue::ALL.into_iter().map(|queue| CudaStream::open(driver, queue)).collect::<Result<_>>();
        Ok(Arc::new(Self {
            admission: Default::default(),
            driver,
            handle: handle.clone(),
            streams: Mutex::new(streams.map_err(|cause| Unusable::present(cause.to_string()))?),
            pending: AtomicUsize::new(0),
            has_begun: AtomicBool::new(false),
            memory: Pool::new(driver, MemoryKind::Gpu, spare(driver.memory)),
            pinned: Pool::new(driver, MemoryKind::Pinned, spare(host.memory)),
            binding: Mutex::default(),
        }))
    }

    /// Work that fails halfway gets a fence too, which keeps its memory while some of it may be under way.
    pub fn with_stream(&self, queue: Queue, work: impl FnOnce(&mut CudaStream) -> Result<()>) -> Result<Fence> {
        let mut binding = Some(self.driver.bind()?);
        if RankState::current().is_some() {
            lock(&self.binding).get_or_insert_with(|| binding.take().expect("it was just made"));
        }
        let stream = &mut lock(&self.streams)[queue as usize];
        let outcome = work(stream);
        let fence = stream.fence()?;
        self.has_begun.store(true, Ordering::Relaxed);
        if self.pending.fetch_add(1, Ordering::SeqCst) == 0 {
            self.handle.hold();
            self.handle.wake_progress();
        }
        outcome.map(|()| fence)
    }

    /// Waits, first come first served, until the queue can take more work. Later callers wait while the guard lives.
    pub async fn wait_for_room(&self, queue: Queue) -> Result<tokio::sync::MutexGuard<'_, ()>> {
        let guard = self.admission[queue as usize].lock().await;
        while let Some(fence) = { lock(&self.streams)[queue as usize].earlier_fence(BACKLOG) } {
            fence.passed().await?;
        }
        Ok(guard)
    }

    /// An end on the host is not pinned, so the bytes go through a pinned staging buffer.
    ///
    /// # Safety
    ///
    /// The contract of [`DeviceCopier::start`] applies.
    unsafe fn start_copy(&self, from: Pointer, to: Pointer, length: usize) -> Result<Box<dyn Fn() -> bool + Send>> {
        let staged = (from.is_on_host || to.is_on_host).then(|| self.pinned.take_now(length)).transpose()?;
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
        let fence = self.with_stream(Queue::Halo, |stream| {
            staged.iter().for_each(|block| stream.keep(block));
            // SAFETY: the caller's promise, and the block is kept.
            unsafe { stream.copy_raw(source, target, length) }
        })?;
        Ok(Box::new(move || {
            let has_passed = fence.has_passed();
            if has_passed && to.is_on_host {
                staged.iter().for_each(|block| on_host(block.address(), to.address));
            }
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

impl Poller for Gpu {
    fn poll(&self) -> bool {
        if !self.is_busy() {
            return false;
        }
        // If binding fails, querying the events reports that too.
        let _binding = self.driver.bind();
        let passed: usize = lock(&self.streams).iter_mut().map(CudaStream::reap).sum();
        if passed > 0 && self.pending.fetch_sub(passed, Ordering::SeqCst) == passed {
            self.handle.release();
        }
        self.has_begun.swap(false, Ordering::Relaxed) || passed > 0
    }

    fn is_busy(&self) -> bool {
        self.pending.load(Ordering::SeqCst) > 0
    }

    fn leave_thread(&self) {
        lock(&self.binding).take();
    }
}
