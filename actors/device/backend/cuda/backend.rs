//! A GPU as a [`Backend`].

use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::boxes::BoxCopies;
use super::gpu::Gpu;
use super::interface::DriverHandle;
use super::pool::is_pinned;
use super::rows::RowMove;
use super::stream::CudaStream;
use super::sweep::CudaSweep;
use crate::actors::device::backend::arguments::{Arguments, Shape};
use crate::actors::device::backend::cells::Cells;
use crate::actors::device::backend::fence::Fence;
use crate::actors::device::backend::interface::{
    Backend, CopyKernel, KernelCode, Pending, Properties, Queue, SourceKernel, Stream, Sweep,
};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::row_copy::RowCopy;
use crate::actors::geometry::{BoxCopy, CellBox};
use crate::base::Result;
use crate::observe::Activity;
use crate::transport::DeviceCopier;

impl Backend for Gpu {
    fn properties(&self) -> Properties {
        Properties { blocks_thread: false, reorders_copies: true, cache: None }
    }

    fn allocate(&self, bytes: usize) -> Result<(Memory, Option<Fence>)> {
        self.zeroed(bytes).map(|(memory, fence)| (memory, Some(fence)))
    }

    fn free_spare(&self) -> Option<Pending<'_, ()>> {
        Some(Box::pin(self.empty_pool()))
    }

    fn scratch(&self, bytes: usize) -> Pending<'_, Memory> {
        Box::pin(self.block(bytes))
    }

    fn host_scratch(&self, bytes: usize) -> Pending<'_, Memory> {
        Box::pin(self.pinned(bytes))
    }

    fn constants<'a>(&'a self, bytes: &'a [u8]) -> Pending<'a, Memory> {
        Box::pin(self.upload_table(bytes))
    }

    fn can_read(&self, bytes: &[u8]) -> bool {
        is_pinned(bytes)
    }

    fn copier(self: Arc<Self>) -> Option<Arc<dyn DeviceCopier>> {
        Some(self)
    }

    fn prepare_boxes<'a>(
        &'a self,
        copies: &'a [(BoxCopy, [usize; 2])],
        cells: Cells,
    ) -> Pending<'a, Box<dyn CopyKernel>> {
        Box::pin(async move { Ok(Box::new(BoxCopies::new(self, copies, cells).await?) as _) })
    }

    fn prepare_rows<'a>(&'a self, rows: &'a RowCopy) -> Pending<'a, Box<dyn CopyKernel>> {
        Box::pin(async { Ok(Box::new(RowMove::new(self, rows).await?) as _) })
    }

    fn prepare_sweep<'a>(&'a self, kernel: KernelCode<'a>, boxes: Vec<CellBox>) -> Pending<'a, Box<dyn Sweep + 'a>> {
        Box::pin(async move { Ok(Box::new(CudaSweep::new(self, kernel.trace, &boxes).await?) as _) })
    }

    fn compile<'a>(&'a self, source: &'a str, name: &'a str) -> Option<Pending<'a, Box<dyn SourceKernel>>> {
        Some(Box::pin(
            async move { Ok(Box::new(self.kernel((source, name), || (source.into(), name.into())).await?) as _) },
        ))
    }

    fn room(&self, queue: Queue) -> Option<Pending<'_, MutexGuard<'_, ()>>> {
        Some(Box::pin(self.wait_for_room(queue)))
    }

    fn enqueue(
        &self,
        queue: Queue,
        after: [&[Fence]; 2],
        work: &mut dyn FnMut(&mut dyn Stream),
    ) -> Result<Option<Fence>> {
        let (fence, outcome) = self.with_stream(queue, |stream| {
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
        outcome.map(|()| Some(fence))
    }
}

impl SourceKernel for DriverHandle {
    unsafe fn launch(&self, stream: &mut dyn Stream, shape: Shape, arguments: &Arguments) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { CudaStream::of(stream).launch(*self, shape, arguments) }
    }
}
