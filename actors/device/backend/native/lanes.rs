//! The operations on a kernel's values, as vector instructions.
//!
//! Types are told apart by `if const`, so the compiler sees only the code for the type at hand.

use std::cell::Cell;
use std::marker::PhantomData;

use fearless_simd::*;

use super::casts::{Vector, cast, wrapped};
use super::registers::{Registers, narrowed, same, widened};
use crate::actors::kernel::{Binary, Comparison, Elementary, Lanes, Number, Operations, Unary, Value};

thread_local! {
    /// A bit for each lane whose result is used. A mask knows nothing of the cell, so it leaves this here for lookups.
    static ACTIVE: Cell<u8> = const { Cell::new(u8::MAX) };
}

#[inline(always)]
pub(super) fn active_lanes() -> u8 {
    ACTIVE.get()
}

/// Runs a loop in which only this many lanes stand for cells.
pub(crate) fn with_active_lanes(count: usize, work: impl FnOnce()) {
    ACTIVE.set(u8::MAX >> 8_usize.saturating_sub(count));
    work();
}

pub struct HostLanes<R>(PhantomData<R>);

type MaskOf<R, V> = <V as SimdBase<<R as Registers>::Level>>::Mask;

/// A mask in both widths of lanes. The compiler leaves out the one that a kernel does not use.
#[derive_where::derive_where(Clone, Copy)]
pub struct HostMask<R: Registers> {
    narrow: MaskOf<R, R::I32>,
    wide: MaskOf<R, R::I64>,
    /// Whether a comparison of wide lanes has gone into the mask, which makes that form the cheaper one to test.
    is_wide: bool,
}

impl<R: Registers> HostMask<R> {
    /// Returns the mask that holds in every lane but this one, which may be the 8 that no vector has.
    #[inline(always)]
    pub(super) fn without_lane(lane: usize) -> Self {
        /// Eight consecutive elements, from the right start on, have their zero in any lane or in none.
        static ONE_ZERO: [i64; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, -1, -1, -1, -1, -1, -1, -1];
        if const { R::LANES == 8 } {
            let bits = [!1, !2, !4, !8, !16, !32, !64, !128, !0_u8][lane].into();
            let narrow = SimdMask::from_bitmask(R::level(), bits);
            return Self { narrow, wide: SimdMask::from_bitmask(R::level(), bits), is_wide: true };
        }
        let lanes = R::I64::from_slice(R::level(), &ONE_ZERO[8 - lane..][..R::LANES]);
        Self {
            narrow: SimdMask::from_vector(narrowed(same::<_, R::U64>(lanes))),
            wide: SimdMask::from_vector(same(lanes)),
            is_wide: true,
        }
    }

    /// Returns a bit for each lane.
    #[inline(always)]
    pub(super) fn bits(self) -> u8 {
        (if self.is_wide { self.wide.to_bitmask() } else { self.narrow.to_bitmask() }) as u8
    }
}

/// Calls the generic function for floats or that for integers, with the vector type for `T`.
macro_rules! by_type {
    ($floats:ident, $integers:ident, $($argument:expr),+) => {
        if const { T::KIND == 'f' && size_of::<T>() == 8 } {
            same($floats::<R::Level, R::F64>($($argument),+))
        } else if const { T::KIND == 'f' } {
            same($floats::<R::Level, R::F32>($($argument),+))
        } else if const { T::KIND == 'i' && size_of::<T>() == 8 } {
            same($integers::<R::Level, R::I64>($($argument),+))
        } else if const { T::KIND == 'i' } {
            same($integers::<R::Level, R::I32>($($argument),+))
        } else if const { size_of::<T>() == 8 } {
            same($integers::<R::Level, R::U64>($($argument),+))
        } else {
            same($integers::<R::Level, R::U32>($($argument),+))
        }
    };
}

#[inline(always)]
fn float_unary<S: Simd, V: SimdFloat<S>>(operation: Unary, a: V) -> V {
    match operation {
        Unary::Neg => -a,
        Unary::Abs => a.abs(),
        Unary::Floor => a.floor(),
        Unary::Ceil => a.ceil(),
        Unary::Round => a.round(),
        Unary::Sqrt => a.sqrt(),
        Unary::Not => unreachable!("an operation on integers"),
    }
}

#[inline(always)]
fn integer_unary<S: Simd, V: SimdInt<S>>(operation: Unary, a: V) -> V {
    match operation {
        Unary::Neg => V::splat(a.token(), Default::default()) - a,
        Unary::Abs => a.abs(),
        Unary::Not => !a,
        _ => unreachable!("a function of floats"),
    }
}

#[inline(always)]
fn float_binary<S: Simd, V: SimdFloat<S>>(operation: Binary, a: V, b: V) -> V {
    match operation {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        // For a NaN and for two zeros, x86's instructions return their second operand. Those of others differ.
        Binary::Min if cfg!(target_arch = "x86_64") => b.min(a),
        Binary::Max if cfg!(target_arch = "x86_64") => b.max(a),
        Binary::Min => b.simd_lt(a).select(b, a),
        Binary::Max => a.simd_lt(b).select(b, a),
        Binary::CopySign => a.copysign(b),
        _ => unreachable!("no operation on vectors of floats"),
    }
}

#[inline(always)]
fn integer_binary<S: Simd, V: SimdInt<S>>(operation: Binary, a: V, b: V) -> V {
    match operation {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::BitAnd => a & b,
        Binary::BitOr => a | b,
        Binary::BitXor => a ^ b,
        Binary::Shl => a << b,
        Binary::Shr => a >> b,
        _ => unreachable!("no operation on vectors of integers"),
    }
}

#[inline(always)]
fn float_fused<S: Simd, V: SimdFloat<S>>(a: V, b: V, c: V) -> V {
    a.mul_add_precise(b, c)
}

#[inline(always)]
fn integer_fused<S: Simd, V: SimdInt<S>>(a: V, b: V, c: V) -> V {
    a * b + c
}

#[inline(always)]
fn compare<S: Simd, V: SimdBase<S>>(comparison: Comparison, a: V, b: V) -> V::Mask {
    match comparison {
        Comparison::Less => a.simd_lt(b),
        Comparison::LessOrEqual => a.simd_le(b),
        Comparison::Equal => a.simd_eq(b),
        Comparison::Unequal => !a.simd_eq(b),
    }
}

#[inline(always)]
fn choose<S: Simd, V: SimdBase<S>>(mask: V::Mask, a: V, b: V) -> V {
    mask.select(a, b)
}

#[inline(always)]
fn logic<S: Simd, M: SimdMask<S>>(operation: Binary, a: M, b: M) -> M {
    match operation {
        Binary::BitAnd => a & b,
        Binary::BitOr => a | b,
        _ => a ^ b,
    }
}

impl<R: Registers> HostLanes<R> {
    /// Returns the numbers in the lanes. Those past the last lane are zero.
    #[inline(always)]
    pub(super) fn numbers<T: Number>(vector: Vector<R, T>) -> [T; 8] {
        let mut numbers = [T::ZERO; 8];
        // SAFETY: no vector has more lanes.
        unsafe { super::casts::store::<R, T>(vector, numbers.as_mut_ptr()) };
        numbers
    }

    #[inline(always)]
    pub(super) fn of_numbers<T: Number>(numbers: [T; 8]) -> Vector<R, T> {
        // SAFETY: no vector has more lanes.
        unsafe { super::casts::load::<R, T>(numbers.as_ptr()) }
    }

    /// Computes [`Binary::Least`] or [`Binary::Greatest`], for a type of 64 bits.
    #[inline(always)]
    pub(super) fn extreme<T: Number>(operation: Binary, a: Vector<R, T>, b: Vector<R, T>) -> Vector<R, T> {
        let is_least = operation == Binary::Least;
        if const { T::KIND != 'f' } {
            return Self::binary::<T>(if is_least { Binary::Min } else { Binary::Max }, a, b);
        }
        let sign = Self::splat(u64::from(!is_least) << 63);
        let a = Self::reinterpret::<u64, T>(Self::binary::<u64>(Binary::BitXor, same(a), sign));
        let b = Self::reinterpret::<u64, T>(Self::binary::<u64>(Binary::BitXor, same(b), sign));
        // Joining the bits of both orders keeps a NaN, and the sign of -0.
        let one = Self::reinterpret::<T, u64>(Self::binary::<T>(Binary::Min, a, b));
        let other = Self::reinterpret::<T, u64>(Self::binary::<T>(Binary::Min, b, a));
        same(Self::binary::<u64>(Binary::BitXor, Self::binary::<u64>(Binary::BitOr, one, other), sign))
    }

    /// For the divisions of integers, and for remainders. No processor has vector instructions for them.
    #[inline(always)]
    fn lane_by_lane<T: Number>(operation: Binary, a: Vector<R, T>, b: Vector<R, T>) -> Vector<R, T> {
        let mut numbers = Self::numbers::<T>(a);
        let divisors = Self::numbers::<T>(b);
        for lane in 0..R::LANES {
            numbers[lane] = T::binary(operation, numbers[lane], divisors[lane]);
        }
        Self::of_numbers(numbers)
    }
}

impl<R: Registers> Lanes for HostLanes<R> {}

impl<R: Registers> Operations for HostLanes<R> {
    type Of<T: Number> = Vector<R, T>;
    type Mask = HostMask<R>;
    /// The lanes that were active before the branch.
    type Branch = u8;

    #[inline(always)]
    fn splat<T: Number>(number: T) -> Self::Of<T> {
        if const { T::KIND == 'f' && size_of::<T>() == 8 } {
            same(R::F64::splat(R::level(), number.convert()))
        } else if const { T::KIND == 'f' } {
            same(R::F32::splat(R::level(), bytemuck::cast(number)))
        } else if const { size_of::<T>() == 8 } {
            same(R::U64::splat(R::level(), number.convert()))
        } else {
            same(R::U32::splat(R::level(), number.convert()))
        }
    }

    #[inline(always)]
    fn unary<T: Number>(operation: Unary, a: Self::Of<T>) -> Self::Of<T> {
        wrapped::<R, T>(by_type!(float_unary, integer_unary, operation, same(a)))
    }

    #[inline(always)]
    fn binary<T: Number>(operation: Binary, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T> {
        let b = match operation {
            Binary::Rem => return Self::lane_by_lane::<T>(operation, a, b),
            Binary::Div if const { T::KIND != 'f' } => return Self::lane_by_lane::<T>(operation, a, b),
            Binary::Shl | Binary::Shr if const { T::KIND != 'f' } => {
                let last_bit = Self::splat(T::of_u64(8 * size_of::<T>() as u64 - 1));
                by_type!(float_binary, integer_binary, Binary::BitAnd, same(b), same(last_bit))
            }
            _ => b,
        };
        wrapped::<R, T>(by_type!(float_binary, integer_binary, operation, same(a), same(b)))
    }

    #[inline(always)]
    fn fused<T: Number>(a: Self::Of<T>, b: Self::Of<T>, c: Self::Of<T>) -> Self::Of<T> {
        wrapped::<R, T>(by_type!(float_fused, integer_fused, same(a), same(b), same(c)))
    }

    #[inline(always)]
    fn cast<T: Number, U: Number>(a: Self::Of<T>) -> Self::Of<U> {
        cast::<R, T, U>(a)
    }

    #[inline(always)]
    fn compare<T: Number>(comparison: Comparison, a: Self::Of<T>, b: Self::Of<T>) -> Self::Mask {
        if const { size_of::<T>() == 8 } {
            let wide: MaskOf<R, R::I64> = by_type!(compare, compare, comparison, same(a), same(b));
            let narrow = SimdMask::from_vector(narrowed(same::<_, R::U64>(wide.to_vector())));
            HostMask { narrow, wide, is_wide: true }
        } else {
            let narrow: MaskOf<R, R::I32> = by_type!(compare, compare, comparison, same(a), same(b));
            let wide = SimdMask::from_vector(widened(same::<_, R::I32>(narrow.to_vector())));
            HostMask { narrow, wide, is_wide: false }
        }
    }

    #[inline(always)]
    fn logic(operation: Binary, a: Self::Mask, b: Self::Mask) -> Self::Mask {
        let is_wide = a.is_wide | b.is_wide;
        HostMask { narrow: logic(operation, a.narrow, b.narrow), wide: logic(operation, a.wide, b.wide), is_wide }
    }

    #[inline(always)]
    fn not(a: Self::Mask) -> Self::Mask {
        HostMask { narrow: !a.narrow, wide: !a.wide, ..a }
    }

    #[inline(always)]
    fn select<T: Number>(mask: Self::Mask, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T> {
        if const { size_of::<T>() == 8 } {
            by_type!(choose, choose, same(mask.wide), same(a), same(b))
        } else {
            by_type!(choose, choose, same(mask.narrow), same(a), same(b))
        }
    }

    #[inline(always)]
    fn reinterpret<T: Number, U: Number>(a: Self::Of<T>) -> Self::Of<U> {
        same(a)
    }

    /// The body is a function of its own with these instructions, so the compiler need not inline it into each caller.
    #[inline(always)]
    fn call<F: Elementary>(a: Self::Of<f64>, b: Self::Of<f64>) -> Self::Of<f64> {
        R::level().vectorize(
            #[inline(always)]
            move || F::evaluate::<Self>(Value::new(a), Value::new(b)).lanes(),
        )
    }

    #[inline(always)]
    fn begin_branch(mask: Self::Mask) -> Option<u8> {
        match mask.bits() {
            0 => None,
            lanes => Some(ACTIVE.replace(ACTIVE.get() & lanes)),
        }
    }

    #[inline(always)]
    fn end_branch(outer: u8) {
        ACTIVE.set(outer);
    }
}
