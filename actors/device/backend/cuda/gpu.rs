//! One rank's use of a GPU: its streams, its pools and its kernels.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::interface::{Binding, Driver, DriverHandle, MemoryKind, Unusable};
use super::open::open_driver;
use super::pool::Pool;
use super::stream::CudaStream;
use crate::actors::device::backend::fence::Fence;
use crate::actors::device::backend::interface::{Queue, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::base::{Error, Result, lock};
use crate::bridge::Poller;
use crate::rank::{RankHandle, RankState};

/// With more than this many fences in a queue, new work waits. The driver would block once its own queue is full.
const BACKLOG: usize = 64;

/// A rank's pools keep at most its share of the GPU's or the host's memory, divided by this.
const SPARE_PART: u64 = 4;

pub(crate) struct Gpu {
    driver: &'static dyn Driver,
    pub(crate) handle: Arc<RankHandle>,

    /// One stream for each queue, in the order of [`Queue::ALL`].
    streams: Mutex<Vec<CudaStream>>,
    admission: [tokio::sync::Mutex<()>; Queue::ALL.len()],
    /// The number of fences that are not passed. While there is one, the rank is not quiescent.
    pending: AtomicUsize,
    has_begun: AtomicBool,
    memory: Arc<Pool>,
    pinned: Arc<Pool>,
    kernels: Mutex<FxHashMap<u128, DriverHandle>>,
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
            memory: Pool::new(driver, MemoryKind::Gpu, spare(driver.memory())),
            pinned: Pool::new(driver, MemoryKind::Pinned, spare(host.memory)),
            kernels: Mutex::default(),
            binding: Mutex::default(),
        }))
    }

    pub fn memory(&self) -> u64 {
        self.driver.memory()
    }

    pub fn description(&self) -> String {
        self.driver.description().into()
    }

    /// Work that fails halfway gets a fence too, since some of it may be under way.
    pub(crate) fn with_stream<R>(&self, queue: Queue, work: impl FnOnce(&mut CudaStream) -> R) -> Result<(Fence, R)> {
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
        Ok((fence, outcome))
    }

    /// Waits, first come first served, until the queue can take more work. Later callers wait while the guard lives.
    pub async fn wait_for_room(&self, queue: Queue) -> Result<tokio::sync::MutexGuard<'_, ()>> {
        let guard = self.admission[queue as usize].lock().await;
        while let Some(fence) = { lock(&self.streams)[queue as usize].earlier_fence(BACKLOG) } {
            fence.passed().await?;
        }
        Ok(guard)
    }

    pub fn zeroed(&self, bytes: usize) -> Result<(Memory, Fence)> {
        let block = self.memory.reuse(bytes).map_or_else(|| self.memory.allocate(bytes), Ok)?;
        // SAFETY: nobody else has the block yet, and its users wait for the fence.
        let (fence, outcome) = self.with_stream(Queue::Fresh, |stream| unsafe { stream.clear(&block, 0..bytes) })?;
        outcome.map(|()| (block, fence))
    }

    pub async fn empty_pool(&self) -> Result<()> {
        let pool = self.memory.clone();
        tokio::task::spawn_blocking(move || pool.empty()).await.map_err(|_| Error::ended())
    }

    pub async fn block(&self, bytes: usize) -> Result<Memory> {
        take(&self.memory, bytes, "the GPU's memory for halos or tables").await
    }

    /// Uploads a table that kernels read, and waits until it is there.
    pub async fn upload_table(&self, bytes: &[u8]) -> Result<Memory> {
        let staged = self.pinned(bytes.len()).await?;
        let block = self.block(bytes.len()).await?;
        // SAFETY: nobody else has either block before the fence is passed.
        let (fence, outcome) = self.with_stream(Queue::Fresh, |stream| unsafe {
            staged.slice_mut(0..bytes.len()).copy_from_slice(bytes);
            stream.copy(&staged, 0..bytes.len(), &block, 0)
        })?;
        outcome.and(fence.passed().await).map(|()| block)
    }

    pub async fn pinned(&self, bytes: usize) -> Result<Memory> {
        let holders = "; it is held by what `read` and `pinned` have given, by views, and by the plans of halos";
        take(&self.pinned, bytes, "pinned memory").await.map_err(|cause| cause.and(holders))
    }

    /// Returns pinned memory, and blocks the thread unless the pool has a spare block.
    pub(crate) fn pinned_now(&self, bytes: usize) -> Result<Memory> {
        self.pinned.reuse(bytes).map_or_else(|| self.pinned.allocate(bytes), Ok)
    }

    /// Returns a compiled kernel. `key` identifies its source and name, so `text` is called only the first time.
    pub async fn kernel(
        &self,
        key: impl std::hash::Hash,
        text: impl FnOnce() -> (String, String),
    ) -> Result<DriverHandle> {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        key.hash(&mut hasher);
        if let Some(&kernel) = lock(&self.kernels).get(&hasher.digest128()) {
            return Ok(kernel);
        }
        let driver = self.driver;
        let (source, name) = text();
        let kernel = offload(move || driver.load(&source, &name)).await?;
        lock(&self.kernels).insert(hasher.digest128(), kernel);
        Ok(kernel)
    }
}

async fn take(pool: &Arc<Pool>, bytes: usize, what: &str) -> Result<Memory> {
    if let Some(block) = pool.reuse(bytes) {
        return Ok(block);
    }
    let pool = pool.clone();
    let block = offload(move || pool.allocate(bytes).inspect_err(|_| pool.empty()).or_else(|_| pool.allocate(bytes)));
    block.await.map_err(|cause| cause.and(format_args!("; {} of {what} were needed", bytesize::ByteSize(bytes as u64))))
}

async fn offload<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::ended())?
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
