//! Runs a traced kernel over rows on a GPU.

use std::ops::Range;

use super::constants::Constants;
use super::gpu::Gpu;
use super::library::Handle;
use super::outcome::DeviceOutcome;
use super::row_source::{self, GROUP_ROWS};
use super::stream::CudaStream;
use super::thread_layout::MOST_REDUCING;
use crate::actors::device::backend::interface::{Arguments, ReadOutcome, RowCode, RowMemory, RowSweep, Shape, Stream};
use crate::actors::kernel::RowTrace;
use crate::base::Result;

/// A kernel over neighbours needs many registers, so its blocks are small.
const THREADS: usize = 128;

pub(super) struct CudaRowSweep<'a> {
    code: RowCode<'a>,
    kernel: Handle,
    constants: Constants<'a>,
    outcome: DeviceOutcome,
}

impl<'a> CudaRowSweep<'a> {
    /// Compiles the kernel, unless the same instructions have run before on operands of the same kinds.
    pub async fn new(gpu: &Gpu, code: RowCode<'a>, rows: usize) -> Result<Self> {
        let trace = code.trace;
        let kinds = Vec::from_iter(trace.operands.iter().map(|operand| (operand.access, operand.is_written)));
        let source = || (row_source::of(trace), row_source::NAME.into());
        let kernel = gpu.driver.kernel((&trace.program.instructions, kinds), source).await?;
        let threads = shape_for(trace, rows).count();
        let outcome = DeviceOutcome::new(gpu, &trace.reductions, threads, trace.operands.len().max(1)).await?;
        Ok(Self { code, kernel, constants: Constants::new(gpu, &trace.program).await?, outcome })
    }
}

impl RowSweep for CudaRowSweep<'_> {
    unsafe fn run(&mut self, stream: &mut dyn Stream, operands: &[RowMemory], rows: Range<usize>) -> Result<()> {
        let shape = shape_for(self.code.trace, rows.len());
        let flags = self.outcome.flag(stream, 0);
        let mut arguments = Arguments::default();
        for (operand, length) in operands.iter().zip(self.code.lengths(operands, &rows, GROUP_ROWS)) {
            stream.keep(operand.memory);
            arguments.push(if operand.bytes == 0 { flags } else { operand.memory.address() as u64 });
            arguments.push(length as u64);
        }
        self.outcome.push_partials(stream, shape.count(), &mut arguments)?;
        self.constants.push(stream, &mut arguments);
        [flags, rows.start as u64, rows.end as u64].into_iter().for_each(|word| arguments.push(word));
        // SAFETY: the arguments are as `row_source::of` lists them. The rows were just checked, and the kernel checks
        // every other index.
        unsafe { CudaStream::of(stream).launch(self.kernel, shape, &arguments) }
    }

    fn outcome(&mut self, stream: &mut dyn Stream) -> Result<ReadOutcome> {
        self.outcome.fetch(stream, true)
    }
}

fn shape_for(trace: &RowTrace, rows: usize) -> Shape {
    let most = if trace.reductions.is_empty() { i32::MAX as usize } else { MOST_REDUCING };
    Shape { blocks: [rows.div_ceil(THREADS).min(most) as u32, 1, 1], threads: [THREADS as u32, 1, 1] }
}
