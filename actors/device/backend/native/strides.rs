//! Loads and stores whose lanes are not consecutive elements. None touches memory beyond its first and last element.

#[cfg(target_arch = "x86_64")]
use std::{any::TypeId, arch::x86_64::*};

use fearless_simd::prelude::*;

use super::casts::{Vector, load, store};
use super::lanes::HostLanes;
use super::registers::{Registers, same};
use crate::actors::kernel::Number;

/// Returns the vector at `start`, and the one that starts with its last element.
///
/// # Safety
///
/// The elements from `start` up to that of the last lane may be read, with two elements for each lane.
#[inline(always)]
unsafe fn load_both<R: Registers, T: Number>(start: *const T) -> [[T; 8]; 2] {
    // SAFETY: the caller's promise.
    unsafe {
        [HostLanes::<R>::numbers(load::<R, T>(start)), HostLanes::<R>::numbers(load::<R, T>(start.add(R::LANES - 1)))]
    }
}

/// # Safety
///
/// The elements from `start` up to that of the last lane may be read.
#[inline(always)]
pub(super) unsafe fn load_strided<R: Registers, T: Number, const STRIDE: usize>(start: *const T) -> Vector<R, T> {
    if const { STRIDE == 1 } {
        // SAFETY: the caller's promise.
        return unsafe { load::<R, T>(start) };
    }
    // SAFETY: the caller's promise.
    let [low, high] = unsafe { load_both::<R, T>(start) };
    let mut numbers = [T::ZERO; 8];
    for lane in 0..R::LANES / 2 {
        numbers[lane] = low[2 * lane];
        numbers[R::LANES / 2 + lane] = high[2 * lane + 1];
    }
    HostLanes::<R>::of_numbers(numbers)
}

/// # Safety
///
/// The elements from `start` up to that of the last lane may be read and written.
#[inline(always)]
pub(super) unsafe fn store_strided<R: Registers, T: Number, const STRIDE: usize>(vector: Vector<R, T>, start: *mut T) {
    if const { STRIDE == 1 } {
        // SAFETY: the caller's promise.
        return unsafe { store::<R, T>(vector, start) };
    }
    let numbers = HostLanes::<R>::numbers::<T>(vector);
    for (lane, &number) in numbers[..R::LANES].iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { start.add(STRIDE * lane).write(number) };
    }
}

/// Loads every fourth element.
///
/// # Safety
///
/// The element of each lane may be read.
#[inline(always)]
pub(super) unsafe fn load_sparse<R: Registers, T: Number>(start: *const T) -> Vector<R, T> {
    let mut numbers = [T::ZERO; 8];
    for (lane, number) in numbers[..R::LANES].iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *number = unsafe { start.add(4 * lane).read() };
    }
    HostLanes::<R>::of_numbers(numbers)
}

/// Interleaves two elements from each place. The loads fill both halves of a register, so no shuffle has to cross
/// between the halves, which is slow on AMD's processors.
///
/// # Safety
///
/// The elements may be read, and the processor has AVX.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn interleave_pairs(even: *const f64, odd: *const f64) -> __m256d {
    // SAFETY: the caller's promise.
    unsafe {
        let even = _mm_loadu_pd(even);
        let odd = _mm_loadu_pd(odd);
        _mm256_shuffle_pd::<0b1100>(_mm256_set_m128d(even, even), _mm256_set_m128d(odd, odd))
    }
}

/// Loads consecutive elements from `even` on into the even lanes, and those from `odd` on into the others.
///
/// # Safety
///
/// An element for each second lane may be read from both places on.
#[inline(always)]
pub(super) unsafe fn load_interleaved<R: Registers, T: Number>(even: *const T, odd: *const T) -> Vector<R, T> {
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() == 8 && TypeId::of::<R::Level>() == TypeId::of::<fearless_simd::Avx2>() {
        // SAFETY: the caller's promise, and the processor has the instructions of `R`.
        return unsafe {
            let low = interleave_pairs(even.cast(), odd.cast());
            if const { R::LANES == 4 } {
                same(low)
            } else {
                same([low, interleave_pairs(even.add(2).cast(), odd.add(2).cast())])
            }
        };
    }
    if const { size_of::<T>() == 8 } {
        // SAFETY: the caller's promise. A vector of narrow lanes has half the bytes of one of wide lanes.
        let (even, odd) = unsafe { (even.cast::<R::U32>().read_unaligned(), odd.cast::<R::U32>().read_unaligned()) };
        return same(same::<_, R::U64>([even; 2]).zip_low(same::<_, R::U64>([odd; 2])));
    }
    let mut numbers = [T::ZERO; 8];
    for pair in 0..R::LANES / 2 {
        // SAFETY: the caller's promise.
        [numbers[2 * pair], numbers[2 * pair + 1]] = unsafe { [even.add(pair).read(), odd.add(pair).read()] };
    }
    HostLanes::<R>::of_numbers(numbers)
}
