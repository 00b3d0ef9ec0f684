//! Packs and merges rows on a GPU.

use super::expression::{binary, name};
use super::gpu::Gpu;
use super::interface::DriverHandle;
use super::stream::CudaStream;
use crate::actors::device::backend::arguments::{Arguments, Shape};
use crate::actors::device::backend::interface::{CopyKernel, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::row_copy::{RowCopy, RowDirection};
use crate::actors::device::merge::Merging;
use crate::actors::device::rows::{List, MOST_ROWS, Rows};
use crate::actors::kernel::Type;
use crate::base::{Result, error};

const THREADS: usize = 256;
const MOST_BLOCKS: usize = 4096;

/// One launch, ready to be enqueued.
pub(crate) struct RowMove {
    kernel: DriverHandle,
    table: Option<Memory>,
    numbers: [usize; 7],
    blocks: usize,
    /// How many bytes the source and the target must have.
    ends: [usize; 2],
    unpacks: bool,
}

fn sorted_with_places(list: &List) -> Vec<u32> {
    let mut places = Vec::from_iter(0..list.rows.len() as u32);
    places.sort_by_key(|&place| list.rows[place as usize]);
    places.iter().map(|&place| list.rows[place as usize]).chain(places.iter().copied()).collect()
}

impl RowMove {
    pub async fn new(gpu: &Gpu, copy: &RowCopy) -> Result<Self> {
        let RowCopy { ref rows, size, slots, direction } = *copy;
        if rows.len() > MOST_ROWS {
            return Err(error!(Limit, "a GPU moves at most {MOST_ROWS} rows at once, and these are {}", rows.len()));
        }
        let merged = match direction {
            RowDirection::Unpack(Some(Merging { how, of, .. })) => {
                how.operation().map(|it| (of, binary(of, it, "a", "b")))
            }
            _ => None,
        };
        let widest = 1 << (size | slots.first | slots.stride).trailing_zeros().min(3);
        let (word, merged) = merged.unwrap_or_else(|| (Type { kind: 'u', size: widest }, "b".into()));
        let own = name(word);
        let unpacks = matches!(direction, RowDirection::Unpack(_));
        let count = rows.len();
        let source = || {
            let text = format!("typedef {own} Word;\n#define MERGED ({merged})\n{}", include_str!("rows.cu"));
            (text, "move_rows".into())
        };
        let upload = async |list: &List| match unpacks {
            true => gpu.upload_table(bytemuck::cast_slice(&sorted_with_places(list))).await,
            false => gpu.upload_table(bytemuck::cast_slice(&list.rows)).await,
        };
        let table = match rows {
            Rows::List(list) => Some(list.tables[usize::from(unpacks)].get_or_try_init(|| upload(list)).await?.clone()),
            Rows::Run(_) => None,
        };
        let [words, first, stride] = [size, slots.first, slots.stride].map(|bytes| bytes / word.size);
        Ok(Self {
            kernel: gpu.kernel(("rows", own, &merged), source).await?,
            numbers: [unpacks.into(), table.is_some().into(), rows.at(0), count, words, first, stride],
            table,
            blocks: (count * words).div_ceil(THREADS).min(MOST_BLOCKS),
            ends: copy.ends(),
            unpacks,
        })
    }
}

impl CopyKernel for RowMove {
    unsafe fn run(&self, stream: &mut dyn Stream, from: &Memory, to: &Memory) -> Result<()> {
        let sides = [(from, self.ends[0]), (to, self.ends[1])];
        let [array, packed] = if self.unpacks { [sides[1], sides[0]] } else { sides };
        let mut arguments = Arguments::default();
        for (block, end) in [array, packed, (self.table.as_ref().unwrap_or(from), 0)] {
            stream.keep(block);
            arguments.push(block.at(0..end) as u64);
        }
        self.numbers.into_iter().for_each(|number| arguments.push(number as u64));
        let shape = Shape { blocks: [self.blocks as u32, 1, 1], threads: [THREADS as u32, 1, 1] };
        // SAFETY: the arguments are those of `rows.cu`, and both blocks were just checked.
        unsafe { CudaStream::of(stream).launch(self.kernel, shape, &arguments) }
    }
}
