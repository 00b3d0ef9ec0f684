//! Runs a traced kernel over boxes of cells on a GPU.

use super::constants::Constants;
use super::gpu::Gpu;
use super::library::Handle;
use super::outcome::DeviceOutcome;
use super::source;
use super::stream::CudaStream;
use super::thread_layout::ThreadLayout;
use crate::actors::device::backend::interface::{Arguments, KernelCode, Placed, ReadOutcome, Stream, Sweep};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::native::SweepOrigin;
use crate::actors::geometry::{AxisMap, CellBox, IndexMap};
use crate::actors::kernel::Traced;
use crate::base::Result;

pub(crate) struct CudaSweep<'a> {
    code: KernelCode<'a>,
    kernel: Handle,
    layout: ThreadLayout,
    /// The longest box along each axis.
    extent: [usize; 3],
    constants: Constants<'a>,
    outcome: DeviceOutcome,
}

impl<'a> CudaSweep<'a> {
    /// Compiles the kernel, unless the same instructions have run before, with whatever operands and constants. Each
    /// time step will run over `boxes`.
    pub async fn new(gpu: &Gpu, code: KernelCode<'a>, elements: usize, boxes: &[CellBox]) -> Result<Self> {
        let trace = code.trace;
        let shapes = || boxes.iter().map(|cells| cells.strided_shape(trace.strides()));
        let extent = std::array::from_fn(|axis| shapes().map(|shape| shape[axis]).max().unwrap_or(0));
        let layout = ThreadLayout::new(trace, extent, elements);
        let source = || (source::of(trace, layout), source::NAME.into());
        let kernel = gpu.driver.kernel((&trace.program.instructions, layout), source).await?;
        let most = shapes().map(|shape| layout.shape(shape).count()).sum();
        let outcome = DeviceOutcome::new(gpu, &trace.reductions, most, trace.tables.len()).await?;
        Ok(Self { code, kernel, layout, extent, constants: Constants::new(gpu, &trace.program).await?, outcome })
    }
}

impl Sweep for CudaSweep<'_> {
    fn begin_step(&mut self) {
        self.outcome.begin_step();
    }

    unsafe fn store_reduction(&mut self, stream: &mut dyn Stream, number: usize, to: &Memory) -> Result<()> {
        let threads = self.outcome.begin_work(stream)?;
        self.outcome.partials[number].fold(stream, threads)?;
        let (result, bytes) = self.outcome.partials[number].result(true);
        // SAFETY: the result is this sweep's own, and the rest is the caller's promise.
        unsafe { stream.copy(result, bytes, to, 0) }
    }

    fn outcome(&mut self, stream: &mut dyn Stream, reduces: bool) -> Result<ReadOutcome> {
        self.outcome.fetch(stream, reduces)
    }

    unsafe fn run(&mut self, stream: &mut dyn Stream, operands: &[Placed], cells: &CellBox, step: usize) -> Result<()> {
        let trace = self.code.trace;
        for &(index, step) in &trace.steps {
            let placed = &operands[index];
            let size = trace.operands[index].element_size;
            let image = image_of(&trace.operands[index], cells);
            let elements = placed.origin.at(image.start()).at(step.offset).span(image.shape());
            if step.is_write { placed.back } else { placed.front }.at(elements.start * size..elements.end * size);
        }
        let mut arguments = Arguments::default();
        let lengths = cells.strided_shape(trace.strides());
        assert!(lengths.iter().zip(self.extent).all(|(&length, most)| length <= most), "the box was not announced");
        let shape = self.layout.shape(lengths);
        for (placed, traced) in operands.iter().zip(&trace.operands) {
            let sides = [placed.front, placed.back].into_iter().take(1 + usize::from(traced.is_doubled()));
            let start = image_of(traced, cells).start();
            let first = placed.origin.at(start).first * traced.element_size;
            for block in sides {
                stream.keep(block);
                arguments.push((block.address() + first) as u64);
            }
            placed.origin.strides[..2].iter().for_each(|&stride| arguments.push(stride as u64));
            for (axis, map) in traced.mapped.iter().flat_map(|mapped| mapped.map.axes).enumerate() {
                let AxisMap { doubles, bias, halves } = map.counted_from(cells.0[axis].start, start[axis]);
                [1 + u64::from(doubles), bias as u64, halves.into()].into_iter().for_each(|word| arguments.push(word));
            }
        }
        for (number, (table, placed)) in trace.tables.iter().zip(&operands[trace.operands.len()..]).enumerate() {
            stream.keep(placed.front);
            arguments.push(placed.front.at(0..table.length * table.of.size) as u64);
            arguments.push(table.length as u64);
            arguments.push(self.outcome.flag(stream, number));
        }
        self.outcome.push_partials(stream, shape.count(), &mut arguments)?;
        self.constants.push(stream, &mut arguments);
        lengths.into_iter().for_each(|length| arguments.push(length as u64));
        let SweepOrigin { index, step } = self.code.origin(step);
        (0..3)
            .map(|axis| index[axis] + cells.0[axis].start as i64)
            .chain([step])
            .for_each(|number| arguments.push(number as u64));
        // SAFETY: the arguments are as `source::of` lists them, and every access was just checked.
        unsafe { CudaStream::of(stream).launch(self.kernel, shape, &arguments) }
    }
}

/// Returns the cells of an operand that a kernel accesses at offset zero.
fn image_of(traced: &Traced, cells: &CellBox) -> CellBox {
    traced.mapped.as_ref().map_or(cells.clone(), |it| IndexMap { reach: [[0; 2]; 3], ..it.map }.reached(cells))
}
