//! Copies of strided boxes on a GPU: all directions of a halo in one launch.

use super::expression::{binary, name};
use super::gpu::Gpu;
use super::interface::DriverHandle;
use super::stream::CudaStream;
use crate::actors::device::backend::arguments::{Arguments, Shape};
use crate::actors::device::backend::cells::Cells;
use crate::actors::device::backend::interface::{CopyKernel, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::actors::geometry::{BoxCopy, Strided};
use crate::actors::kernel::{Binary, Type};
use crate::base::Result;

const THREADS: usize = 256;
/// The limit for each box. Most boxes are edges and corners, where all but a few blocks have nothing to do.
const MOST_BLOCKS: usize = 256;

/// Copies of which none writes what another touches, with their table on the GPU.
pub(crate) struct BoxCopies(Option<Table>);

struct Table {
    kernel: DriverHandle,
    boxes: Memory,
    count: usize,
    words: usize,
    shape: Shape,
    /// How many bytes the source and the target must have.
    ends: [usize; 2],
}

impl BoxCopies {
    /// Each copy comes with its base offsets in the source and in the target, in bytes. They are multiples of 8.
    pub async fn new(gpu: &Gpu, copies: &[(BoxCopy, [usize; 2])], cells: Cells) -> Result<Self> {
        let Some(largest) = copies.iter().map(|(copy, _)| copy.shape.iter().product::<usize>()).max() else {
            return Ok(Self(None));
        };
        let (word, merged) = match cells {
            Cells::Copied(size) => (Type { kind: 'u', size: 1 << size.trailing_zeros().min(3) }, "b".into()),
            Cells::Added(of) => (of, binary(of, Binary::Add, "a", "b")),
        };
        let own = name(word);
        let words = cells.size() / word.size;
        let source = || {
            let text = format!("typedef {own} Word;\n#define MERGED ({merged})\n{}", include_str!("boxes.cu"));
            (text, "copy_boxes".into())
        };
        let place = |place: Strided, start: usize| {
            let first = (start / word.size + place.first * words) as i64;
            [first].into_iter().chain(place.strides.map(|stride| stride as i64 * words as i64))
        };
        let rows = copies.iter().flat_map(|&(copy, [from, to])| {
            place(copy.from, from).chain(place(copy.to, to)).chain(copy.shape.map(|n| n as i64))
        });
        let end = |side: usize| {
            let ends = copies
                .iter()
                .map(|(copy, starts)| starts[side] + [copy.from, copy.to][side].span(copy.shape).end * cells.size());
            ends.max().unwrap_or(0)
        };
        let blocks = [(largest * words).div_ceil(THREADS).min(MOST_BLOCKS) as u32, copies.len().min(65_535) as u32, 1];
        Ok(Self(Some(Table {
            kernel: gpu.kernel((own, &merged), source).await?,
            boxes: gpu.upload_table(bytemuck::cast_slice(&rows.collect::<Vec<_>>())).await?,
            count: copies.len(),
            words,
            shape: Shape { blocks, threads: [THREADS as u32, 1, 1] },
            ends: [end(0), end(1)],
        })))
    }
}

impl CopyKernel for BoxCopies {
    unsafe fn run(&self, stream: &mut dyn Stream, from: &Memory, to: &Memory) -> Result<()> {
        let Some(table) = &self.0 else { return Ok(()) };
        let mut arguments = Arguments::default();
        for (block, end) in [(from, table.ends[0]), (to, table.ends[1]), (&table.boxes, 0)] {
            stream.keep(block);
            arguments.push(block.at(0..end) as u64);
        }
        [table.count, table.words].into_iter().for_each(|number| arguments.push(number as u64));
        // SAFETY: the arguments are those of `boxes.cu`, and both blocks were just checked.
        unsafe { CudaStream::of(stream).launch(table.kernel, table.shape, &arguments) }
    }
}
