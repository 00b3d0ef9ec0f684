//! Launches the kernels of `sort.cu`, `permute.cu` and `neighbours.cu`.

use std::mem::swap;

use super::expression::name;
use super::gpu::Gpu;
use super::library::Handle;
use super::stream::CudaStream;
use crate::actors::device::backend::interface::{Arguments, RowPassKernel, Shape, Stream};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::row_passes::{FAN_OUT, NeighbourSearch, RowPass, tree_levels};
use crate::actors::kernel::Type;
use crate::base::Result;

const THREADS: usize = 64;
/// The items that one thread of a sort takes.
const CHUNK: usize = 64;
const DIGIT_BITS: u32 = 4;
const DIGITS: usize = 1 << DIGIT_BITS;
const MOST_PERMUTING: usize = 1 << 20;

pub(super) struct CudaPass {
    pass: RowPass,
    kernels: Vec<Handle>,
}

/// The widest word of at most 8 bytes that divides a row.
fn word_size(row_bytes: usize) -> usize {
    1 << row_bytes.trailing_zeros().min(3)
}

/// # Safety
///
/// The words are the kernel's arguments, and it touches only memory that the stream keeps.
unsafe fn launch(stream: &mut dyn Stream, kernel: Handle, threads: usize, words: &[usize]) -> Result<()> {
    let mut arguments = Arguments::default();
    words.iter().for_each(|&word| arguments.push(word as u64));
    let shape = Shape { blocks: [threads.div_ceil(THREADS) as u32, 1, 1], threads: [THREADS as u32, 1, 1] };
    // SAFETY: the caller's promise.
    unsafe { CudaStream::of(stream).launch(kernel, shape, &arguments) }
}

impl CudaPass {
    pub async fn new(gpu: &Gpu, pass: &RowPass) -> Result<Self> {
        let (source, functions, word): (_, &[&str], _) = match *pass {
            RowPass::Sort { .. } => (include_str!("sort.cu"), &["count_digits", "scan", "move_keys"], 8),
            RowPass::Permute { size, .. } => (include_str!("permute.cu"), &["permute"], word_size(size)),
            RowPass::BuildTree { .. } => (include_str!("neighbours.cu"), &["bound_nodes"], 8),
            RowPass::ListNeighbours(_) => (include_str!("neighbours.cu"), &["list_neighbours"], 8),
        };
        let mut kernels = Vec::new();
        for &function in functions {
            let text = || {
                let word = name(Type { kind: 'u', size: word });
                let constants = format!("#define CHUNK {CHUNK}\n#define DIGITS {DIGITS}\n#define FAN_OUT {FAN_OUT}");
                (format!("typedef {word} Word;\n{constants}\n{source}"), function.into())
            };
            kernels.push(gpu.driver.kernel((function, word), text).await?);
        }
        Ok(Self { pass: pass.clone(), kernels })
    }

    /// Sorts by the least significant digit first.
    ///
    /// # Safety
    ///
    /// The operands are those of the pass, and the stream keeps them.
    unsafe fn sort(&self, stream: &mut dyn Stream, operands: &[&Memory], count: usize, bits: u32) -> Result<()> {
        let (&[keys, rows, scratch], &[count_digits, scan, move_keys]) = (operands, &self.kernels[..]) else {
            unreachable!("a sort has three operands and three kernels")
        };
        let chunks = count.div_ceil(CHUNK);
        // Each level of the prefix sum has the address of its values, and their number.
        let mut levels = Vec::new();
        let mut offset = 12 * count;
        for values in
            std::iter::successors(Some(DIGITS * chunks), |&values| (values > CHUNK).then(|| values.div_ceil(CHUNK)))
        {
            levels.push((scratch.at(offset..offset + 4 * values), values));
            offset += 4 * values;
        }
        let counts = levels[0].0;
        let mut from = [keys.address(), rows.address()];
        let mut to = [scratch.address(), scratch.address() + 8 * count];
        // SAFETY: the arguments are those of the kernels, and the rest is the caller's promise.
        unsafe {
            for shift in (0..bits as usize).step_by(DIGIT_BITS as usize) {
                let mask = (1 << (bits as usize - shift).min(DIGIT_BITS as usize)) - 1;
                launch(stream, count_digits, chunks, &[from[0], counts, count, chunks, shift, mask])?;
                let up = (0..levels.len() - 1).map(|level| (level, 0));
                for (level, is_down) in up.chain((0..levels.len()).rev().map(|level| (level, 1))) {
                    let (values, length) = levels[level];
                    let above = levels.get(level + 1).map_or(values, |above| above.0);
                    launch(stream, scan, length.div_ceil(CHUNK), &[values, above, length, is_down])?;
                }
                launch(
                    stream,
                    move_keys,
                    chunks,
                    &[from[0], from[1], to[0], to[1], counts, count, chunks, shift, mask],
                )?;
                swap(&mut from, &mut to);
            }
            if from[0] != keys.address() {
                stream.copy(scratch, 0..8 * count, keys, 0)?;
                stream.copy(scratch, 8 * count..12 * count, rows, 0)?;
            }
        }
        Ok(())
    }
}

impl RowPassKernel for CudaPass {
    unsafe fn run(&self, stream: &mut dyn Stream, operands: &[&Memory]) -> Result<()> {
        let sizes = self.pass.operands();
        operands.iter().for_each(|memory| stream.keep(memory));
        // A kernel does not touch an operand with no bytes, so any valid address serves for it.
        let Some(any) = operands.iter().zip(&sizes).find(|(_, size)| size.0 > 0).map(|(memory, _)| memory.address())
        else {
            return Ok(());
        };
        let address = |(memory, &(bytes, _)): (&&Memory, _)| if bytes == 0 { any } else { memory.at(0..bytes) };
        let addresses = Vec::from_iter(operands.iter().zip(&sizes).map(address));
        let run = |stream: &mut dyn Stream, threads: usize, numbers: &[usize]| {
            // SAFETY: each of these kernels takes the operands and then some numbers. The operands are checked and
            // kept.
            unsafe { launch(stream, self.kernels[0], threads, &[&addresses, numbers].concat()) }
        };
        match self.pass {
            RowPass::Sort { count: 0, .. } => Ok(()),
            // SAFETY: the operands are checked and kept.
            RowPass::Sort { count, bits } => unsafe { self.sort(stream, operands, count, bits) },
            RowPass::Permute { size, listed, ref appended } => {
                let bytes = sizes[2].0;
                let threads = (bytes / word_size(size)).min(MOST_PERMUTING);
                run(stream, threads, &[size / word_size(size), listed, appended.start, appended.end])?;
                // SAFETY: the caller's promise.
                unsafe { stream.copy(operands[2], 0..bytes, operands[0], 0) }
            }
            RowPass::BuildTree { count } => {
                let mut first = 0;
                let mut children = count;
                for nodes in tree_levels(count).into_iter().filter(|_| count > 0) {
                    run(stream, nodes, &[first, children])?;
                    first += nodes;
                    children = nodes;
                }
                Ok(())
            }
            RowPass::ListNeighbours(NeighbourSearch { own, others, group_rows, ref groups, margin, capacity }) => {
                let margin = margin.to_bits() as usize;
                run(stream, groups.len(), &[own, others, group_rows, groups.start, groups.end, margin, capacity])
            }
        }
    }
}
