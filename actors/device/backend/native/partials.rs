//! The partial results of reductions on the host.
//!
//! The cells of a row go in groups of [`COUNT`], and the n-th of a group feeds the n-th partial result. That hides the
//! latency of an addition, and gives one order of additions for every width of vector. Those that are left at the
//! row's end have partial results of their own.
//!
//! For a kernel's first few `reduce`s, those of the groups are in registers. A vector of cells feeds the first of them,
//! which then move to the end, so that no register is chosen at run time.

use super::lanes::HostLanes;
use super::pointers::ReductionPointer;
use super::vector::{Vector, vector};
use crate::actors::kernel::{Binary, Number, Operations, number_of, word_of};

pub(crate) const COUNT: usize = 16;
pub(super) const IN_REGISTERS: usize = 4;

/// Each is in the low bits of a word.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Partials(pub [u64; COUNT]);

/// What a feed points at: those of the groups, and those of the ends.
pub(crate) type Both = [Partials; 2];

#[inline(always)]
pub(super) fn merged<T: Number, const N: usize, const B: usize>(
    operation: Binary,
    words: Vector<u64, N>,
    terms: Vector<T, N>,
) -> Vector<u64, N> {
    let new = HostLanes::<N, B>::binary(operation, vector!(T::ZERO, lane => number_of(words.at(lane))), terms);
    vector!(0, lane => word_of(new.at(lane)))
}

/// For vectors of `N` lanes, which divides [`COUNT`] and is 4 or more.
pub(super) struct Registers<const N: usize, const B: usize>([Partials; IN_REGISTERS]);

/// Moves the partial results, and turns them so that the first becomes this one.
///
/// # Safety
///
/// Both point at [`Partials`], and `N` divides `first`.
#[inline(always)]
unsafe fn turn<const N: usize, const B: usize>(from: *const Partials, to: *mut Partials, first: usize) {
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
    /// Each feed points at [`Both`].
    #[inline(always)]
    pub unsafe fn load(feeds: &[ReductionPointer]) -> Self {
        let mut registers = Self([Partials([0; COUNT]); IN_REGISTERS]);
        crate::unrolled!(number in [0, 1, 2, 3] {
            if let Some(feed) = feeds.get(number) {
                // SAFETY: the caller's promise.
                unsafe { turn::<N, B>(feed.start.cast(), &raw mut registers.0[number], 0) };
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
            turn::<N, B>(&raw const before, &raw mut self.0[number], COUNT - N);
        }
    }

    /// Puts them back, after whole groups.
    ///
    /// # Safety
    ///
    /// That of [`Self::load`].
    #[inline(always)]
    pub unsafe fn store(&self, feeds: &[ReductionPointer]) {
        crate::unrolled!(number in [0, 1, 2, 3] {
            if let Some(feed) = feeds.get(number) {
                // SAFETY: the caller's promise.
                unsafe { turn::<N, B>(&raw const self.0[number], feed.start.cast(), 0) };
            }
        });
    }
}
