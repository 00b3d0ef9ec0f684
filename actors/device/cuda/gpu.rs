//! One rank's use of a GPU: its streams, its pools and its kernels.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::interface::{self, Driver, Handle, Location, Unusable};
use super::pool::Pool;
use super::stream::Stream;
use super::{Block, Fence, Lane};
use crate::actors::device::Lease;
use crate::error::{Error, Result};
use crate::runtime::{Home, Poller};
use crate::sync::lock;

/// With more than this many fences in a lane, new work waits. The driver would block once its own queue is full.
const BACKLOG: usize = 64;

/// The most pinned memory that is kept spare when more has to be pinned.
const SPARE_PINNED: u64 = 1 << 30;

pub(crate) struct Gpu {
    /// This rank's part of its memory.
    pub share: u64,
    driver: &'static dyn Driver,
    pub(super) home: Arc<Home>,
    /// In the order of the lanes.
    streams: Mutex<Vec<Stream>>,
    /// The fences that are not passed. While there is one, the rank is held.
    pending: AtomicUsize,
    has_begun: AtomicBool,
    memory: Arc<Pool>,
    pinned: Arc<Pool>,
    kernels: Mutex<FxHashMap<u128, Handle>>,
}

impl Gpu {
    /// The first in a process waits for the driver to start.
    pub fn open(home: &Arc<Home>) -> Result<Arc<Self>, Unusable> {
        let (driver, gpus) = interface::open(home.place_on_host())?;
        let streams = Lane::ALL.into_iter().map(|lane| Stream::open(driver, lane)).collect::<Result<_>>();
        Ok(Arc::new(Self {
            share: driver.memory() / (home.job.host.ranks - home.place_on_host() % gpus).div_ceil(gpus) as u64,
            driver,
            home: home.clone(),
            streams: Mutex::new(streams.map_err(|cause| Unusable { cause: cause.to_string(), has_driver: true })?),
            pending: AtomicUsize::new(0),
            has_begun: AtomicBool::new(false),
            memory: Pool::new(driver, Location::Gpu),
            pinned: Pool::new(driver, Location::Pinned),
            kernels: Mutex::default(),
        }))
    }

    pub fn description(&self) -> String {
        self.driver.description().into()
    }

    /// Enqueues work of an operation, after the operations before it and after these fences.
    pub fn run(
        &self,
        lease: &Lease,
        lane: Lane,
        after: &[Fence],
        work: impl FnOnce(&mut Stream) -> Result<()>,
    ) -> Result<Fence> {
        let (fence, outcome) = self.enqueue(lane, |stream| {
            lease.earlier.iter().chain(after).try_for_each(|fence| stream.wait(fence))?;
            work(stream)
        })?;
        lease.leave(fence.clone());
        outcome.map(|()| fence)
    }

    /// Work that fails halfway gets a fence too, since some of it may be under way.
    pub(super) fn enqueue<R>(&self, lane: Lane, work: impl FnOnce(&mut Stream) -> R) -> Result<(Fence, R)> {
        self.driver.bind()?;
        let stream = &mut lock(&self.streams)[lane as usize];
        let (outcome, fence) = (work(stream), stream.fence()?);
        self.has_begun.store(true, Ordering::Relaxed);
        if self.pending.fetch_add(1, Ordering::SeqCst) == 0 {
            self.home.hold();
            self.home.wake_progress();
        }
        Ok((fence, outcome))
    }

    pub async fn room(&self, lane: Lane) -> Result<()> {
        while let Some(fence) = { lock(&self.streams)[lane as usize].earlier_fence(BACKLOG) } {
            fence.passed().await?;
        }
        Ok(())
    }

    /// `room` is what the rank may still hold, these bytes included.
    pub fn zeroed(&self, bytes: usize, room: u64) -> Result<(Arc<Block>, Fence)> {
        let block = self.memory.take(bytes, room.saturating_sub(bytes as u64))?;
        let (fence, outcome) = self.enqueue(Lane::Fresh, |stream| stream.clear(&block, 0..bytes))?;
        outcome.map(|()| (block, fence))
    }

    /// A little memory for ranktor's own use.
    pub fn scratch(&self, bytes: usize) -> Result<Arc<Block>> {
        self.memory.take(bytes, u64::MAX)
    }

    pub async fn pinned(&self, bytes: usize) -> Result<Arc<Block>> {
        if let Some(block) = self.pinned.reuse(bytes) {
            return Ok(block);
        }
        let pool = self.pinned.clone();
        let block = elsewhere(move || pool.take(bytes, SPARE_PINNED)).await;
        block.map_err(|cause| {
            cause.and(format_args!("; {} of the host's memory were to be pinned", bytesize::ByteSize(bytes as u64)))
        })
    }

    /// `key` stands for the source and the name, which are made only the first time.
    pub async fn kernel(&self, key: impl std::hash::Hash, text: impl FnOnce() -> (String, String)) -> Result<Handle> {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        key.hash(&mut hasher);
        if let Some(&kernel) = lock(&self.kernels).get(&hasher.digest128()) {
            return Ok(kernel);
        }
        let (driver, (source, name)) = (self.driver, text());
        let kernel = elsewhere(move || driver.load(&source, &name)).await?;
        lock(&self.kernels).insert(hasher.digest128(), kernel);
        Ok(kernel)
    }
}

async fn elsewhere<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::ended())?
}

impl Poller for Gpu {
    fn poll(&self) -> bool {
        if !self.is_busy() {
            return false;
        }
        let _its_events_say_so_too = self.driver.bind();
        let passed: usize = lock(&self.streams).iter_mut().map(Stream::reap).sum();
        if passed > 0 && self.pending.fetch_sub(passed, Ordering::SeqCst) == passed {
            self.home.release();
        }
        self.has_begun.swap(false, Ordering::Relaxed) || passed > 0
    }

    fn is_busy(&self) -> bool {
        self.pending.load(Ordering::SeqCst) > 0
    }
}
