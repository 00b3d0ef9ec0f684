//! What a back end has to provide.
//!
//! Every method checks the bounds of the memory that it is given. The `unsafe` ones share this contract: until the work
//! has ended, nothing else uses the bytes that it writes, and nothing writes those that it reads.

use std::any::Any;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::copies::{BoxCopies, RowCopy};
use super::fence::Fence;
use super::memory::Memory;
use super::native::{NativeLoop, NativeRows, SweepOrigin};
use super::row_passes::RowPass;
use crate::actors::geometry::{BoxCopy, CellBox, Strided};
use crate::actors::kernel::{Addressing, Partial, RowOperand, RowTrace, Trace};
use crate::base::Result;
use crate::rank::Cache;
use crate::transport::DeviceCopier;

pub(crate) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

pub(super) type StreamWork<'a> = &'a mut dyn FnMut(&mut dyn Stream);

/// Work in one queue runs in order, and work in different queues may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    Upload,
    Download,
    Compute,
    /// This queue has priority over the others.
    Halo,
    /// This queue initialises new memory, which should not wait for the work on other buffers.
    Fresh,
}

impl Queue {
    pub const ALL: [Self; 5] = [Self::Upload, Self::Download, Self::Compute, Self::Halo, Self::Fresh];
}

/// What planners have to know in order to make good use of a back end.
#[derive(Clone, Copy)]
pub(crate) struct Properties {
    /// Work occupies the rank's thread, so long work has to be cut into pieces between which the actors run.
    pub blocks_thread: bool,
    /// The boxes of one copy may be copied in any order, so none may depend on another.
    pub reorders_copies: bool,
    /// A kernel's accesses run in their order even if two operands share memory, as streaming in place needs.
    pub allows_aliasing: bool,
    /// The cache that temporal blocking can use.
    pub cache: Option<Cache>,
    /// This many consecutive rows share a list of neighbours. The number is a power of two.
    pub group_rows: usize,
    /// The device's memory is the host's.
    pub is_on_host: bool,
}

pub(crate) trait Backend: Send + Sync {
    fn properties(&self) -> Properties;

    /// Allocates memory for a buffer, which is zero once the fence is passed.
    fn allocate(&self, bytes: usize) -> Result<(Memory, Option<Fence>)>;

    /// Like [`Self::allocate`], but does not block the thread.
    fn allocate_later(&self, bytes: usize) -> Pending<'_, (Memory, Option<Fence>)> {
        Box::pin(std::future::ready(self.allocate(bytes)))
    }

    /// Frees the memory that is kept for reuse. Returns `None` if the back end keeps none.
    fn free_spare(&self) -> Option<Pending<'_, ()>> {
        None
    }

    /// Allocates memory with any contents, for ranktor's own use.
    fn scratch(&self, bytes: usize) -> Pending<'_, Memory>;

    /// Like [`Self::scratch`], for memory that both the host and the device can touch.
    fn host_scratch(&self, bytes: usize) -> Pending<'_, Memory>;

    /// Like [`Self::host_scratch`], but blocks the thread.
    fn host_scratch_now(&self, bytes: usize) -> Result<Memory>;

    /// Blocks the thread until the fence is passed.
    fn block_until(&self, _: &Fence) -> Result<()> {
        Ok(())
    }

    /// Returns memory that holds these bytes.
    fn constants<'a>(&'a self, bytes: &'a [u8]) -> Pending<'a, Memory>;

    /// Whether a stream can copy from these bytes in place, with no staging buffer.
    fn can_read(&self, bytes: &[u8]) -> bool;

    /// What a transport needs in order to send from memory that is not on the host.
    fn copier(self: Arc<Self>) -> Option<Arc<dyn DeviceCopier>> {
        None
    }

    /// There is at least one box.
    fn prepare_boxes<'a>(&'a self, copies: &'a BoxCopies) -> Pending<'a, Box<dyn CopyKernel>>;

    fn prepare_rows<'a>(&'a self, rows: &'a RowCopy) -> Pending<'a, Box<dyn CopyKernel>>;

    /// In one step the kernel runs at most once on each of `boxes`, or on their tiles if work blocks the thread. Its
    /// largest operand has this many `elements`.
    fn prepare_sweep<'a>(
        &'a self,
        kernel: KernelCode<'a>,
        elements: usize,
        boxes: &'a [CellBox],
    ) -> Pending<'a, Box<dyn Sweep + 'a>>;

    /// The kernel then runs at most once for each of this many rows, and in one piece unless work blocks the thread.
    fn prepare_row_sweep<'a>(&'a self, kernel: RowCode<'a>, rows: usize) -> Pending<'a, Box<dyn RowSweep + 'a>>;

    fn prepare_row_pass<'a>(&'a self, pass: &'a RowPass) -> Pending<'a, Box<dyn RowPassKernel>>;

    /// Compiles a kernel that the user has written as source. Returns `None` if the back end has no compiler.
    fn compile<'a>(&'a self, _source: &'a str, _name: &'a str) -> Option<Pending<'a, Box<dyn SourceKernel>>> {
        None
    }

    /// Waits until a queue can take more work. Later callers wait while the guard lives. Returns `None` if the back end
    /// has no queues that can fill.
    fn room(&self, _: Queue) -> Option<Pending<'_, MutexGuard<'_, ()>>> {
        None
    }

    /// Calls `work` once, with a stream whose work begins after the fences. Returns the fence that ends that work, or
    /// `None` if it has ended already.
    fn enqueue(&self, queue: Queue, after: [&[Fence]; 2], work: StreamWork) -> Result<Option<Fence>>;
}

/// A stream keeps the memory that it is given alive until its work has ended.
pub(crate) trait Stream: Any {
    unsafe fn copy(&mut self, from: &Memory, bytes: Range<usize>, to: &Memory, offset: usize) -> Result<()>;

    unsafe fn clear(&mut self, memory: &Memory, bytes: Range<usize>) -> Result<()>;

    /// Copies one box of elements of this size with no preparation, as temporal blocking does after each tile.
    unsafe fn copy_box(&mut self, from: &Memory, to: &Memory, size: usize, copy: &BoxCopy) -> Result<()> {
        ndarray::indices(copy.shape).into_iter().try_for_each(|(x, y, z)| {
            let [source, target] =
                [copy.from, copy.to].map(|side| side.at([x, y, z].map(|at| at as isize)).first * size);
            // SAFETY: the caller's promise.
            unsafe { self.copy(from, source..source + size, to, target) }
        })
    }

    fn keep(&mut self, _: &Memory) {}

    /// The handle that other libraries take.
    fn raw(&self) -> Option<usize> {
        None
    }
}

/// A prepared copy, pack, unpack or merge.
pub(crate) trait CopyKernel: Send + Sync {
    unsafe fn run(&self, stream: &mut dyn Stream, from: &Memory, to: &Memory) -> Result<()>;
}

/// The blocks of a launch, and the threads of each.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
}

impl Shape {
    /// The number of threads in all.
    pub fn count(self) -> usize {
        self.blocks.into_iter().chain(self.threads).map(|count| count as usize).product()
    }
}

/// The values of a kernel's parameters.
#[derive(Default)]
pub(crate) struct Arguments {
    words: Vec<u64>,
    starts: Vec<usize>,
}

impl Arguments {
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        let start = self.words.len();
        self.starts.push(start);
        self.words.resize(start + bytes.len().div_ceil(8), 0);
        bytemuck::cast_slice_mut(&mut self.words[start..])[..bytes.len()].copy_from_slice(bytes);
    }

    /// Appends an address, a count or a plain number.
    pub fn push(&mut self, word: u64) {
        self.starts.push(self.words.len());
        self.words.push(word);
    }

    pub(crate) fn pointers(&self) -> Vec<*const u64> {
        self.starts.iter().map(|&start| self.words[start..].as_ptr()).collect()
    }
}

/// A kernel that is compiled from source.
pub(crate) trait SourceKernel {
    /// # Safety
    ///
    /// The arguments are those of the kernel, which touches only memory that the stream [keeps](Stream::keep).
    unsafe fn launch(&self, stream: &mut dyn Stream, shape: Shape, arguments: &Arguments) -> Result<()>;
}

/// A user's kernel, in both forms that a back end can run, and where its indices and steps start.
#[derive(Clone, Copy)]
pub(crate) struct KernelCode<'a> {
    pub name: &'static str,
    pub trace: &'a Trace,
    pub native: &'a dyn NativeLoop,
    pub first: SweepOrigin,
}

impl KernelCode<'_> {
    /// Returns the origin in a step, which is counted from the first.
    pub(super) fn origin(&self, step: usize) -> SweepOrigin {
        SweepOrigin { step: self.first.step.wrapping_add(step as i64), ..self.first }
    }
}

/// Where an operand or a table of a kernel is.
pub(crate) struct Placed<'a> {
    pub front: &'a Memory,
    pub back: &'a Memory,
    /// The offset of cell `[0, 0, 0]`, and the strides. The last stride is 1.
    pub origin: Strided,
}

/// A user's kernel, prepared to run over boxes of cells.
pub(crate) trait Sweep {
    /// Resets the reductions.
    fn begin_step(&mut self);

    /// `operands` are those of the trace and then its tables, and `cells` is not empty. The kernel runs over the first
    /// cell, and those at the trace's strides from it.
    unsafe fn run(&mut self, stream: &mut dyn Stream, operands: &[Placed], cells: &CellBox, step: usize) -> Result<()>;

    /// Writes the result of a reduction over the cells since the step began, to the start of the memory. This is called
    /// at most once for each reduction, after the last step.
    unsafe fn store_reduction(&mut self, stream: &mut dyn Stream, number: usize, to: &Memory) -> Result<()>;

    /// Brings the outcome to the host, after the last step. It has the reductions only if `reduces` is set, and those
    /// have not been stored then.
    fn outcome(&mut self, stream: &mut dyn Stream, reduces: bool) -> Result<ReadOutcome>;
}

/// A kernel over rows, in both forms that a back end can run.
#[derive(Clone, Copy)]
pub(crate) struct RowCode<'a> {
    pub name: &'static str,
    pub trace: &'a RowTrace,
    pub native: &'a dyn NativeRows,
}

/// The first bytes of some memory, which are one operand of a kernel over rows.
pub(crate) struct RowMemory<'a> {
    pub memory: &'a Memory,
    pub bytes: usize,
}

impl RowCode<'_> {
    /// Checks that the operands have these rows, and returns the number of rows that each has.
    pub(super) fn lengths(&self, operands: &[RowMemory], rows: &Range<usize>, group_rows: usize) -> Vec<usize> {
        assert_eq!(operands.len(), self.trace.operands.len());
        let length = |(traced, operand): (&RowOperand, &RowMemory)| {
            operand.memory.at(0..operand.bytes);
            let length = operand.bytes.checked_div(traced.access.row_bytes()).unwrap_or(usize::MAX);
            let needed = match traced.access.addressing {
                Addressing::Row => rows.end,
                Addressing::Spans => rows.end.div_ceil(group_rows),
                _ => 0,
            };
            assert!(needed <= length, "rows beyond the buffer");
            length
        };
        self.trace.operands.iter().zip(operands).map(length).collect()
    }
}

/// A kernel that is prepared to run over rows.
pub(crate) trait RowSweep {
    /// `operands` are those of the trace. If the kernel has a list, the rows start with a group.
    unsafe fn run(&mut self, stream: &mut dyn Stream, operands: &[RowMemory], rows: Range<usize>) -> Result<()>;

    /// Brings the outcome to the host, after the last rows. Its `missed_table` is an operand.
    fn outcome(&mut self, stream: &mut dyn Stream) -> Result<ReadOutcome>;
}

/// A prepared [`RowPass`].
pub(crate) trait RowPassKernel {
    /// No operand that the pass writes is the same memory as another.
    unsafe fn run(&self, stream: &mut dyn Stream, operands: &[&Memory]) -> Result<()>;
}

pub(crate) struct SweepOutcome {
    /// The result of each reduction, over the cells of the last step.
    pub partials: Vec<Partial>,
    /// The first table that a lookup of any step has been outside of.
    pub missed_table: Option<usize>,
}

/// Call this only after the stream's work has ended.
pub(crate) type ReadOutcome = Box<dyn FnOnce() -> SweepOutcome>;
