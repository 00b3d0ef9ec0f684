//! Conversions of vectors: between the types of numbers, and to and from memory.

use fearless_simd::*;

use super::registers::{Registers, narrowed, same, widened};
use crate::actors::kernel::{Arithmetic, Number};

/// The lanes of a value of type `T`.
pub(super) type Vector<R, T> = <T as Arithmetic>::ByWidth<<R as Registers>::U32, <R as Registers>::U64>;

/// Wraps the lanes of a short integer, by extending its bits again. Any other type is left as it is.
#[inline(always)]
pub(super) fn wrapped<R: Registers, T: Number>(vector: Vector<R, T>) -> Vector<R, T> {
    let spare_bits = const { 8 * 4_usize.saturating_sub(size_of::<T>()) as u32 };
    if const { size_of::<T>() >= 4 } {
        vector
    } else if const { T::KIND == 'i' } {
        same(same::<_, R::I32>(vector) << spare_bits >> spare_bits)
    } else {
        same(same::<_, R::U32>(vector) & (u32::MAX >> spare_bits))
    }
}

/// # Safety
///
/// An element for each lane may be read from `start` on.
#[inline(always)]
pub(super) unsafe fn load<R: Registers, T: Number>(start: *const T) -> Vector<R, T> {
    if const { size_of::<T>() >= 4 } {
        // SAFETY: the caller's promise.
        return unsafe { start.cast::<Vector<R, T>>().read_unaligned() };
    }
    // SAFETY: the caller's promise.
    let bytes: u32x4<R::Level> = unsafe {
        match const { R::LANES * size_of::<T>() } {
            4 => u32x4::splat(R::level(), start.cast::<u32>().read_unaligned()),
            8 => same(u64x2::splat(R::level(), start.cast::<u64>().read_unaligned())),
            _ => start.cast::<u32x4<R::Level>>().read_unaligned(),
        }
    };
    let shorts = if const { size_of::<T>() == 1 } { same::<_, u8x16<R::Level>>(bytes).widen().0 } else { same(bytes) };
    let (low, high) = shorts.widen();
    wrapped::<R, T>(same(R::join(low, high)))
}

/// # Safety
///
/// An element for each lane may be written from `start` on.
#[inline(always)]
pub(super) unsafe fn store<R: Registers, T: Number>(vector: Vector<R, T>, start: *mut T) {
    if const { size_of::<T>() >= 4 } {
        // SAFETY: the caller's promise.
        return unsafe { start.cast::<Vector<R, T>>().write_unaligned(vector) };
    }
    let (low, high) = R::halves(same(vector));
    let shorts = low.narrow(high);
    let packed = if const { size_of::<T>() == 1 } { same(shorts.narrow(shorts)) } else { shorts };
    // SAFETY: the caller's promise.
    unsafe { start.copy_from_nonoverlapping((&raw const packed).cast(), R::LANES) }
}

/// Converts as Rust's `as` does.
#[inline(always)]
pub(super) fn cast<R: Registers, T: Number, U: Number>(vector: Vector<R, T>) -> Vector<R, U> {
    if const { (T::KIND == 'f') == (U::KIND == 'f') } {
        resized::<R, T, U>(vector)
    } else if const { T::KIND == 'f' } {
        truncated::<R, T, U>(vector)
    } else if const { size_of::<U>() == 8 } {
        let whole = resized::<R, T, i64>(vector);
        match const { T::KIND } {
            'i' => same(R::F64::float_from(same::<_, R::I64>(whole))),
            _ => same(R::F64::float_from(same::<_, R::U64>(whole))),
        }
    } else if const { size_of::<T>() == 8 } {
        let double = cast::<R, T, f64>(same(with_sticky_bit::<R, T>(same(vector))));
        narrowed(same::<_, R::F64>(double))
    } else if const { T::KIND == 'u' && size_of::<T>() == 4 } {
        same(R::F32::float_from(same::<_, R::U32>(vector)))
    } else {
        same(R::F32::float_from(same::<_, R::I32>(vector)))
    }
}

/// Converts between two types of floats, or between two types of integers.
#[inline(always)]
fn resized<R: Registers, T: Number, U: Number>(vector: Vector<R, T>) -> Vector<R, U> {
    if const { (size_of::<T>() == 8) == (size_of::<U>() == 8) } {
        wrapped::<R, U>(same(vector))
    } else if const { size_of::<T>() == 8 && T::KIND == 'f' } {
        narrowed(same::<_, R::F64>(vector))
    } else if const { size_of::<T>() == 8 } {
        wrapped::<R, U>(narrowed(same::<_, R::U64>(vector)))
    } else if const { T::KIND == 'f' } {
        widened(same::<_, R::F32>(vector))
    } else if const { T::KIND == 'i' } {
        widened(same::<_, R::I32>(vector))
    } else {
        widened(same::<_, R::U32>(vector))
    }
}

/// Converts floats to integers, which saturate. A NaN gives 0.
#[inline(always)]
fn truncated<R: Registers, T: Number, U: Number>(vector: Vector<R, T>) -> Vector<R, U> {
    if const { size_of::<T>() == 4 && size_of::<U>() < 8 } {
        let floats = same::<_, R::F32>(vector);
        match const { U::KIND } {
            'i' => same(
                R::I32::truncate_from_precise(floats).max(U::LOWEST.convert::<i32>()).min(U::HIGHEST.convert::<i32>()),
            ),
            _ => same(R::U32::truncate_from_precise(floats).min(U::HIGHEST.convert::<u32>())),
        }
    } else {
        let doubles = same::<_, R::F64>(resized::<R, T, f64>(vector));
        resized::<R, u64, U>(match const { U::KIND } {
            'i' => same(
                R::I64::truncate_from_precise(doubles).max(U::LOWEST.convert::<i64>()).min(U::HIGHEST.convert::<i64>()),
            ),
            _ => same(R::U64::truncate_from_precise(doubles).min(U::HIGHEST.convert::<u64>())),
        })
    }
}

/// Joins the low bits of a large integer into one, so that it is exact as an `f64`, and still rounds to the same `f32`.
#[inline(always)]
fn with_sticky_bit<R: Registers, T: Number>(whole: R::U64) -> R::U64 {
    const LOW: u64 = (1 << 11) - 1;
    let from_lowest = if const { T::KIND == 'i' } { whole + (1 << 52) } else { whole };
    (from_lowest >> 53).simd_eq(0).select(whole, (whole | ((whole & LOW) + LOW)) & !LOW)
}
