//! The operations on a kernel's values, lane by lane or in explicit vectors.

use std::hint::select_unpredictable;

use super::vector::{Vector, vector};
use crate::actors::kernel::{Binary, Comparison, Lanes, Number, Operations, Unary};

/// `N` lanes, in registers of `B` bytes. The compiler turns these short loops into vector instructions.
pub struct HostLanes<const N: usize, const B: usize>;

impl<const N: usize, const B: usize> Lanes for HostLanes<N, B> {}

impl<const N: usize, const B: usize> Operations for HostLanes<N, B> {
    type Of<T: Number> = Vector<T, N>;
    type Mask = Vector<bool, N>;

    #[inline(always)]
    fn splat<T: Number>(number: T) -> Self::Of<T> {
        vector!(T::ZERO, lane => number)
    }

    #[inline(always)]
    fn unary<T: Number>(operation: Unary, a: Self::Of<T>) -> Self::Of<T> {
        vector!(T::ZERO, lane => T::unary(operation, a.at(lane)))
    }

    #[inline(always)]
    fn binary<T: Number>(operation: Binary, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T> {
        #[cfg(target_arch = "x86_64")]
        if let Some(result) = super::x86::arithmetic::<T, N, B>(operation, a, b) {
            return result;
        }
        vector!(T::ZERO, lane => T::binary(operation, a.at(lane), b.at(lane)))
    }

    #[inline(always)]
    fn fused<T: Number>(a: Self::Of<T>, b: Self::Of<T>, c: Self::Of<T>) -> Self::Of<T> {
        vector!(T::ZERO, lane => T::fused(a.at(lane), b.at(lane), c.at(lane)))
    }

    #[inline(always)]
    fn cast<T: Number, U: Number>(a: Self::Of<T>) -> Self::Of<U> {
        vector!(U::ZERO, lane => a.at(lane).convert())
    }

    #[inline(always)]
    fn compare<T: Number>(comparison: Comparison, a: Self::Of<T>, b: Self::Of<T>) -> Self::Mask {
        vector!(false, lane => comparison.holds(a.at(lane), b.at(lane)))
    }

    #[inline(always)]
    fn logic(operation: Binary, a: Self::Mask, b: Self::Mask) -> Self::Mask {
        vector!(false, lane => match operation {
            Binary::BitAnd => a.at(lane) & b.at(lane),
            Binary::BitOr => a.at(lane) | b.at(lane),
            _ => a.at(lane) ^ b.at(lane),
        })
    }

    #[inline(always)]
    fn not(a: Self::Mask) -> Self::Mask {
        vector!(false, lane => !a.at(lane))
    }

    #[inline(always)]
    fn select<T: Number>(mask: Self::Mask, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T> {
        vector!(T::ZERO, lane => select_unpredictable(mask.at(lane), a.at(lane), b.at(lane)))
    }
}

impl<T: Number, const N: usize> Vector<T, N> {
    /// # Safety
    ///
    /// `N` elements from `start` on may be read.
    #[inline(always)]
    pub(crate) unsafe fn load<const B: usize>(start: *const T) -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            let mut packed = [T::ZERO; N];
            // SAFETY: the caller's promise.
            if unsafe { super::x86::copy_registers::<T, N, B>(start, packed.as_mut_ptr()) } {
                return vector!(T::ZERO, lane => packed[lane]);
            }
        }
        // SAFETY: the caller's promise.
        vector!(T::ZERO, lane => unsafe { start.add(lane).read() })
    }

    /// # Safety
    ///
    /// `N` elements from `start` on may be written.
    #[inline(always)]
    pub(crate) unsafe fn store<const B: usize>(self, start: *mut T) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the caller's promise.
        if unsafe { super::x86::copy_registers::<T, N, B>(self.packed().as_ptr(), start) } {
            return;
        }
        // SAFETY: the caller's promise.
        vector!((), lane => unsafe { start.add(lane).write(self.at(lane)) });
    }
}
