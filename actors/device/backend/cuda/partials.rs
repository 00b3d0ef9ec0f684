//! A reduction on a GPU: each thread of a sweep leaves a partial result, and these are folded in a fixed order.

use super::expression::{binary, name};
use super::gpu::Gpu;
use super::interface::DriverHandle;
use super::stream::CudaStream;
use crate::actors::device::backend::arguments::{Arguments, Shape};
use crate::actors::device::backend::interface::Stream;
use crate::actors::device::backend::memory::Memory;
use crate::actors::kernel::Fold;
use crate::base::Result;

/// Each round folds this many partial results into one.
const FAN_IN: usize = 64;
const THREADS: usize = 64;

pub(crate) struct ThreadPartials {
    pub fold: Fold,
    pub block: Memory,
    kernel: DriverHandle,
}

impl ThreadPartials {
    pub async fn new(gpu: &Gpu, fold: Fold, most: usize) -> Result<Self> {
        let source = || {
            let own = name(fold.of);
            let combined = binary(fold.of, fold.operation, "a", "b");
            (format!("typedef {own} T;\n#define COMBINED ({combined})\n{}", include_str!("partials.cu")), "fold".into())
        };
        let kernel = gpu.kernel((fold.of, fold.operation), source).await?;
        Ok(Self { fold, kernel, block: gpu.block(most.max(1) * fold.of.size).await? })
    }

    /// Folds `count` partial results into the first.
    pub fn fold(&self, stream: &mut CudaStream, mut count: usize) -> Result<()> {
        loop {
            let left = count.div_ceil(FAN_IN).max(1);
            let mut arguments = Arguments::default();
            let start = self.block.at(0..count.max(1) * self.fold.of.size) as u64;
            [start, count as u64, left as u64, self.fold.neutral].into_iter().for_each(|word| arguments.push(word));
            let shape = Shape { blocks: [left.div_ceil(THREADS) as u32, 1, 1], threads: [THREADS as u32, 1, 1] };
            stream.keep(&self.block);
            // SAFETY: the arguments are those of `partials.cu`, and the block was just checked.
            unsafe { stream.launch(self.kernel, shape, &arguments) }?;
            if left == 1 {
                return Ok(());
            }
            count = left;
        }
    }
}
