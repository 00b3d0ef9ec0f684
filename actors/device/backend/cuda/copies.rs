//! Copies on a GPU. One launch moves the boxes of all directions of a halo, or packs or merges the rows of an array.

use super::expression::{binary, name};
use super::gpu::Gpu;
use super::library::Handle;
use super::stream::CudaStream;
use crate::actors::device::backend::copies::{BoxCopies, Cells, RowCopy, RowDirection};
use crate::actors::device::backend::interface::{Arguments, Backend, CopyKernel, Shape, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::merge::Merging;
use crate::actors::device::rows::{List, MOST_ROWS, Rows};
use crate::actors::geometry::Strided;
use crate::actors::kernel::{Binary, Type};
use crate::base::{Result, ensure};

const THREADS: usize = 256;
/// Most boxes are edges and corners, where all but a few blocks have nothing to do.
const MOST_BLOCKS_FOR_A_BOX: usize = 256;
const MOST_BLOCKS_FOR_ROWS: usize = 4096;

/// A launch of `boxes.cu` or `rows.cu`. Both kernels take the source, the target, a table, and some numbers.
pub(crate) struct CopyLaunch {
    kernel: Handle,
    blocks: [u32; 3],
    table: Option<Memory>,
    numbers: Vec<usize>,
    /// How many bytes the source and the target must have.
    ends: [usize; 2],
}

/// The unit in which a kernel moves values, and the operation that merges the new one with the old, if any.
type Word = (Type, Option<Binary>);

/// The widest word of at most 8 bytes that divides this many bytes, to be copied.
fn plain_word(bytes: usize) -> Word {
    (Type { kind: 'u', size: 1 << bytes.trailing_zeros().min(3) }, None)
}

async fn compile(gpu: &Gpu, function: &str, source: &str, (of, merge): Word) -> Result<Handle> {
    let text = || {
        let merged = merge.map_or("b".into(), |operation| binary(of, operation, "b", "a"));
        (format!("typedef {} Word;\n#define MERGED ({merged})\n{source}", name(of)), function.into())
    };
    gpu.driver.kernel((function, of, merge), text).await
}

fn sorted_with_places(list: &List) -> Vec<u32> {
    let mut places = Vec::from_iter(0..list.rows.len() as u32);
    places.sort_by_key(|&place| list.rows[place as usize]);
    places.iter().map(|&place| list.rows[place as usize]).chain(places.iter().copied()).collect()
}

impl CopyLaunch {
    /// None of the copies may write what another touches.
    pub async fn of_boxes(gpu: &Gpu, copies: &BoxCopies) -> Result<Self> {
        let BoxCopies { ref boxes, cells } = *copies;
        let (word, merge) = match cells {
            Cells::Copied(size) => plain_word(size),
            Cells::Added(of) => (of, Some(Binary::Add)),
            Cells::SubtractedFrom(of) => (of, Some(Binary::Sub)),
        };
        let words = cells.size() / word.size;
        let place = |place: Strided, start: usize| {
            let first = (start / word.size + place.first * words) as i64;
            [first].into_iter().chain(place.strides.map(|stride| stride as i64 * words as i64))
        };
        let table = Vec::from_iter(boxes.iter().flat_map(|&(copy, [from, to])| {
            place(copy.from, from).chain(place(copy.to, to)).chain(copy.shape.map(|n| n as i64))
        }));
        let largest = boxes.iter().map(|(copy, _)| copy.shape.iter().product::<usize>()).max().unwrap_or(0);
        let blocks = (largest * words).div_ceil(THREADS).min(MOST_BLOCKS_FOR_A_BOX);
        Ok(Self {
            kernel: compile(gpu, "copy_boxes", include_str!("boxes.cu"), (word, merge)).await?,
            blocks: [blocks as u32, boxes.len().min(65_535) as u32, 1],
            table: Some(gpu.constants(bytemuck::cast_slice(&table)).await?),
            numbers: vec![boxes.len(), words],
            ends: copies.spans().map(|bytes| bytes.end),
        })
    }

    pub async fn of_rows(gpu: &Gpu, copy: &RowCopy) -> Result<Self> {
        let RowCopy { ref rows, size, slots, direction } = *copy;
        let count = rows.len();
        ensure!(count <= MOST_ROWS, Limit, "a GPU moves at most {MOST_ROWS} rows at once, and these are {count}");
        let (word, merge) = match direction {
            RowDirection::Unpack(Some(Merging { how, of, .. })) if how.operation().is_some() => (of, how.operation()),
            _ => plain_word(size | slots.first | slots.stride),
        };
        let unpacks = matches!(direction, RowDirection::Unpack(_));
        let upload = async |list: &List| match unpacks {
            true => gpu.constants(bytemuck::cast_slice(&sorted_with_places(list))).await,
            false => gpu.constants(bytemuck::cast_slice(&list.rows)).await,
        };
        let table = match rows {
            Rows::List(list) => Some(list.tables[usize::from(unpacks)].get_or_try_init(|| upload(list)).await?.clone()),
            Rows::Run(_) => None,
        };
        let [words, first, stride] = [size, slots.first, slots.stride].map(|bytes| bytes / word.size);
        Ok(Self {
            kernel: compile(gpu, "move_rows", include_str!("rows.cu"), (word, merge)).await?,
            blocks: [(count * words).div_ceil(THREADS).min(MOST_BLOCKS_FOR_ROWS) as u32, 1, 1],
            numbers: vec![unpacks.into(), table.is_some().into(), rows.at(0), count, words, first, stride],
            table,
            ends: copy.ends(),
        })
    }
}

impl CopyKernel for CopyLaunch {
    unsafe fn run(&self, stream: &mut dyn Stream, from: &Memory, to: &Memory) -> Result<()> {
        let mut arguments = Arguments::default();
        for (block, end) in [(from, self.ends[0]), (to, self.ends[1]), (self.table.as_ref().unwrap_or(from), 0)] {
            stream.keep(block);
            arguments.push(block.at(0..end) as u64);
        }
        self.numbers.iter().for_each(|&number| arguments.push(number as u64));
        let shape = Shape { blocks: self.blocks, threads: [THREADS as u32, 1, 1] };
        // SAFETY: the arguments are those of the kernel, and both blocks were just checked.
        unsafe { CudaStream::of(stream).launch(self.kernel, shape, &arguments) }
    }
}
