//! The vector types that hold a kernel's values on the host, for four or eight lanes of one instruction set.
//!
//! A type of 64 bits has lanes of its own size. Every other type has lanes of 32 bits, in which the integers of 8 and
//! 16 bits are kept extended with their sign or with zeros.

use std::marker::PhantomData;

use fearless_simd::*;

/// Gives the same bits another type of the same size.
///
/// Only this folder's vector types are passed, for which any bits are valid.
#[inline(always)]
pub(super) fn same<A: Copy, B: Copy>(vector: A) -> B {
    if const { size_of::<A>() != size_of::<B>() } {
        unreachable!("a vector of another size");
    }
    // SAFETY: the sizes agree, and both types are plain vectors of one instruction set.
    unsafe { std::mem::transmute_copy(&vector) }
}

/// Widens the lanes of a vector, and returns them in one vector of twice the size.
#[inline(always)]
pub(super) fn widened<S: Simd, V: SimdWiden<S, Widened: SimdCombine<S>>, W: Copy>(vector: V) -> W {
    let (low, high) = vector.widen();
    same(low.combine(high))
}

/// Narrows the lanes of a vector. Floats are rounded, and integers wrap.
#[inline(always)]
pub(super) fn narrowed<S: Simd, V: SimdSplit<S, Split: SimdNarrow<S>>, W: Copy>(vector: V) -> W {
    let (low, high) = vector.split();
    same(low.narrow(high))
}

/// A type that implements this trait is named only within a loop whose instructions the processor has.
pub trait Registers: 'static {
    const LANES: usize;

    type Level: Simd;
    type F32: SimdFloat<Self::Level, Element = f32>
        + SimdWiden<Self::Level, Widened: SimdCombine<Self::Level>>
        + SimdCvtFloat<Self::I32>
        + SimdCvtFloat<Self::U32>;
    type I32: SimdInt<Self::Level, Element = i32>
        + SimdWiden<Self::Level, Widened: SimdCombine<Self::Level>>
        + SimdCvtTruncate<Self::F32>;
    type U32: SimdInt<Self::Level, Element = u32>
        + SimdWiden<Self::Level, Widened: SimdCombine<Self::Level>>
        + SimdCvtTruncate<Self::F32>;
    type F64: SimdFloat<Self::Level, Element = f64>
        + SimdSplit<Self::Level, Split: SimdNarrow<Self::Level>>
        + SimdCvtFloat<Self::I64>
        + SimdCvtFloat<Self::U64>;
    type I64: SimdInt<Self::Level, Element = i64> + SimdCvtTruncate<Self::F64>;
    type U64: SimdInt<Self::Level, Element = u64>
        + SimdSplit<Self::Level, Split: SimdNarrow<Self::Level>>
        + SimdCvtTruncate<Self::F64>;

    /// Returns the proof that the processor has the instructions.
    #[inline(always)]
    fn level() -> Self::Level {
        // SAFETY: the proof has no bytes, and the processor has the instructions, or else this type would not be named.
        unsafe { std::mem::zeroed() }
    }

    /// Takes as many of these eight lanes as there are.
    fn join(low: u32x4<Self::Level>, high: u32x4<Self::Level>) -> Self::U32;

    /// Returns eight lanes, of which the first [`Self::LANES`] are the vector's.
    fn halves(vector: Self::U32) -> (u32x4<Self::Level>, u32x4<Self::Level>);
}

pub struct Four<S>(PhantomData<S>);

impl<S: Simd> Registers for Four<S> {
    const LANES: usize = 4;

    type Level = S;
    type F32 = f32x4<S>;
    type I32 = i32x4<S>;
    type U32 = u32x4<S>;
    type F64 = f64x4<S>;
    type I64 = i64x4<S>;
    type U64 = u64x4<S>;

    #[inline(always)]
    fn join(low: u32x4<S>, _: u32x4<S>) -> u32x4<S> {
        low
    }

    #[inline(always)]
    fn halves(vector: u32x4<S>) -> (u32x4<S>, u32x4<S>) {
        (vector, vector)
    }
}

#[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(debug_assertions)))]
pub struct Eight<S>(PhantomData<S>);

#[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(debug_assertions)))]
impl<S: Simd> Registers for Eight<S> {
    const LANES: usize = 8;

    type Level = S;
    type F32 = f32x8<S>;
    type I32 = i32x8<S>;
    type U32 = u32x8<S>;
    type F64 = f64x8<S>;
    type I64 = i64x8<S>;
    type U64 = u64x8<S>;

    #[inline(always)]
    fn join(low: u32x4<S>, high: u32x4<S>) -> u32x8<S> {
        low.combine(high)
    }

    #[inline(always)]
    fn halves(vector: u32x8<S>) -> (u32x4<S>, u32x4<S>) {
        vector.split()
    }
}
