//! Runs a kernel over a box of cells, a few lanes at a time.
//!
//! A kernel names fields by their handles, and finding a handle's memory in the inner loop would be slow. But a
//! kernel cannot branch on values, so it makes the same `get`s and `set`s for every cell, in the order of its trace.
//! The n-th of them takes the n-th *tap*: a pointer with the offset already added. Once the kernel is inlined n is a
//! constant, and the taps sit in registers.
//!
//! Each use is compared with its tap, so a kernel that strays from its trace panics before it touches memory. Both
//! sides of that comparison are the same for every cell, and the compiler moves it out of the loop.

use std::any::type_name;
use std::marker::PhantomData;

use super::Memory;
use crate::Simd;
use crate::actors::device::kernel::{Array, Sealed, Step};
use crate::actors::device::{BufferId, Cell, Cuboid, Kernel, Number, Operand, Strided, Trace, Value};

/// Where an operand of the trace is now.
pub(crate) struct Placed<'a, M = Memory> {
    pub front: &'a M,
    pub back: &'a M,
    /// Of cell `[0, 0, 0]`. The last stride is 1.
    pub origin: Strided,
}

struct Tap {
    start: *mut u8,
    buffer: BufferId,
    step: Step,
}

/// A box, and the strides that all taps share within it.
#[derive(Clone, Copy)]
struct Extent {
    shape: [usize; 3],
    strides: [usize; 2],
    /// Nothing is updated in place, so a cell may be computed twice.
    repeatable: bool,
}

pub(crate) struct Sweep<'a, K, const D: usize> {
    kernel: &'a K,
    trace: &'a Trace,
    simd: Simd,
    taps: Vec<Tap>,
}

impl<'a, K: Kernel<D>, const D: usize> Sweep<'a, K, D> {
    pub fn new(kernel: &'a K, trace: &'a Trace, simd: Simd) -> Self {
        assert!(simd.is_supported(), "this processor has no {simd}");
        Self { kernel, trace, simd, taps: Vec::new() }
    }

    /// `operands` are in the order of the trace.
    pub fn run(&mut self, operands: &[Placed], cells: Cuboid) {
        let Some(first) = operands.first() else { return };
        // Fields with different halos share only the stride within a row.
        let alike = operands.iter().all(|operand| operand.origin.strides == first.origin.strides);
        let [planes, rows, length] = cells.shape().map(|length| length.max(1));
        for part in cells.tiles(if alike { [planes, rows, length] } else { [1, 1, length] }) {
            self.aim(operands, &part);
            let strides = [first.origin.strides[0] as usize, first.origin.strides[1] as usize];
            let extent = Extent { shape: part.shape(), strides, repeatable: !self.trace.updates_in_place() };
            // SAFETY: `aim` checked every tap for this box, and `new` the instructions.
            unsafe {
                match self.simd {
                    #[cfg(target_arch = "x86_64")]
                    Simd::Avx2 => with_avx2(self.kernel, &self.taps, extent),
                    #[cfg(target_arch = "x86_64")]
                    Simd::Avx512 => with_avx512(self.kernel, &self.taps, extent),
                    #[cfg(target_arch = "aarch64")]
                    Simd::Neon => with_neon(self.kernel, &self.taps, extent),
                    _ => with_baseline(self.kernel, &self.taps, extent),
                }
            }
        }
    }

    fn aim(&mut self, operands: &[Placed], cells: &Cuboid) {
        self.taps.clear();
        self.taps.extend(self.trace.steps.iter().map(|&(index, step)| {
            let (traced, placed) = (&self.trace.operands[index], &operands[index]);
            let memory = if step.is_write() { placed.back } else { placed.front };
            let place = placed.origin.at(cells.start()).at(step.offset());
            let start = memory.checked(place.span(cells.shape()), traced.element_size);
            Tap { start: start.wrapping_add(place.first * traced.element_size), buffer: traced.buffer, step }
        }));
    }
}

/// One loop for each instruction set. Each has `Cell` types of its own, so that each gets its own copy of the kernel
/// and of its closures: a copy with two callers would not be inlined, and would run without the vector instructions.
macro_rules! instruction_set {
    ($(#[$attribute:meta])* fn $name:ident, lanes = $lanes:literal) => {
        /// # Safety
        ///
        /// That of [`sweep`], and the processor has these instructions.
        $(#[$attribute])*
        #[inline(never)]
        unsafe fn $name<K: Kernel<D>, const D: usize>(kernel: &K, taps: &[Tap], extent: Extent) {
            struct Set;
            // SAFETY: the caller's promise.
            unsafe { sweep::<K, Set, $lanes, D>(kernel, taps, extent) }
        }
    };
}

instruction_set!(fn with_baseline, lanes = 4);
#[cfg(target_arch = "x86_64")]
instruction_set!(#[target_feature(enable = "avx2,fma")] fn with_avx2, lanes = 8);
#[cfg(target_arch = "x86_64")]
instruction_set!(#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")] fn with_avx512, lanes = 16);
#[cfg(target_arch = "aarch64")]
instruction_set!(#[target_feature(enable = "neon")] fn with_neon, lanes = 8);

/// # Safety
///
/// From each tap, every cell of the extent is an element of that tap's buffer, which is ours to read or write.
#[inline(always)]
unsafe fn sweep<K: Kernel<D>, Set, const N: usize, const D: usize>(kernel: &K, taps: &[Tap], extent: Extent) {
    let Extent { shape: [planes, rows, length], strides, repeatable } = extent;
    // The last vector of a row overlaps the one before it, if it may. Otherwise the rest goes cell by cell.
    let vectored = if repeatable && length >= N { length } else { length / N * N };
    for plane in 0..planes {
        for row in 0..rows {
            let first = plane * strides[0] + row * strides[1];
            let mut done = 0;
            while done < vectored {
                Cursor::<K, Set, N>::visit(kernel, taps, first + done.min(vectored - N));
                done += N;
            }
            for index in first + vectored..first + length {
                Cursor::<K, Set, 1>::visit(kernel, taps, index);
            }
        }
    }
}

/// `N` cells of a row. Only [`sweep`] makes one, and only for cells of its extent.
struct Cursor<'a, K, Set, const N: usize> {
    taps: &'a [Tap],
    used: std::cell::Cell<usize>,
    index: usize,
    kernel: PhantomData<fn(K, Set)>,
}

impl<'a, K, Set, const N: usize> Cursor<'a, K, Set, N> {
    #[inline(always)]
    fn visit<const D: usize>(kernel: &K, taps: &'a [Tap], index: usize)
    where
        K: Kernel<D>,
    {
        let mut cursor = Self { taps, used: 0.into(), index, kernel: PhantomData };
        kernel.apply(&mut cursor);
        if cursor.used.get() != taps.len() {
            strayed(type_name::<K>());
        }
    }

    /// A buffer has one element type, so a tap for the same buffer was checked for this `T`.
    #[inline(always)]
    fn next<T>(&self, buffer: BufferId, step: Step) -> *mut [T; N] {
        match self.taps.get(self.used.replace(self.used.get() + 1)) {
            Some(tap) if tap.buffer == buffer && tap.step == step => {
                tap.start.cast::<T>().wrapping_add(self.index).cast()
            }
            _ => strayed(type_name::<K>()),
        }
    }
}

#[cold]
#[inline(never)]
fn strayed(kernel: &str) -> ! {
    panic!(
        "the kernel `{kernel}` does not read and write what it did when it was traced; it must do the same for every cell"
    )
}

impl<K, Set, const N: usize> Sealed for Cursor<'_, K, Set, N> {}

impl<K, Set, const N: usize, const D: usize> Cell<D> for Cursor<'_, K, Set, N> {
    type Lanes = Array<N>;

    #[inline(always)]
    fn get<T: Number>(&self, from: &impl Operand<T, D>, offset: [isize; D]) -> Value<T, Array<N>> {
        // SAFETY: these cells are in the extent, so by the contract of `sweep` the tap covers them.
        Value::new(unsafe { self.next::<T>(from.buffer(), Step::read(offset)).read() })
    }

    #[inline(always)]
    fn set<T: Number>(&mut self, to: &impl Operand<T, D>, value: impl Into<Value<T, Array<N>>>) {
        // SAFETY: as in `get`, and the tap is one for writing.
        unsafe { self.next::<T>(to.buffer(), Step::WRITE).write(value.into().lanes()) }
    }
}
