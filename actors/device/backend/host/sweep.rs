//! Runs a kernel over a box of cells, a few lanes at a time.

use super::cursor::{Cursor, OperandPointer, ReductionPointer, Row};
use super::memory::HostMemory;
use super::partials::{Both, COUNT, Partials, Registers};
use crate::actors::geometry::{CellBox, Strided};
use crate::actors::kernel::{Kernel, Trace};
use crate::rank::Simd;

/// Where an operand of the trace is now.
pub(crate) struct Placed<'a, M = HostMemory> {
    pub front: &'a M,
    pub back: &'a M,
    /// Of cell `[0, 0, 0]`. The last stride is 1.
    pub origin: Strided,
}

/// What a kernel's `index` and `step` tell.
#[derive(Clone, Copy, Default)]
pub(crate) struct SweepOrigin {
    /// Of cell `[0, 0, 0]`.
    pub index: [i64; 3],
    pub step: i64,
}

impl SweepOrigin {
    pub(crate) fn at(self, cell: [isize; 3]) -> Self {
        Self { index: std::array::from_fn(|axis| self.index[axis] + cell[axis] as i64), ..self }
    }
}

/// A box, and the strides that all taps share within it.
#[derive(Clone, Copy)]
struct SweepBox {
    shape: [usize; 3],
    strides: [isize; 3],
    first: SweepOrigin,
    /// Nothing is updated in place, so a cell may be computed twice unless it is reduced.
    repeatable: bool,
}

pub(crate) struct HostSweep<'a, K, const D: usize> {
    kernel: &'a K,
    trace: &'a Trace,
    simd: Simd,
    taps: Vec<OperandPointer>,
    feeds: Vec<ReductionPointer>,
    partials: Vec<Both>,
    moment: SweepOrigin,
    /// Of each reduction, over the cells since the step began.
    pub totals: Vec<u64>,
}

impl<'a, K: Kernel<D>, const D: usize> HostSweep<'a, K, D> {
    pub fn new(kernel: &'a K, trace: &'a Trace, simd: Simd) -> Self {
        assert!(simd.is_supported(), "this processor has no {simd}");
        let partials = vec![[Partials([0; COUNT]); 2]; trace.feeds.len()];
        let (taps, feeds, moment, totals) = Default::default();
        Self { kernel, trace, simd, taps, feeds, partials, moment, totals }
    }

    pub fn begin(&mut self, moment: SweepOrigin) {
        self.moment = moment;
        self.totals.clear();
        self.totals.extend(self.trace.reductions.iter().map(|reduced| reduced.fold.neutral));
    }

    /// The totals go on.
    pub fn go_to(&mut self, moment: SweepOrigin) {
        self.moment = moment;
    }

    /// `operands` are in the order of the trace.
    pub fn run(&mut self, operands: &[Placed], cells: CellBox) {
        if cells.is_empty() {
            return;
        }
        self.aim(operands, &cells);
        let strides = operands.first().map_or([0, 0, 1], |first| first.origin.strides);
        let extent = SweepBox {
            shape: cells.shape(),
            strides,
            first: self.moment.at(cells.start()),
            repeatable: !self.trace.updates_in_place(),
        };
        if operands.iter().all(|operand| operand.origin.strides == strides) {
            let is_one_row = !self.trace.uses_index() && Strided::packed(0, extent.shape).strides == strides;
            let shape = if is_one_row { [1, 1, cells.count()] } else { extent.shape };
            // SAFETY: `aim` checked every tap for this box.
            unsafe { self.dispatch(SweepBox { shape, ..extent }) };
        } else {
            self.row_by_row(operands, extent);
        }
        for (&(index, _), partials) in self.trace.feeds.iter().zip(&self.partials) {
            let fold = self.trace.reductions[index].fold;
            self.totals[index] = partials
                .iter()
                .flat_map(|words| words.0)
                .fold(self.totals[index], |total, word| fold.combine(total, word));
        }
    }

    /// Fields with different halos share only the stride within a row, so each tap moves on by itself.
    fn row_by_row(&mut self, operands: &[Placed], extent: SweepBox) {
        let [planes, rows, length] = extent.shape;
        let moves = Vec::from_iter(self.trace.steps.iter().map(|&(index, _)| {
            let ([plane, row, _], size) = (operands[index].origin.strides, self.trace.operands[index].element_size);
            [row, plane - (rows as isize - 1) * row].map(|elements| elements * size as isize)
        }));
        for (plane, row) in ndarray::indices((planes, rows)) {
            let first = extent.first.at([plane as isize, row as isize, 0]);
            // SAFETY: `aim` checked every tap for the box, and they have moved to this row of it.
            unsafe { self.dispatch(SweepBox { shape: [1, 1, length], first, ..extent }) };
            for (tap, moves) in self.taps.iter_mut().zip(&moves) {
                tap.start = tap.start.wrapping_offset(moves[usize::from(row + 1 == rows)]);
            }
        }
    }

    /// # Safety
    ///
    /// That of [`sweep`].
    unsafe fn dispatch(&self, extent: SweepBox) {
        let Self { kernel, taps, feeds, .. } = self;
        // SAFETY: the caller's promise, and `new` checked the instructions.
        unsafe {
            #[allow(clippy::match_single_binding)]
            match self.simd {
                #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
                Simd::Avx2 => with_avx2(*kernel, taps, feeds, extent),
                #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
                Simd::Avx512 => with_avx512(*kernel, taps, feeds, extent),
                #[cfg(all(target_arch = "aarch64", not(debug_assertions)))]
                Simd::Neon => with_neon(*kernel, taps, feeds, extent),
                _ => with_baseline(*kernel, taps, feeds, extent),
            }
        }
    }

    fn aim(&mut self, operands: &[Placed], cells: &CellBox) {
        self.taps.clear();
        self.taps.extend(self.trace.steps.iter().map(|&(index, step)| {
            let (traced, placed) = (&self.trace.operands[index], &operands[index]);
            let memory = if step.is_write() { placed.back } else { placed.front };
            let place = placed.origin.at(cells.start()).at(step.offset());
            let start = memory.checked(place.span(cells.shape()), traced.element_size);
            let first = (place.first as isize - step.offset()[2]) * traced.element_size as isize;
            OperandPointer { start: start.wrapping_offset(first), buffer: traced.buffer, usage: step }
        }));
        self.feeds.clear();
        self.feeds.extend(self.trace.feeds.iter().zip(&mut self.partials).map(|(&(index, operation), partials)| {
            let reduced = &self.trace.reductions[index];
            *partials = [Partials([reduced.fold.neutral; COUNT]); 2];
            OperandPointer { start: partials.as_mut_ptr().cast(), buffer: reduced.buffer, usage: operation }
        }));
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
        /// That of [`sweep`], and the processor has these instructions.
        $(#[$attribute])*
        #[inline(never)]
        unsafe fn $name<K: Kernel<D>, const D: usize>(kernel: &K, taps: &[OperandPointer], feeds: &[ReductionPointer], extent: SweepBox) {
            let SweepBox { first: SweepOrigin { index, step }, strides, .. } = extent;
            let start = Row { taps, feeds, first: 0, index, step, unit: strides[2] };
            // SAFETY: with no lanes a visit touches nothing. The rest is the caller's promise.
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
/// From each tap, every cell of the extent is an element of that tap's buffer, which is ours to read or write. Each
/// feed points at [`Both`].
#[inline(always)]
unsafe fn sweep<K: Kernel<D>, const N: usize, const B: usize, const D: usize>(
    kernel: &K,
    start: Row,
    extent: SweepBox,
) {
    let (SweepBox { shape: [planes, rows, length], strides, repeatable, .. }, Row { feeds, index: [x, y, z], .. }) =
        (extent, start);
    // The last vector of a row overlaps the one before it, if it may. Otherwise the rest goes cell by cell.
    let vectored = match feeds {
        [] if repeatable && length >= N => length,
        [] => length / N * N,
        _ => length / COUNT * COUNT,
    };
    // SAFETY: the caller's promise.
    unsafe {
        let mut registers = Registers::load(feeds);
        for plane in 0..planes as isize {
            for row in 0..rows as isize {
                let (first, index) = (plane * strides[0] + row * strides[1], [x + plane as i64, y + row as i64, z]);
                let (row, mut done) = (Row { first: first as usize, index, ..start }, 0);
                while done < vectored {
                    let column = if feeds.is_empty() { done.min(vectored - N) } else { done };
                    Cursor::<K, N, B>::visit(kernel, row, column, Some(&mut registers));
                    done += N;
                }
                for column in vectored..length {
                    Cursor::<K, 1, B>::visit(kernel, row, column, None);
                    // Or the compiler would make a second vector loop, for these few cells.
                    std::hint::black_box(());
                }
            }
        }
        registers.store(feeds);
    }
}
