//! Runs a traced kernel over boxes of cells on a GPU.

use super::expression::{binary, name};
use super::gpu::Gpu;
use super::library::Handle;
use super::source;
use super::stream::CudaStream;
use crate::actors::device::backend::interface::{Arguments, Backend, KernelCode, Placed, Shape, Stream, Sweep};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::native::SweepOrigin;
use crate::actors::geometry::CellBox;
use crate::actors::kernel::{Fold, Trace};
use crate::base::Result;

const THREADS: usize = 256;
/// A block is no wider than this if it can have several rows, which share their neighbours in the cache.
const WIDTH: usize = 64;
/// The limit along each axis of a launch.
const MOST_BLOCKS: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];
/// The limit on all blocks of a kernel that reduces. This many fill a GPU, and leave few partial results.
const MOST_REDUCING: usize = 2048;
/// Each round of a reduction folds this many partial results into one.
const FAN_IN: usize = 64;
const FOLD_THREADS: usize = 64;

pub(crate) struct CudaSweep<'a> {
    code: KernelCode<'a>,
    kernel: Handle,
    partials: Vec<ThreadPartials>,
    /// How many partial results this step has written so far, for each reduction.
    left: usize,
}

impl<'a> CudaSweep<'a> {
    /// Compiles the kernel, unless the same instructions have run before, with whatever operands and constants. Each
    /// time step will run over `boxes`.
    pub async fn new(gpu: &Gpu, code: KernelCode<'a>, boxes: &[CellBox]) -> Result<Self> {
        let trace = code.trace;
        let kernel =
            gpu.driver.kernel(&trace.program.instructions, || (source::of(trace), source::NAME.into())).await?;
        let most = boxes.iter().map(|cells| shape_for(trace, cells).count()).sum();
        let mut partials = Vec::new();
        for reduced in &trace.reductions {
            partials.push(ThreadPartials::new(gpu, reduced.fold, most).await?);
        }
        Ok(Self { code, kernel, partials, left: 0 })
    }
}

impl Sweep for CudaSweep<'_> {
    fn begin_step(&mut self) {
        self.left = 0;
    }

    unsafe fn store_reduction(&self, stream: &mut dyn Stream, number: usize, to: &Memory, offset: usize) -> Result<()> {
        let partials = &self.partials[number];
        partials.fold(CudaStream::of(stream), self.left)?;
        // SAFETY: the partial results are this sweep's own, and the rest is the caller's promise.
        unsafe { stream.copy(&partials.block, 0..partials.fold.of.size, to, offset) }
    }

    unsafe fn run(&mut self, stream: &mut dyn Stream, operands: &[Placed], cells: &CellBox, step: usize) -> Result<()> {
        let trace = self.code.trace;
        for &(index, step) in &trace.steps {
            let placed = &operands[index];
            let size = trace.operands[index].element_size;
            let elements = placed.origin.at(cells.start()).at(step.offset()).span(cells.shape());
            if step.is_write { placed.back } else { placed.front }.at(elements.start * size..elements.end * size);
        }
        let mut arguments = Arguments::default();
        let shape = shape_for(trace, cells);
        for (placed, traced) in operands.iter().zip(&trace.operands) {
            let sides = [placed.front, placed.back].into_iter().take(1 + usize::from(traced.is_doubled()));
            let first = placed.origin.at(cells.start()).first * traced.element_size;
            for block in sides {
                stream.keep(block);
                arguments.push((block.address() + first) as u64);
            }
            placed.origin.strides[..2].iter().for_each(|&stride| arguments.push(stride as u64));
        }
        for ThreadPartials { fold, block, .. } in &self.partials {
            stream.keep(block);
            arguments.push(block.at(self.left * fold.of.size..(self.left + shape.count()) * fold.of.size) as u64);
            arguments.push(fold.neutral);
        }
        self.left += shape.count();
        trace.program.constants.iter().for_each(|&constant| arguments.push(constant));
        cells.shape().into_iter().for_each(|length| arguments.push(length as u64));
        let SweepOrigin { index, step } = self.code.origin(cells, step);
        index.into_iter().chain([step]).for_each(|number| arguments.push(number as u64));
        // SAFETY: the arguments are as `source::of` lists them, and every access was just checked.
        unsafe { CudaStream::of(stream).launch(self.kernel, shape, &arguments) }
    }
}

fn shape_for(trace: &Trace, cells: &CellBox) -> Shape {
    let [planes, rows, columns] = cells.shape();
    let width = columns.min(if rows == 1 { THREADS } else { WIDTH }).next_power_of_two();
    let height = (THREADS / width).min(rows.next_power_of_two());
    let wanted = [columns.div_ceil(width), rows.div_ceil(height), planes.div_ceil(source::PLANES)];
    let mut most = if trace.reductions.is_empty() { usize::MAX } else { MOST_REDUCING };
    let blocks = std::array::from_fn(|axis| {
        let blocks = wanted[axis].min(MOST_BLOCKS[axis]).min(most);
        most /= blocks.max(1);
        blocks as u32
    });
    Shape { blocks, threads: [width as u32, height as u32, 1] }
}

/// A reduction: each thread of a sweep leaves a partial result, and these are folded in a fixed order.
struct ThreadPartials {
    fold: Fold,
    block: Memory,
    kernel: Handle,
}

impl ThreadPartials {
    async fn new(gpu: &Gpu, fold: Fold, most: usize) -> Result<Self> {
        let source = || {
            let own = name(fold.of);
            let combined = binary(fold.of, fold.operation, "a", "b");
            (format!("typedef {own} T;\n#define COMBINED ({combined})\n{}", include_str!("partials.cu")), "fold".into())
        };
        let kernel = gpu.driver.kernel((fold.of, fold.operation), source).await?;
        Ok(Self { fold, kernel, block: gpu.scratch(most.max(1) * fold.of.size).await? })
    }

    /// Folds `count` partial results into the first.
    fn fold(&self, stream: &mut CudaStream, mut count: usize) -> Result<()> {
        loop {
            let left = count.div_ceil(FAN_IN).max(1);
            let mut arguments = Arguments::default();
            let start = self.block.at(0..count.max(1) * self.fold.of.size) as u64;
            [start, count as u64, left as u64, self.fold.neutral].into_iter().for_each(|word| arguments.push(word));
            let shape =
                Shape { blocks: [left.div_ceil(FOLD_THREADS) as u32, 1, 1], threads: [FOLD_THREADS as u32, 1, 1] };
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
