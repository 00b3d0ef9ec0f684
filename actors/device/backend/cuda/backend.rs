//! A GPU as a [`Backend`].

use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::copies::CopyLaunch;
use super::driver::offload;
use super::gpu::Gpu;
use super::library::Handle;
use super::pool::is_pinned;
use super::row_passes::CudaPass;
use super::row_source::GROUP_ROWS;
use super::row_sweep::CudaRowSweep;
use super::stream::CudaStream;
use super::sweep::CudaSweep;
use crate::actors::device::backend::copies::{BoxCopies, RowCopy};
use crate::actors::device::backend::fence::Fence;
use crate::actors::device::backend::interface::{
    Arguments, Backend, CopyKernel, KernelCode, Pending, Properties, Queue, RowCode, RowPassKernel, RowSweep, Shape,
    SourceKernel, Stream, StreamWork, Sweep,
};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::row_passes::RowPass;
use crate::actors::geometry::CellBox;
use crate::base::Result;
use crate::bridge::Poller;
use crate::observe::Activity;
use crate::transport::DeviceCopier;

impl Gpu {
    fn cleared(&self, block: Memory) -> Result<(Memory, Option<Fence>)> {
        // SAFETY: nobody else has the block yet, and its users wait for the fence.
        let fence = self.with_stream(Queue::Fresh, |stream| unsafe { stream.clear(&block, 0..block.len()) })?;
        Ok((block, Some(fence)))
    }
}

impl Backend for Gpu {
    fn properties(&self) -> Properties {
        Properties {
            blocks_thread: false,
            reorders_copies: true,
            allows_aliasing: false,
            cache: None,
            group_rows: GROUP_ROWS,
            is_on_host: false,
        }
    }

    fn allocate(&self, bytes: usize) -> Result<(Memory, Option<Fence>)> {
        self.cleared(self.memory.take_now(bytes)?)
    }

    fn allocate_later(&self, bytes: usize) -> Pending<'_, (Memory, Option<Fence>)> {
        Box::pin(async move { self.cleared(self.memory.take_later(bytes).await?) })
    }

    fn free_spare(&self) -> Option<Pending<'_, ()>> {
        let pool = self.memory.clone();
        Some(Box::pin(offload(move || pool.empty())))
    }

    fn scratch(&self, bytes: usize) -> Pending<'_, Memory> {
        Box::pin(self.memory.take(bytes, "the GPU's memory for halos or tables"))
    }

    fn host_scratch(&self, bytes: usize) -> Pending<'_, Memory> {
        let holders = "; it is held by what `read` and `pinned` have given, by views, and by the plans of halos";
        Box::pin(async move { self.pinned.take(bytes, "pinned memory").await.map_err(|cause| cause.and(holders)) })
    }

    fn host_scratch_now(&self, bytes: usize) -> Result<Memory> {
        self.pinned.take_now(bytes)
    }

    fn block_until(&self, fence: &Fence) -> Result<()> {
        loop {
            self.poll();
            match fence.outcome.get() {
                Some(outcome) => return outcome.clone(),
                None => std::thread::yield_now(),
            }
        }
    }

    fn constants<'a>(&'a self, bytes: &'a [u8]) -> Pending<'a, Memory> {
        Box::pin(async {
            let staged = self.host_scratch(bytes.len()).await?;
            let block = self.scratch(bytes.len()).await?;
            // SAFETY: nobody else has either block before the fence is passed.
            let fence = self.with_stream(Queue::Fresh, |stream| unsafe {
                staged.slice_mut(0..bytes.len()).copy_from_slice(bytes);
                stream.copy(&staged, 0..bytes.len(), &block, 0)
            })?;
            fence.passed().await.map(|()| block)
        })
    }

    fn can_read(&self, bytes: &[u8]) -> bool {
        is_pinned(bytes)
    }

    fn copier(self: Arc<Self>) -> Option<Arc<dyn DeviceCopier>> {
        Some(self)
    }

    fn prepare_boxes<'a>(&'a self, copies: &'a BoxCopies) -> Pending<'a, Box<dyn CopyKernel>> {
        Box::pin(async { Ok(Box::new(CopyLaunch::of_boxes(self, copies).await?) as _) })
    }

    fn prepare_rows<'a>(&'a self, rows: &'a RowCopy) -> Pending<'a, Box<dyn CopyKernel>> {
        Box::pin(async { Ok(Box::new(CopyLaunch::of_rows(self, rows).await?) as _) })
    }

    fn prepare_sweep<'a>(
        &'a self,
        kernel: KernelCode<'a>,
        elements: usize,
        boxes: &'a [CellBox],
    ) -> Pending<'a, Box<dyn Sweep + 'a>> {
        Box::pin(async move { Ok(Box::new(CudaSweep::new(self, kernel, elements, boxes).await?) as _) })
    }

    fn prepare_row_sweep<'a>(&'a self, kernel: RowCode<'a>, rows: usize) -> Pending<'a, Box<dyn RowSweep + 'a>> {
        Box::pin(async move { Ok(Box::new(CudaRowSweep::new(self, kernel, rows).await?) as _) })
    }

    fn prepare_row_pass<'a>(&'a self, pass: &'a RowPass) -> Pending<'a, Box<dyn RowPassKernel>> {
        Box::pin(async { Ok(Box::new(CudaPass::new(self, pass).await?) as _) })
    }

    fn compile<'a>(&'a self, source: &'a str, name: &'a str) -> Option<Pending<'a, Box<dyn SourceKernel>>> {
        let kernel = self.driver.kernel((source, name), || (source.into(), name.into()));
        Some(Box::pin(async { Ok(Box::new(kernel.await?) as _) }))
    }

    fn room(&self, queue: Queue) -> Option<Pending<'_, MutexGuard<'_, ()>>> {
        Some(Box::pin(self.wait_for_room(queue)))
    }

    fn enqueue(&self, queue: Queue, after: [&[Fence]; 2], work: StreamWork) -> Result<Option<Fence>> {
        let fence = self.with_stream(queue, |stream| {
            after.into_iter().flatten().try_for_each(|fence| stream.wait(fence)).map(|()| work(stream))
        })?;
        if let Some(start) = self.handle.start_span() {
            let handle = self.handle.clone();
            let fence = fence.clone();
            actix::spawn(async move {
                let _its_operation_reports_it = fence.passed().await;
                handle.end_span(Some(start), Activity::Wait, format_args!("the GPU: {queue:?}"));
            });
        }
        Ok(Some(fence))
    }
}

impl SourceKernel for Handle {
    unsafe fn launch(&self, stream: &mut dyn Stream, shape: Shape, arguments: &Arguments) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { CudaStream::of(stream).launch(*self, shape, arguments) }
    }
}
