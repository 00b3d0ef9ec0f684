//! Runs a traced kernel over boxes of cells on a GPU.

use super::gpu::Gpu;
use super::library::Handle;
use super::partials::ThreadPartials;
use super::source;
use super::stream::CudaStream;
use crate::actors::device::backend::interface::{
    Arguments, Backend, KernelCode, Placed, ReadOutcome, Shape, Stream, Sweep, SweepOutcome,
};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::native::SweepOrigin;
use crate::actors::geometry::CellBox;
use crate::actors::kernel::Trace;
use crate::base::Result;

const THREADS: usize = 256;
/// A block is no wider than this if it can have several rows, which share their neighbours in the cache.
const WIDTH: usize = 64;
/// The limit along each axis of a launch.
const MOST_BLOCKS: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];
/// The limit on all blocks of a kernel that reduces. This many fill a GPU, and leave few partial results.
const MOST_REDUCING: usize = 2048;

pub(crate) struct CudaSweep<'a> {
    code: KernelCode<'a>,
    kernel: Handle,
    partials: Vec<ThreadPartials>,
    /// How many partial results this step has written so far, for each reduction. This is `None` until they are reset.
    threads: Option<usize>,
    /// A byte for each table, which a lookup outside that table sets.
    misses: Option<Memory>,
    has_begun: bool,
    /// Receives the outcome: the result of each reduction, and then the bytes of `misses`.
    on_host: Option<Memory>,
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
        let tables = trace.tables.len();
        let misses = if tables > 0 { Some(gpu.scratch(tables).await?) } else { None };
        let bytes = partials.iter().map(|partials| partials.result(false).1.len()).sum::<usize>() + tables;
        let on_host = if bytes > 0 { Some(gpu.host_scratch(bytes).await?) } else { None };
        Ok(Self { code, kernel, partials, threads: None, misses, has_begun: false, on_host })
    }

    /// Resets what the first work of the sweep or of a step has to. Returns the number of partial results so far.
    fn begin_work(&mut self, stream: &mut dyn Stream) -> Result<usize> {
        if let Some(misses) = self.misses.as_ref().filter(|_| !std::mem::replace(&mut self.has_begun, true)) {
            // SAFETY: the flags are this sweep's own.
            unsafe { stream.clear(misses, 0..self.code.trace.tables.len()) }?;
        }
        if self.threads.is_none() {
            self.partials.iter().try_for_each(|partials| partials.reset(stream))?;
        }
        Ok(*self.threads.get_or_insert(0))
    }
}

impl Sweep for CudaSweep<'_> {
    fn begin_step(&mut self) {
        self.threads = None;
    }

    unsafe fn store_reduction(&mut self, stream: &mut dyn Stream, number: usize, to: &Memory) -> Result<()> {
        let threads = self.begin_work(stream)?;
        self.partials[number].fold(stream, threads)?;
        let (result, bytes) = self.partials[number].result(true);
        // SAFETY: the result is this sweep's own, and the rest is the caller's promise.
        unsafe { stream.copy(result, bytes, to, 0) }
    }

    fn outcome(&mut self, stream: &mut dyn Stream, reduces: bool) -> Result<ReadOutcome> {
        let threads = self.begin_work(stream)?;
        let on_host = self.on_host.take().expect("the kernel has a reduction or a table");
        let mut results = Vec::new();
        let mut end = 0;
        for partials in self.partials.iter().filter(|_| reduces) {
            partials.fold(stream, threads)?;
            let (result, bytes) = partials.result(false);
            results.push((partials.fold, end..end + bytes.len()));
            // SAFETY: both memories are this sweep's own.
            unsafe { stream.copy(result, bytes.clone(), &on_host, end) }?;
            end += bytes.len();
        }
        let tables = self.code.trace.tables.len();
        // SAFETY: as above.
        self.misses.iter().try_for_each(|misses| unsafe { stream.copy(misses, 0..tables, &on_host, end) })?;
        Ok(Box::new(move || {
            // SAFETY: the copies have ended, and nothing else has the memory.
            let bytes = unsafe { on_host.slice(0..end + tables) };
            let partials = results.into_iter().map(|(fold, range)| ThreadPartials::read(fold, &bytes[range])).collect();
            SweepOutcome { partials, missed_table: bytes[end..].iter().position(|&flag| flag != 0) }
        }))
    }

    unsafe fn run(&mut self, stream: &mut dyn Stream, operands: &[Placed], cells: &CellBox, step: usize) -> Result<()> {
        let trace = self.code.trace;
        for &(index, step) in &trace.steps {
            let placed = &operands[index];
            let size = trace.operands[index].element_size;
            let elements = placed.origin.at(cells.start()).at(step.offset).span(cells.shape());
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
        for (number, (table, placed)) in trace.tables.iter().zip(&operands[trace.operands.len()..]).enumerate() {
            let misses = self.misses.as_ref().expect("the kernel has tables");
            [placed.front, misses].into_iter().for_each(|memory| stream.keep(memory));
            let elements = placed.front.at(0..table.length * table.of.size);
            [elements, table.length, misses.at(number..number + 1)]
                .into_iter()
                .for_each(|word| arguments.push(word as u64));
        }
        let first = self.begin_work(stream)?;
        for partials in &self.partials {
            partials.arguments(stream, first..first + shape.count()).into_iter().for_each(|word| arguments.push(word));
        }
        self.threads = Some(first + shape.count());
        trace.program.constants.iter().for_each(|&constant| arguments.push(constant));
        cells.shape().into_iter().for_each(|length| arguments.push(length as u64));
        let SweepOrigin { index, step } = self.code.origin(step);
        (0..3)
            .map(|axis| index[axis] + cells.0[axis].start as i64)
            .chain([step])
            .for_each(|number| arguments.push(number as u64));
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
