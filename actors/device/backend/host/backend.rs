//! The host as a [`Backend`].

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::copy::copy_box;
use super::row_passes::HostPass;
use super::row_sweep::HostRowSweep;
use super::sweep::HostSweep;
use crate::actors::device::backend::copies::{BoxCopies, Cells, RowCopy, RowDirection};
use crate::actors::device::backend::fence::Fence;
use crate::actors::device::backend::interface::{
    Backend, CopyKernel, KernelCode, Pending, Properties, Queue, RowCode, RowPassKernel, RowSweep, Stream, StreamWork,
    Sweep,
};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::native::LoopKind;
use crate::actors::device::backend::row_passes::RowPass;
use crate::actors::device::merge::Merging;
use crate::actors::geometry::{BoxCopy, CellBox};
use crate::base::{ALIGNMENT, Error, Result, error};
use crate::rank::RankHandle;

pub(crate) struct HostBackend {
    handle: Arc<RankHandle>,
    allocations: AtomicUsize,
    row_loop: LoopKind,
}

impl HostBackend {
    pub fn new(handle: Arc<RankHandle>) -> Self {
        Self { row_loop: LoopKind::for_rows(handle.job.settings.simd), handle, allocations: AtomicUsize::new(0) }
    }
}

fn no_memory(cause: std::io::Error) -> Error {
    error!(Memory, "the system says: {cause}")
}

impl Backend for HostBackend {
    fn properties(&self) -> Properties {
        let settings = &self.handle.job.settings;
        let cache = Some(settings.cache);
        Properties {
            blocks_thread: true,
            reorders_copies: false,
            allows_aliasing: true,
            cache,
            group_rows: self.row_loop.lanes,
            is_on_host: true,
        }
    }

    /// Each buffer starts at a different offset in a page, so that the same cell of two fields does not fall in the
    /// same cache set.
    fn allocate(&self, bytes: usize) -> Result<(Memory, Option<Fence>)> {
        let number = self.allocations.fetch_add(1, Ordering::Relaxed) + 1;
        Ok((Memory::resident(bytes, number * 23 * ALIGNMENT).map_err(no_memory)?, None))
    }

    fn scratch(&self, bytes: usize) -> Pending<'_, Memory> {
        Box::pin(ready(self.host_scratch_now(bytes)))
    }

    fn host_scratch_now(&self, bytes: usize) -> Result<Memory> {
        Memory::on_host(bytes).map_err(|cause| no_memory(cause).after("out of memory: "))
    }

    fn host_scratch(&self, bytes: usize) -> Pending<'_, Memory> {
        self.scratch(bytes)
    }

    fn constants<'a>(&'a self, bytes: &'a [u8]) -> Pending<'a, Memory> {
        Box::pin(async {
            let memory = self.scratch(bytes.len()).await?;
            // SAFETY: nobody else has the memory yet.
            unsafe { memory.slice_mut(0..bytes.len()) }.copy_from_slice(bytes);
            Ok(memory)
        })
    }

    fn can_read(&self, _: &[u8]) -> bool {
        true
    }

    fn prepare_boxes<'a>(&'a self, copies: &'a BoxCopies) -> Pending<'a, Box<dyn CopyKernel>> {
        Box::pin(ready(Ok(Box::new(copies.clone()) as _)))
    }

    fn prepare_rows<'a>(&'a self, rows: &'a RowCopy) -> Pending<'a, Box<dyn CopyKernel>> {
        Box::pin(ready(Ok(Box::new(rows.clone()) as _)))
    }

    fn prepare_sweep<'a>(
        &'a self,
        kernel: KernelCode<'a>,
        _: usize,
        _: &[CellBox],
    ) -> Pending<'a, Box<dyn Sweep + 'a>> {
        Box::pin(ready(Ok(Box::new(HostSweep::new(&self.handle, kernel)) as _)))
    }

    fn prepare_row_sweep<'a>(&'a self, kernel: RowCode<'a>, _: usize) -> Pending<'a, Box<dyn RowSweep + 'a>> {
        Box::pin(ready(Ok(Box::new(HostRowSweep::new(&self.handle, kernel, self.row_loop)) as _)))
    }

    fn prepare_row_pass<'a>(&'a self, pass: &'a RowPass) -> Pending<'a, Box<dyn RowPassKernel>> {
        Box::pin(ready(Ok(Box::new(HostPass(pass.clone(), LoopKind::level(self.handle.job.settings.simd))) as _)))
    }

    fn enqueue(&self, _: Queue, _: [&[Fence]; 2], work: StreamWork) -> Result<Option<Fence>> {
        work(&mut HostStream);
        Ok(None)
    }
}

struct HostStream;

impl Stream for HostStream {
    unsafe fn copy(&mut self, from: &Memory, bytes: Range<usize>, to: &Memory, offset: usize) -> Result<()> {
        // SAFETY: the bounds are checked, and the rest is the caller's promise.
        unsafe { to.pointer(offset..offset + bytes.len()).copy_from(from.pointer(bytes.clone()), bytes.len()) };
        Ok(())
    }

    unsafe fn clear(&mut self, memory: &Memory, bytes: Range<usize>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { memory.slice_mut(bytes) }.fill(0);
        Ok(())
    }

    unsafe fn copy_box(&mut self, from: &Memory, to: &Memory, size: usize, copy: &BoxCopy) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { copy_box((from, 0), (to, 0), Cells::Copied(size), copy) };
        Ok(())
    }
}

impl CopyKernel for BoxCopies {
    unsafe fn run(&self, _: &mut dyn Stream, from: &Memory, to: &Memory) -> Result<()> {
        for (copy, [from_start, to_start]) in &self.boxes {
            // SAFETY: the caller's promise.
            unsafe { copy_box((from, *from_start), (to, *to_start), self.cells, copy) };
        }
        Ok(())
    }
}

impl CopyKernel for RowCopy {
    unsafe fn run(&self, _: &mut dyn Stream, from: &Memory, to: &Memory) -> Result<()> {
        assert!(from.address() != to.address(), "rows are packed into other memory than their own");
        let [from_end, to_end] = self.ends();
        // SAFETY: the two memories differ, and the caller's promise covers both from their start.
        let (from, to) = unsafe { (from.slice(0..from_end), to.slice_mut(0..to_end)) };
        let RowCopy { ref rows, size, slots, direction } = *self;
        match direction {
            RowDirection::Pack => rows.pack(from, size, to, slots),
            RowDirection::Unpack(None) => rows.unpack(to, size, from, slots),
            RowDirection::Unpack(Some(Merging { how, on_host, .. })) => on_host(how, to, rows, from, slots),
        }
        Ok(())
    }
}
