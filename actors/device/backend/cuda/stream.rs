//! The streams of a rank, and the fences that tell how far each has got.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::SetOnce;

use super::interface::{Arguments, Driver, DriverHandle, Shape};
use super::pool::Block;
use crate::base::{Error, Result, SourceLine};
use crate::rank::RankState;

/// Work in different lanes overlaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Upload,
    Download,
    Compute,
    /// It goes before the others.
    Halo,
    /// Zeroes new memory, which should not wait for other buffers' work.
    Fresh,
}

impl Lane {
    pub(crate) const ALL: [Self; 5] = [Self::Upload, Self::Download, Self::Compute, Self::Halo, Self::Fresh];
}

/// A point in a lane, which is passed when the work before it has ended.
#[derive(Clone)]
pub(crate) struct Fence(Arc<Point>);

struct Point {
    stream: u64,
    number: u64,
    /// Live until there is an outcome.
    event: DriverHandle,
    outcome: SetOnce<Result<()>>,
    /// Of an operation that may never be awaited.
    line: OnceLock<SourceLine>,
}

impl Point {
    fn failure(&self, fault: Error) -> Error {
        match (RankState::current(), self.line.get()) {
            (Some(rank_state), Some(line)) => rank_state.handle.must_be_awaited(fault, line),
            _ => fault,
        }
    }
}

impl Fence {
    pub fn has_passed(&self) -> bool {
        self.0.outcome.initialized()
    }

    /// Whether passing this means that `other` is passed too.
    pub fn follows(&self, other: &Self) -> bool {
        self.0.stream == other.0.stream && self.0.number >= other.0.number
    }

    pub fn name(&self, line: &SourceLine) {
        self.0.line.get_or_init(|| line.clone());
    }

    pub async fn passed(&self) -> Result<()> {
        self.0.outcome.wait().await.clone()
    }
}

pub(crate) async fn passed(fences: Vec<Fence>) -> Result<()> {
    for fence in fences {
        fence.passed().await?;
    }
    Ok(())
}

/// Memory that enqueued work uses.
type Kept = Vec<Arc<dyn Send + Sync>>;

pub(crate) struct CudaStream {
    driver: &'static dyn Driver,
    /// Unique in the process, since an event may outlive its job.
    id: u64,
    handle: DriverHandle,
    /// By the work since the last fence.
    kept: Kept,
    pending: VecDeque<(Fence, Kept)>,
    fences: u64,
    /// All work after a fault fails for the same cause.
    fault: Option<Error>,
}

impl CudaStream {
    pub(crate) fn open(driver: &'static dyn Driver, lane: Lane) -> Result<Self> {
        let handle = driver.open_stream(lane == Lane::Halo)?;
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let id = OPENED.fetch_add(1, Ordering::Relaxed);
        Ok(Self { driver, id, handle, kept: Vec::new(), pending: VecDeque::new(), fences: 0, fault: None })
    }

    /// The `CUstream`.
    pub fn raw(&self) -> usize {
        self.handle.0
    }

    /// No stream may be reaped meanwhile.
    pub(crate) fn wait(&mut self, fence: &Fence) -> Result<()> {
        match fence.0.outcome.get() {
            Some(outcome) => outcome.clone(),
            None if fence.0.stream == self.id => Ok(()),
            // SAFETY: the event is live, since its fence has no outcome.
            None => unsafe { self.driver.wait(self.handle, fence.0.event) },
        }
    }

    /// The block lives until the next fence is passed.
    pub fn keep(&mut self, block: &Arc<Block>) {
        self.kept.push(block.clone());
    }

    pub fn copy(&mut self, from: &Arc<Block>, bytes: Range<usize>, to: &Arc<Block>, offset: usize) -> Result<()> {
        self.keep(from);
        self.keep(to);
        // SAFETY: both are checked and kept.
        unsafe { self.copy_raw(from.at(bytes.clone()), to.at(offset..offset + bytes.len()), bytes.len()) }
    }

    /// The bytes are pinned.
    pub(crate) fn upload(&mut self, bytes: &Bytes, to: &Arc<Block>, offset: usize) -> Result<()> {
        self.kept.push(Arc::new(bytes.clone()));
        self.keep(to);
        // SAFETY: both are checked and kept.
        unsafe { self.copy_raw(bytes.as_ptr().expose_provenance(), to.at(offset..offset + bytes.len()), bytes.len()) }
    }

    /// # Safety
    ///
    /// That of [`Driver::copy`].
    pub(crate) unsafe fn copy_raw(&mut self, from: usize, to: usize, length: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        if length == 0 { Ok(()) } else { unsafe { self.driver.copy(self.handle, from, to, length) } }
    }

    pub fn clear(&mut self, block: &Arc<Block>, bytes: Range<usize>) -> Result<()> {
        self.keep(block);
        let length = bytes.len();
        // SAFETY: it is checked and kept.
        if length == 0 { Ok(()) } else { unsafe { self.driver.clear(self.handle, block.at(bytes), length) } }
    }

    /// # Safety
    ///
    /// The arguments are those of the kernel, which touches only memory that is [kept](Self::keep).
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
        let (outcome, line) = (SetOnce::new(), OnceLock::new());
        let fence = Fence(Arc::new(Point { stream: self.id, number: self.fences, event, outcome, line }));
        self.pending.push_back((fence.clone(), std::mem::take(&mut self.kept)));
        Ok(fence)
    }

    /// The fence that is this many before the last, unless it is passed.
    pub(crate) fn earlier_fence(&self, distance: usize) -> Option<Fence> {
        self.pending.iter().rev().nth(distance).map(|(fence, _)| fence.clone())
    }

    /// Settles the fences that are passed, and gives their number.
    pub(crate) fn reap(&mut self) -> usize {
        let before = self.pending.len();
        while let Some((Fence(point), _)) = self.pending.front() {
            // SAFETY: the event is live until it is recycled here.
            unsafe {
                let Some(outcome) = self.driver.has_passed(point.event).map(|is| is.then_some(())).transpose() else {
                    break;
                };
                let outcome = outcome.map_err(|fault| self.fault.get_or_insert_with(|| point.failure(fault)).clone());
                let _set_only_here = point.outcome.set(outcome);
                self.driver.recycle(point.event);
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
