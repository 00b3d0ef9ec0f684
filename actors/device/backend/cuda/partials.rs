//! The reductions of a kernel on a GPU. Each thread of a sweep leaves a partial result, and more kernels fold those.

use std::ops::Range;

use super::expression::{binary, name};
use super::gpu::Gpu;
use super::library::Handle;
use super::source::EXACT_SUM;
use super::stream::CudaStream;
use crate::actors::device::backend::interface::{Arguments, Backend, Shape, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::actors::kernel::{Fold, Partial};
use crate::base::Result;
use crate::collective::ExactSum;

/// Each round folds this many partial results into one.
const FAN_IN: usize = 64;
const THREADS: usize = 64;
/// The size of an `Expansion` of `exact_sum.cu`.
const EXPANSION_BYTES: usize = 24;
const LIMB_BYTES: usize = size_of::<u64>() * ExactSum::WORDS;

pub(super) struct ThreadPartials {
    pub fold: Fold,
    kernel: Handle,
    block: Memory,
    /// For an exact sum, the shared limbs and then the rounded result.
    limbs: Option<Memory>,
}

impl ThreadPartials {
    /// `most` is the number of threads that one step has at most.
    pub async fn new(gpu: &Gpu, fold: Fold, most: usize) -> Result<Self> {
        let source = || {
            let combined = binary(fold.of, fold.operation, "a", "b");
            let body = match fold.is_exact() {
                true => format!("{EXACT_SUM}{}", include_str!("exact_fold.cu")),
                false => format!("#define COMBINED ({combined})\n{}", include_str!("partials.cu")),
            };
            (format!("typedef {} T;\n{body}", name(fold.of)), "fold".into())
        };
        let kernel = gpu.driver.kernel((fold.of, fold.operation), source).await?;
        let limbs = if fold.is_exact() { Some(gpu.scratch(LIMB_BYTES + fold.of.size).await?) } else { None };
        Ok(Self { fold, kernel, limbs, block: gpu.scratch(most.max(1) * Self::size(fold)).await? })
    }

    /// The size of one thread's result.
    fn size(fold: Fold) -> usize {
        if fold.is_exact() { EXPANSION_BYTES } else { fold.of.size }
    }

    pub fn reset(&self, stream: &mut dyn Stream) -> Result<()> {
        // SAFETY: the limbs are this value's own.
        self.limbs.iter().try_for_each(|limbs| unsafe { stream.clear(limbs, 0..LIMB_BYTES) })
    }

    /// Returns two arguments of a kernel: where these threads leave their results, and the limbs or the neutral value.
    pub fn arguments(&self, stream: &mut dyn Stream, threads: Range<usize>) -> [u64; 2] {
        self.limbs.iter().chain([&self.block]).for_each(|memory| stream.keep(memory));
        let size = Self::size(self.fold);
        let second = self.limbs.as_ref().map_or(self.fold.neutral, |limbs| limbs.address() as u64);
        [self.block.at(threads.start * size..threads.end * size) as u64, second]
    }

    /// Folds the results of this many threads. Call this once for a step.
    pub fn fold(&self, stream: &mut dyn Stream, mut count: usize) -> Result<()> {
        loop {
            let left = count.div_ceil(FAN_IN).max(1);
            let mut arguments = Arguments::default();
            let [start, second] = self.arguments(stream, 0..count.max(1));
            [start, count as u64, left as u64, second].into_iter().for_each(|word| arguments.push(word));
            let shape = Shape { blocks: [left.div_ceil(THREADS) as u32, 1, 1], threads: [THREADS as u32, 1, 1] };
            // SAFETY: the arguments are those of both kernels named `fold`, and the block was just checked.
            unsafe { CudaStream::of(stream).launch(self.kernel, shape, &arguments) }?;
            if left == 1 {
                return Ok(());
            }
            count = left;
        }
    }

    /// Returns where the result is after a fold, either rounded or in the form that [`Self::read`] takes.
    pub fn result(&self, is_rounded: bool) -> (&Memory, Range<usize>) {
        match &self.limbs {
            Some(limbs) if is_rounded => (limbs, LIMB_BYTES..LIMB_BYTES + self.fold.of.size),
            Some(limbs) => (limbs, 0..LIMB_BYTES),
            None => (&self.block, 0..self.fold.of.size),
        }
    }

    pub fn read(fold: Fold, bytes: &[u8]) -> Partial {
        let words: Vec<u64> = bytemuck::pod_collect_to_vec(bytes);
        if fold.is_exact() { Partial::Exact(ExactSum::from_words(&words)) } else { Partial::Word(words[0]) }
    }
}
