//! The partial results of reductions on the host.
//!
//! The cells of a row go in groups of [`COUNT`], and the n-th cell of a group contributes to the n-th partial result.
//! That hides the latency of an addition, and keeps the order of additions the same for every vector width. The cells
//! that remain at the end of a row have partial results of their own.
//!
//! For a kernel's first few `reduce`s, the groups' partial results are in registers. A vector of cells is combined with
//! the first of them, which are then rotated to the end, so that no register is chosen at run time.

use super::lanes::HostLanes;
use super::pointers::ReductionPointer;
use super::vector::{Vector, vector};
use crate::actors::kernel::{Binary, Number, Operations, number_of, word_of};

pub(crate) const COUNT: usize = 16;
pub(super) const IN_REGISTERS: usize = 4;

/// Partial results, each in the low bits of a 64-bit word.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Partials(pub [u64; COUNT]);

/// What a [`ReductionPointer`] points at: the partial results of the groups, and those of the remaining cells.
pub(crate) type ReductionPartials = [Partials; 2];

#[inline(always)]
pub(super) fn merged<T: Number, const N: usize, const B: usize>(
    operation: Binary,
    words: Vector<u64, N>,
    terms: Vector<T, N>,
) -> Vector<u64, N> {
    let new = HostLanes::<N, B>::binary(operation, vector!(T::ZERO, lane => number_of(words.at(lane))), terms);
    vector!(0, lane => word_of(new.at(lane)))
}

/// The partial results that stay in registers, for vectors of `N` lanes. `N` divides [`COUNT`] and is 4 or more.
pub(super) struct Registers<const N: usize, const B: usize>([Partials; IN_REGISTERS]);

/// Copies the partial results, rotated so that the first one lands at index `first`.
///
/// # Safety
///
/// Both point at [`Partials`], and `N` divides `first`.
#[inline(always)]
unsafe fn rotate<const N: usize, const B: usize>(from: *const Partials, to: *mut Partials, first: usize) {
    crate::unrolled!(start in [0, N, 2 * N, 3 * N] {
        if start < COUNT {
            // SAFETY: the caller's promise.
            unsafe { Vector::<u64, N>::load::<B>(from.cast::<u64>().add(start)).store::<B>(to.cast::<u64>().add((first + start) % COUNT)) };
        }
    });
}

impl<const N: usize, const B: usize> Registers<N, B> {
    /// # Safety
    ///
    /// Each reduction pointer points at a [`ReductionPartials`].
    #[inline(always)]
    pub unsafe fn load(reduction_pointers: &[ReductionPointer]) -> Self {
        let mut registers = Self([Partials([0; COUNT]); IN_REGISTERS]);
        crate::unrolled!(number in [0, 1, 2, 3] {
            if let Some(feed) = reduction_pointers.get(number) {
                // SAFETY: the caller's promise.
                unsafe { rotate::<N, B>(feed.start.cast(), &raw mut registers.0[number], 0) };
            }
        });
        registers
    }

    #[inline(always)]
    pub fn feed<T: Number>(&mut self, number: usize, operation: Binary, terms: Vector<T, N>) {
        let mut before = self.0[number];
        // SAFETY: the first vector is within them.
        unsafe {
            merged::<T, N, B>(operation, Vector::load::<B>(before.0.as_ptr()), terms).store::<B>(before.0.as_mut_ptr());
            rotate::<N, B>(&raw const before, &raw mut self.0[number], COUNT - N);
        }
    }

    /// Writes the partial results back. After whole groups they are in their original order again.
    ///
    /// # Safety
    ///
    /// The contract of [`Self::load`] applies.
    #[inline(always)]
    pub unsafe fn store(&self, reduction_pointers: &[ReductionPointer]) {
        crate::unrolled!(number in [0, 1, 2, 3] {
            if let Some(feed) = reduction_pointers.get(number) {
                // SAFETY: the caller's promise.
                unsafe { rotate::<N, B>(&raw const self.0[number], feed.start.cast(), 0) };
            }
        });
    }
}
