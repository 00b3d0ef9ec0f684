//! Runs a traced kernel over a box of cells on a GPU.

use std::sync::Arc;

use super::interface::Handle;
use super::stream::Stream;
use super::{Arguments, Block, Gpu, Shape, source};
use crate::actors::device::host::Placed;
use crate::actors::device::{Cuboid, Trace};
use crate::error::{Result, error};

const THREADS: usize = 256;
/// A block is no wider than this if it can have several rows, which share their neighbours in the cache.
const WIDTH: usize = 64;
const MOST_BLOCKS: usize = 65_535;

pub(crate) struct Sweep<'a> {
    trace: &'a Trace,
    kernel: Handle,
}

impl<'a> Sweep<'a> {
    /// Compiles it, unless the same arithmetic has run before, with whatever operands and plain numbers.
    pub async fn new(gpu: &Gpu, trace: &'a Trace) -> Result<Self> {
        let kernel = gpu.kernel(&trace.program.instructions, || (source::of(trace), source::NAME.into())).await?;
        Ok(Self { trace, kernel })
    }

    /// `operands` are in the order of the trace.
    pub fn run(&self, stream: &mut Stream, operands: &[Placed<Arc<Block>>], cells: &Cuboid) -> Result<()> {
        if cells.is_empty() {
            return Ok(());
        }
        for &(index, step) in &self.trace.steps {
            let (placed, size) = (&operands[index], self.trace.operands[index].element_size);
            let elements = placed.origin.at(cells.start()).at(step.offset()).span(cells.shape());
            if step.is_write() { placed.back } else { placed.front }.at(elements.start * size..elements.end * size);
        }
        let mut arguments = Arguments::default();
        for (placed, traced) in operands.iter().zip(&self.trace.operands) {
            let sides = [placed.front, placed.back].into_iter().take(1 + usize::from(traced.is_doubled()));
            let first = placed.origin.at(cells.start()).first * traced.element_size;
            for block in sides {
                stream.keep(block);
                arguments.push((block.address() + first) as u64);
            }
            placed.origin.strides[..2].iter().for_each(|&stride| arguments.push(stride as u64));
        }
        self.trace.program.constants.iter().for_each(|&constant| arguments.push(constant));
        cells.shape().into_iter().for_each(|length| arguments.push(length as u64));
        // SAFETY: the arguments are as `source::of` lists them, and every access was just checked.
        unsafe { stream.launch(self.kernel, shape_for(cells.shape())?, &arguments) }
    }
}

fn shape_for([planes, rows, columns]: [usize; 3]) -> Result<Shape> {
    let width = columns.min(if rows == 1 { THREADS } else { WIDTH }).next_power_of_two();
    let height = (THREADS / width).min(rows.next_power_of_two());
    let across = i32::try_from(columns.div_ceil(width));
    let across = across.map_err(|_| error!(Limit, "a row of {columns} cells is too long for one launch"))?;
    let [down, deep] =
        [rows.div_ceil(height), planes.div_ceil(source::PLANES)].map(|blocks| blocks.min(MOST_BLOCKS) as u32);
    Ok(Shape { blocks: [across as u32, down, deep], threads: [width as u32, height as u32, 1] })
}
