//! The loop of a kernel over a box of cells, once for each instruction set and number of lanes.

use std::marker::PhantomData;

use super::cursor::{Cursor, Operands};
use super::instruction_sets::{Baseline, LoopKind, for_avx2, for_each_instruction_set};
use super::operands::{OperandEntry, OperandTable};
use super::registers::{self, Registers};
use super::rehearsal::Rehearsal;
use crate::actors::kernel::{Kernel, Trace};
#[cfg(not(debug_assertions))]
use crate::rank::Simd;

/// The values behind a kernel's `index` and `step`.
#[derive(Clone, Copy, Default)]
pub(crate) struct SweepOrigin {
    /// The index of cell `[0, 0, 0]` in the whole grid.
    pub index: [i64; 3],
    pub step: i64,
}

/// The cells of one call of a loop.
#[derive(Clone, Copy)]
pub(crate) struct SweepBox {
    pub start: [isize; 3],
    /// A row has at least as many cells as the loop has lanes. Its last vector may overlap the one before.
    pub shape: [usize; 3],
    /// The distances between the cells along each axis.
    pub strides: [usize; 3],
    pub origin: SweepOrigin,
    /// Each `reduce` stores a word for each cell, in row-major order, in its own [`TERMS`](super::TERMS) words from
    /// here on.
    pub terms: *mut u64,
}

/// A kernel's loops, with the kernel's type erased.
pub(crate) trait NativeLoop {
    /// # Safety
    ///
    /// The table allows only accesses that are valid for every cell of the box, and there is room for the terms.
    unsafe fn run(&self, kind: LoopKind, trace: &Trace, table: &OperandTable, cells: SweepBox);
}

/// The loops for cells that are `STRIDE` apart in their rows.
pub(crate) struct Compiled<'a, K, const D: usize, const STRIDE: usize = 1>(pub &'a K);

/// Defines a function that runs the loop with these registers. The kernel and the table's slices are parameters of
/// their own, which tells the compiler that the loop's stores do not change them.
macro_rules! compiled_loop {
    ($(#[$attribute:meta])* fn $name:ident for $registers:ty) => {
        /// # Safety
        ///
        /// The contract of [`NativeLoop::run`] applies, the slices are the table's, and the processor has these
        /// instructions.
        $(#[$attribute])*
        #[inline(never)]
        unsafe fn $name<K: Kernel<D>, const D: usize, const STRIDE: usize>(
            kernel: &K, trace: &Trace, table: &OperandTable, entries: &[OperandEntry], slots: &[u32], cells: SweepBox,
        ) {
            let OperandTable { hash, ref misses, .. } = *table;
            let operands = Operands { entries, slots, hash, misses, feeds: trace.feeds.len(), sets: trace.sets, kernel: PhantomData };
            Rehearsal::<K, ($registers, [(); STRIDE])>::run(kernel, operands, trace);
            // SAFETY: the caller's promise.
            unsafe { sweep::<K, $registers, D, STRIDE>(kernel, operands, cells) }
        }
    };
}

for_each_instruction_set!(compiled_loop);
for_avx2!(compiled_loop, with_eight_of_avx2, Eight);

impl<K: Kernel<D>, const D: usize, const STRIDE: usize> NativeLoop for Compiled<'_, K, D, STRIDE> {
    unsafe fn run(&self, kind: LoopKind, trace: &Trace, table: &OperandTable, cells: SweepBox) {
        assert!(cells.strides[2] == STRIDE);
        #[allow(clippy::match_single_binding)]
        let run = match (kind.simd, kind.lanes) {
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            (Simd::Avx2, 4) => with_four_of_avx2::<K, D, STRIDE>,
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            (Simd::Avx2, _) => with_eight_of_avx2::<K, D, STRIDE>,
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            (Simd::Avx512, _) => with_avx512::<K, D, STRIDE>,
            #[cfg(all(target_arch = "aarch64", not(debug_assertions)))]
            (Simd::Neon, _) => with_neon::<K, D, STRIDE>,
            _ => with_baseline::<K, D, STRIDE>,
        };
        // SAFETY: a kind is chosen only if the processor has its instructions. The rest is the caller's promise.
        unsafe { run(self.0, trace, table, &table.entries, &table.slots, cells) }
    }
}

/// # Safety
///
/// The contract of [`NativeLoop::run`] applies.
#[inline(always)]
unsafe fn sweep<K: Kernel<D>, R: Registers, const D: usize, const STRIDE: usize>(
    kernel: &K,
    operands: Operands<K>,
    cells: SweepBox,
) {
    let SweepBox { start, shape: [planes, rows, length], strides, origin: SweepOrigin { index, step }, mut terms } =
        cells;
    let last = length.checked_sub(R::LANES).expect("a row fills a vector");
    let unit = std::hint::black_box(1);
    for plane in 0..planes as isize {
        for row in 0..rows as isize {
            let mut column = 0;
            loop {
                let cursor = Cursor::<K, R, STRIDE> {
                    operands,
                    cell: [
                        start[0] + plane * strides[0] as isize,
                        start[1] + row * strides[1] as isize,
                        start[2] + (column * STRIDE) as isize,
                    ],
                    origin: index,
                    step,
                    unit,
                    terms: terms.wrapping_add(column),
                    fed: 0,
                    written: 0,
                    registers: PhantomData,
                };
                // SAFETY: the cells are within the box.
                unsafe { cursor.visit(kernel) };
                column += R::LANES;
                if column > last {
                    if column == length {
                        break;
                    }
                    column = last;
                }
            }
            terms = terms.wrapping_add(length);
        }
    }
}
