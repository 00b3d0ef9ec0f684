//! The types that memory holds and that kernels compute with, and the operations on them.

use bytemuck::Pod;

/// What a field or a buffer can hold: any plain data, in the sense of [`bytemuck::Pod`]. Kernels and files need a
/// [`Number`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data",
    note = "use numbers, arrays of them, or a struct with `#[repr(C)]` and \
            `#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]`"
)]
pub trait Element: Pod + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: Pod + Send + Sync> Element for T {}

/// Operations are enum variants, and not closures, so that the tracer can record them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    /// `Least` and `Greatest` are like `Min` and `Max`, but do not depend on the order of their operands: they return a
    /// NaN if either is one, and take -0 to be less than 0. Only reductions and merges use them.
    Least,
    Greatest,
    /// For floats only.
    CopySign,
    /// The rest are for integers only.
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    Unequal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Abs,
    /// For integers only.
    Not,
    /// This and the rest are for floats only.
    Floor,
    Ceil,
    Round,
    Sqrt,
}

/// The elementary functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Exp,
    Ln,
    Sin,
    Cos,
    Tan,
    Tanh,
    Pow,
    Atan2,
}

/// A number from a file, before it is converted to the element type.
#[derive(Clone, Copy, Debug)]
pub enum Real {
    Integer(i128),
    Float(f64),
}

pub trait Arithmetic: Sized + PartialOrd {
    /// numpy's character code for the kind of type: `f`, `i` or `u`.
    const KIND: char;
    const ZERO: Self;
    /// For floats, `LOWEST` and `HIGHEST` are the infinities.
    const LOWEST: Self;
    const HIGHEST: Self;

    /// Chooses `Wide` for a type of 64 bits, and `Narrow` for any other.
    type ByWidth<Narrow: Copy, Wide: Copy>: Copy;

    /// Computes `Add`, `Sub` of floats, `Least` or `Greatest`, or an operation for which there are no vector
    /// instructions: `Div` of integers, and `Rem`.
    fn binary(operation: Binary, a: Self, b: Self) -> Self;
    /// Returns `None` if the type cannot hold the number. Rounding to a float is allowed, but overflow is not.
    fn from_real(real: Real) -> Option<Self>;

    /// Converts as Rust's `as` does. Going through the widest type of the same kind changes no result.
    fn convert<U: Arithmetic>(self) -> U;
    fn of_f64(number: f64) -> Self;
    fn of_i64(number: i64) -> Self;
    fn of_u64(number: u64) -> Self;
}

/// A type that kernels compute with, and that `.npy` files hold: `f32`, `f64` and the integers of 8 to 64 bits.
///
/// Integers wrap on overflow, and their `/` and `%` by zero give 0: a kernel has no way to fail in one cell.
pub trait Number: Element + Arithmetic {
    /// The widest type of the same kind: `f64`, `i64` or `u64`. The [sum](crate::Field::sum) of a field has this type.
    type Wide: Number;
}

/// `f32` and `f64`.
pub trait Float: Number {}

/// The integers of 8 to 64 bits.
pub trait Integer: Number {}

macro_rules! conversions {
    ($through:ident) => {
        #[inline(always)]
        fn convert<U: Arithmetic>(self) -> U {
            U::$through(self.into())
        }

        conversions!(of_f64: f64, of_i64: i64, of_u64: u64);
    };
    ($($name:ident: $from:ty),+) => {$(
        #[inline(always)]
        fn $name(number: $from) -> Self {
            number as Self
        }
    )+};
}

macro_rules! floats {
    ($($type:ty: $width:ident),+) => {$(
        impl Number for $type {
            type Wide = f64;
        }

        impl Float for $type {}

        impl Arithmetic for $type {
            type ByWidth<Narrow: Copy, Wide: Copy> = $width;

            const KIND: char = 'f';
            const ZERO: Self = 0.0;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            conversions!(of_f64);

            #[inline(always)]
            fn binary(operation: Binary, a: Self, b: Self) -> Self {
                // `smaller` returns its second operand for a NaN, and for two zeros. Joining the bits of both orders
                // keeps a NaN, and the sign of -0.
                let smaller = |a: Self, b: Self| if a < b { a } else { b }.to_bits();
                let least = |a, b| Self::from_bits(smaller(a, b) | smaller(b, a));
                match operation {
                    Binary::Add => a + b,
Binary::Sub => a - b,
                    Binary::Rem => a % b,
                    Binary::Least => least(a, b),
                    Binary::Greatest => -least(-a, -b),
                    _ => unreachable!("an operation on vectors"),
                }
            }

            #[inline(always)]
            fn from_real(real: Real) -> Option<Self> {
                match real {
                    Real::Integer(integer) => Some(i64::try_from(integer).map_or(integer as Self, |small| small as Self)),
                    Real::Float(float) => Some(float as Self).filter(|own| own.is_finite() == float.is_finite()),
                }
            }
        }
    )+};
}

macro_rules! integers {
    ($kind:literal, $wide:ty, $through:ident; $($type:ty: $width:ident),+) => {$(
        impl Number for $type {
            type Wide = $wide;
        }

        impl Integer for $type {}

        impl Arithmetic for $type {
            type ByWidth<Narrow: Copy, Wide: Copy> = $width;

            const KIND: char = $kind;
            const ZERO: Self = 0;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            conversions!($through);

            #[inline(always)]
            fn binary(operation: Binary, a: Self, b: Self) -> Self {
                match operation {
                    Binary::Add => a.wrapping_add(b),
                    Binary::Div => if b == 0 { 0 } else { a.wrapping_div(b) },
                    Binary::Rem => if b == 0 { 0 } else { a.wrapping_rem(b) },
                    Binary::Least => a.min(b),
                    Binary::Greatest => a.max(b),
                    _ => unreachable!("an operation on vectors"),
                }
            }

            #[inline(always)]
            fn from_real(real: Real) -> Option<Self> {
                match real {
                    Real::Integer(integer) => integer.try_into().ok(),
                    Real::Float(float) => (float as i128).try_into().ok().filter(|_| float.fract() == 0.0),
                }
            }
        }
    )+};
}

floats!(f32: Narrow, f64: Wide);
integers!('i', i64, of_i64; i8: Narrow, i16: Narrow, i32: Narrow, i64: Wide);
integers!('u', u64, of_u64; u8: Narrow, u16: Narrow, u32: Narrow, u64: Wide);
