//! The loop of a kernel over a box of cells, once for each instruction set.

use super::cursor::{Cursor, Row};
use super::partials::{COUNT, Registers};
use super::pointers::{OperandPointer, Pointers, ReductionPointer};
use crate::actors::kernel::Kernel;
use crate::rank::Simd;

/// The values behind a kernel's `index` and `step`.
#[derive(Clone, Copy, Default)]
pub(crate) struct SweepOrigin {
    /// The index of cell `[0, 0, 0]` in the whole grid.
    pub index: [i64; 3],
    pub step: i64,
}

impl SweepOrigin {
    pub(crate) fn at(self, cell: [isize; 3]) -> Self {
        Self { index: std::array::from_fn(|axis| self.index[axis] + cell[axis] as i64), ..self }
    }
}

/// A box, and the strides that all operands share within it.
#[derive(Clone, Copy)]
pub(crate) struct SweepBox {
    pub shape: [usize; 3],
    pub strides: [isize; 3],
    pub first: SweepOrigin,
    /// Nothing is updated in place, so a cell may be computed twice unless it is reduced.
    pub repeatable: bool,
}

/// A kernel's loops, with the kernel's type erased.
pub(crate) trait NativeLoop {
    /// # Safety
    ///
    /// The processor has these instructions. From each operand pointer, every cell of the box is an element of that
    /// operand's buffer, which the caller may read or write. Each reduction pointer points at its partial results.
    unsafe fn run(&self, simd: Simd, pointers: &Pointers, extent: SweepBox);
}

pub(crate) struct Compiled<'a, K, const D: usize>(pub &'a K);

impl<K: Kernel<D>, const D: usize> NativeLoop for Compiled<'_, K, D> {
    unsafe fn run(&self, simd: Simd, pointers: &Pointers, extent: SweepBox) {
        let Self(kernel) = self;
        // SAFETY: the caller's promise.
        unsafe {
            #[allow(clippy::match_single_binding)]
            match simd {
                #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
                Simd::Avx2 => with_avx2(*kernel, &pointers.operands, &pointers.reductions, extent),
                #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
                Simd::Avx512 => with_avx512(*kernel, &pointers.operands, &pointers.reductions, extent),
                #[cfg(all(target_arch = "aarch64", not(debug_assertions)))]
                Simd::Neon => with_neon(*kernel, &pointers.operands, &pointers.reductions, extent),
                _ => with_baseline(*kernel, &pointers.operands, &pointers.reductions, extent),
            }
        }
    }
}

/// A kernel of this [weight](Cursor::visit) has too many values at once for two AVX2 registers each.
#[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
const CROWDED: usize = 40;

/// One loop for each instruction set. Each has `Cell` types of its own, so that each gets its own copy of the kernel
/// and of its closures: a copy with two callers would not be inlined, and would run without the vector instructions.
///
/// A debug build has only the baseline. It would gain little from the others, and take five times as long to compile.
macro_rules! instruction_set {
    ($(#[$attribute:meta])* fn $name:ident, bytes = $bytes:literal, lanes = $lanes:literal $(or $fewer:literal)?) => {
        /// # Safety
        ///
        /// The contract of [`sweep`] applies, and the processor has these instructions.
        $(#[$attribute])*
        #[inline(never)]
        unsafe fn $name<K: Kernel<D>, const D: usize>(kernel: &K, operand_pointers: &[OperandPointer], reduction_pointers: &[ReductionPointer], extent: SweepBox) {
            let SweepBox { first: SweepOrigin { index, step }, strides, .. } = extent;
            let start = Row { operand_pointers, reduction_pointers, first: 0, index, step, unit: strides[2] };
            // SAFETY: with no lanes the kernel touches no memory. The rest is the caller's promise.
            unsafe {
                match Cursor::<K, 0, $bytes>::visit(kernel, start, 0, None) {
                    $(CROWDED.. => sweep::<K, $fewer, $bytes, D>(kernel, start, extent),)?
                    _ => sweep::<K, $lanes, $bytes, D>(kernel, start, extent),
                }
            }
        }
    };
}

instruction_set!(fn with_baseline, bytes = 16, lanes = 4);
#[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
instruction_set!(#[target_feature(enable = "avx2,fma")] fn with_avx2, bytes = 32, lanes = 8 or 4);
#[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
instruction_set!(#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")] fn with_avx512, bytes = 64, lanes = 16);
#[cfg(all(target_arch = "aarch64", not(debug_assertions)))]
instruction_set!(#[target_feature(enable = "neon")] fn with_neon, bytes = 16, lanes = 8);

/// # Safety
///
/// From each operand pointer, every cell of the extent is an element of that operand's buffer, which the caller may
/// read or write. Each reduction pointer points at a [`ReductionPartials`](super::partials::ReductionPartials).
#[inline(always)]
unsafe fn sweep<K: Kernel<D>, const N: usize, const B: usize, const D: usize>(
    kernel: &K,
    start: Row,
    extent: SweepBox,
) {
    let SweepBox { shape: [planes, rows, length], strides, repeatable, .. } = extent;
    let Row { reduction_pointers, index: [x, y, z], .. } = start;
    // The last vector of a row overlaps the one before it, if it may. Otherwise the rest goes cell by cell.
    let vectored = match reduction_pointers {
        [] if repeatable && length >= N => length,
        [] => length / N * N,
        _ => length / COUNT * COUNT,
    };
    // SAFETY: the caller's promise.
    unsafe {
        let mut registers = Registers::load(reduction_pointers);
        for plane in 0..planes as isize {
            for row in 0..rows as isize {
                let first = plane * strides[0] + row * strides[1];
                let index = [x + plane as i64, y + row as i64, z];
                let row = Row { first: first as usize, index, ..start };
                let mut done = 0;
                while done < vectored {
                    let column = if reduction_pointers.is_empty() { done.min(vectored - N) } else { done };
                    Cursor::<K, N, B>::visit(kernel, row, column, Some(&mut registers));
                    done += N;
                }
                for column in vectored..length {
                    Cursor::<K, 1, B>::visit(kernel, row, column, None);
                    // Without this the compiler would make a second vector loop for these few cells.
                    std::hint::black_box(());
                }
            }
        }
        registers.store(reduction_pointers);
    }
}
