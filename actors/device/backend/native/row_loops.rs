//! The loop of a kernel over rows, once for each instruction set.

use std::marker::PhantomData;

use super::cursor::Operands;
use super::instruction_sets::{Baseline, LoopKind, for_avx2, for_each_instruction_set};
use super::operands::{OperandEntry, OperandTable};
use super::registers;
use super::registers::Registers;
use super::row_cursor::HostRows;
use crate::actors::kernel::RowKernel;
#[cfg(not(debug_assertions))]
use crate::rank::Simd;

/// The rows of one call of a loop.
#[derive(Clone, Copy)]
pub(crate) struct RowSpan {
    pub start: usize,
    /// The loop rounds this up to whole vectors.
    pub count: usize,
    /// A list has a group for every 2 to this power rows.
    pub group_bits: u32,
    /// Each `reduce` stores a word for each row, in its own [`TERMS`](super::TERMS) words from here on.
    pub terms: *mut u64,
    pub feeds: usize,
}

/// The loops of a kernel over rows, with the kernel's type erased.
pub(crate) trait NativeRows {
    /// # Safety
    ///
    /// The contract of [`HostRows::new`] holds for every vector of the span.
    unsafe fn run(&self, kind: LoopKind, table: &OperandTable, rows: RowSpan);
}

macro_rules! compiled_loop {
    ($(#[$attribute:meta])* fn $name:ident for $registers:ty) => {
        /// # Safety
        ///
        /// The contract of [`NativeRows::run`] applies, the slices are the table's, and the processor has these
        /// instructions.
        $(#[$attribute])*
        #[inline(never)]
        unsafe fn $name<K: RowKernel>(
            kernel: &K,
            table: &OperandTable,
            entries: &[OperandEntry],
            slots: &[u32],
            rows: RowSpan,
        ) {
            let OperandTable { hash, ref misses, .. } = *table;
            let operands =
                Operands::<K> { entries, slots, hash, misses, feeds: rows.feeds, sets: 0, kernel: PhantomData };
            let mut done = 0;
            while done < rows.count {
                let row = rows.start + done;
                let terms = rows.terms.wrapping_add(done);
                // SAFETY: the caller's promise.
                let cursor = unsafe { HostRows::<K, $registers>::new(operands, row, row >> rows.group_bits, terms) };
                kernel.apply(&cursor);
                cursor.finish();
                done += <$registers>::LANES;
            }
        }
    };
}

for_each_instruction_set!(compiled_loop);

impl<K: RowKernel> NativeRows for K {
    unsafe fn run(&self, kind: LoopKind, table: &OperandTable, rows: RowSpan) {
        #[allow(clippy::match_single_binding)]
        let run = match kind.simd {
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            Simd::Avx2 => with_four_of_avx2::<K>,
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            Simd::Avx512 => with_avx512::<K>,
            #[cfg(all(target_arch = "aarch64", not(debug_assertions)))]
            Simd::Neon => with_neon::<K>,
            _ => with_baseline::<K>,
        };
        // SAFETY: a kind is chosen only if the processor has its instructions. The rest is the caller's promise.
        unsafe { run(self, table, &table.entries, &table.slots, rows) }
    }
}
