//! The loop of a kernel over a box of cells, once for each instruction set and number of lanes.

use std::marker::PhantomData;

use super::cursor::{Cursor, Operands};
use super::operands::{OperandEntry, OperandTable};
use super::registers::{self, Registers};
use super::rehearsal::Rehearsal;
use crate::actors::kernel::{Kernel, Trace};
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
    pub origin: SweepOrigin,
    /// Each `reduce` stores a word for each cell, in row-major order, in its own [`TERMS`](super::TERMS) words from here on.
    pub terms: *mut u64,
}

/// One of the loops that a kernel is compiled to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LoopKind {
    simd: Simd,
    pub lanes: usize,
}

impl LoopKind {
    pub const BASELINE: Self = Self { simd: Simd::Baseline, lanes: 4 };

    /// Returns the loops of four lanes and of the most lanes that are worthwhile, for an instruction set. `is_crowded`
    /// says that the kernel has too many values at once for two registers each.
    ///
    /// A debug build has only the baseline. It would gain little from the others, and take much longer to compile.
    pub fn choose(simd: Simd, is_crowded: bool) -> [Self; 2] {
        let level = fearless_simd::Level::new();
        let most = if is_crowded { 4 } else { 8 };
        let kinds = match (simd, level) {
            _ if cfg!(debug_assertions) => return [Self::BASELINE; 2],
            #[cfg(target_arch = "x86_64")]
            (Simd::Avx512, _) if level.as_avx512().is_some() => [(Simd::Avx2, 4), (Simd::Avx512, 8)],
            #[cfg(target_arch = "x86_64")]
            (Simd::Avx512 | Simd::Avx2, _) if level.as_avx2().is_some() => [(Simd::Avx2, 4), (Simd::Avx2, most)],
            (Simd::Neon, _) if cfg!(target_arch = "aarch64") && !is_crowded => [(Simd::Baseline, 4), (simd, most)],
            _ => return [Self::BASELINE; 2],
        };
        kinds.map(|(simd, lanes)| Self { simd, lanes })
    }
}

/// A kernel's loops, with the kernel's type erased.
pub(crate) trait NativeLoop {
    /// # Safety
    ///
    /// The table allows only accesses that are valid for every cell of the box, and there is room for the terms.
    unsafe fn run(&self, kind: LoopKind, trace: &Trace, table: &OperandTable, cells: SweepBox);
}

pub(crate) struct Compiled<'a, K, const D: usize>(pub &'a K);

/// Defines a function that runs the loop with these registers. The kernel and the table's slices are parameters of their
/// own, which tells the compiler that the loop's stores do not change them.
macro_rules! compiled_loop {
    ($(#[$attribute:meta])* fn $name:ident for $registers:ty) => {
        /// # Safety
        ///
        /// The contract of [`NativeLoop::run`] applies, the slices are the table's, and the processor has these
        /// instructions.
        $(#[$attribute])*
        #[inline(never)]
        unsafe fn $name<K: Kernel<D>, const D: usize>(
            kernel: &K, trace: &Trace, table: &OperandTable, entries: &[OperandEntry], slots: &[u32], cells: SweepBox,
        ) {
            let OperandTable { hash, ref misses, .. } = *table;
            let operands = Operands { entries, slots, hash, misses, feeds: trace.feeds.len(), sets: trace.sets, kernel: PhantomData };
            Rehearsal::<K, $registers>::run(kernel, operands, trace);
            // SAFETY: the caller's promise.
            unsafe { sweep::<K, $registers, D>(kernel, operands, cells) }
        }
    };
}

#[cfg(target_arch = "x86_64")]
type Baseline = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
type Baseline = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Baseline = fearless_simd::Fallback;

compiled_loop!(fn with_baseline for registers::Four<Baseline>);
#[cfg(all(target_arch = "aarch64", not(debug_assertions)))]
compiled_loop!(fn with_neon for registers::Eight<Baseline>);

// The lists of features are those of fearless_simd's levels.
#[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
compiled_loop! {
    #[target_feature(enable = "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")]
    fn with_four_of_avx2 for registers::Four<fearless_simd::Avx2>
}
#[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
compiled_loop! {
    #[target_feature(enable = "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")]
    fn with_eight_of_avx2 for registers::Eight<fearless_simd::Avx2>
}
#[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
compiled_loop! {
    #[target_feature(enable = "avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma,avx512vbmi,avx512vbmi2")]
    #[target_feature(enable = "avx512vl,avx512vnni,avx512vpopcntdq,adx,aes,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt")]
    #[target_feature(enable = "movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves")]
    fn with_avx512 for registers::Eight<fearless_simd::Avx512>
}

impl<K: Kernel<D>, const D: usize> NativeLoop for Compiled<'_, K, D> {
    unsafe fn run(&self, kind: LoopKind, trace: &Trace, table: &OperandTable, cells: SweepBox) {
        #[allow(clippy::match_single_binding)]
        let run = match (kind.simd, kind.lanes) {
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            (Simd::Avx2, 4) => with_four_of_avx2::<K, D>,
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            (Simd::Avx2, _) => with_eight_of_avx2::<K, D>,
            #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
            (Simd::Avx512, _) => with_avx512::<K, D>,
            #[cfg(all(target_arch = "aarch64", not(debug_assertions)))]
            (Simd::Neon, _) => with_neon::<K, D>,
            _ => with_baseline::<K, D>,
        };
        // SAFETY: a kind is chosen only if the processor has its instructions. The rest is the caller's promise.
        unsafe { run(self.0, trace, table, &table.entries, &table.slots, cells) }
    }
}

/// # Safety
///
/// The contract of [`NativeLoop::run`] applies.
#[inline(always)]
unsafe fn sweep<K: Kernel<D>, R: Registers, const D: usize>(kernel: &K, operands: Operands<K>, cells: SweepBox) {
    let SweepBox { start, shape: [planes, rows, length], origin: SweepOrigin { index, step }, mut terms } = cells;
    let last = length.checked_sub(R::LANES).expect("a row fills a vector");
    let unit = std::hint::black_box(1);
    for plane in 0..planes as isize {
        for row in 0..rows as isize {
            let mut done = 0;
            while done < length {
                let column = done.min(last);
                let cursor = Cursor::<K, R> {
                    operands,
                    cell: [start[0] + plane, start[1] + row, start[2] + column as isize],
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
                done += R::LANES;
            }
            terms = terms.wrapping_add(length);
        }
    }
}
