//! The types that kernels compute with, and what each operation means for one lane.

use crate::actors::device::Element;

/// Operations have names, and are not closures, so that a tracer can write them down.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Abs,
    /// This and the rest are for floats only.
    Sqrt,
    Exp,
    Ln,
    Sin,
    Cos,
}

/// A number from a file, before it has a type.
#[derive(Clone, Copy, Debug)]
pub enum Real {
    Whole(i128),
    Float(f64),
}

pub trait Arithmetic: Sized {
    /// numpy's letter for the kind of type.
    const KIND: char;

    fn binary(operation: Binary, a: Self, b: Self) -> Self;
    fn unary(operation: Unary, a: Self) -> Self;
    fn fused(a: Self, b: Self, c: Self) -> Self;
    /// Floats round. Otherwise `None` if the type cannot hold the number.
    fn from_real(real: Real) -> Option<Self>;
}

/// A type that kernels compute with, and that `.npy` files hold: `f32`, `f64` and the integers of 8 to 64 bits.
///
/// Integers wrap on overflow, and their division by zero gives 0: a kernel has no way to fail in one cell.
pub trait Number: Element + Arithmetic {}

/// `f32` and `f64`.
pub trait Float: Number {}

macro_rules! floats {
    ($($type:ty),+) => {$(
        impl Number for $type {}
        impl Float for $type {}

        impl Arithmetic for $type {
            const KIND: char = 'f';

            #[inline(always)]
            fn binary(operation: Binary, a: Self, b: Self) -> Self {
                match operation {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a * b,
                    Binary::Div => a / b,
                    // The standard `min` and `max` may return either of two zeros.
                    Binary::Min => if b < a { b } else { a },
                    Binary::Max => if b > a { b } else { a },
                }
            }

            #[inline(always)]
            fn unary(operation: Unary, a: Self) -> Self {
                match operation {
                    Unary::Neg => -a,
                    Unary::Abs => a.abs(),
                    Unary::Sqrt => a.sqrt(),
                    Unary::Exp => a.exp(),
                    Unary::Ln => a.ln(),
                    Unary::Sin => a.sin(),
                    Unary::Cos => a.cos(),
                }
            }

            #[inline(always)]
            fn fused(a: Self, b: Self, c: Self) -> Self {
                a.mul_add(b, c)
            }

            #[inline(always)]
            fn from_real(real: Real) -> Option<Self> {
                match real {
                    Real::Whole(whole) => Some(i64::try_from(whole).map_or(whole as Self, |small| small as Self)),
                    Real::Float(float) => Some(float as Self).filter(|own| own.is_finite() == float.is_finite()),
                }
            }
        }
    )+};
}

macro_rules! integers {
    ($kind:literal: $($type:ty),+) => {$(
        impl Number for $type {}

        impl Arithmetic for $type {
            const KIND: char = $kind;

            #[inline(always)]
            fn binary(operation: Binary, a: Self, b: Self) -> Self {
                match operation {
                    Binary::Add => a.wrapping_add(b),
                    Binary::Sub => a.wrapping_sub(b),
                    Binary::Mul => a.wrapping_mul(b),
                    Binary::Div => if b == 0 { 0 } else { a.wrapping_div(b) },
                    Binary::Min => a.min(b),
                    Binary::Max => a.max(b),
                }
            }

            #[inline(always)]
            fn unary(operation: Unary, a: Self) -> Self {
                match operation {
                    Unary::Neg => a.wrapping_neg(),
                    Unary::Abs => a.abs_diff(0) as Self,
                    _ => unreachable!("a function of floats"),
                }
            }

            #[inline(always)]
            fn fused(a: Self, b: Self, c: Self) -> Self {
                a.wrapping_mul(b).wrapping_add(c)
            }

            #[inline(always)]
            fn from_real(real: Real) -> Option<Self> {
                match real {
                    Real::Whole(whole) => whole.try_into().ok(),
                    Real::Float(float) => (float as i128).try_into().ok().filter(|_| float.fract() == 0.0),
                }
            }
        }
    )+};
}

floats!(f32, f64);
integers!('i': i8, i16, i32, i64);
integers!('u': u8, u16, u32, u64);
