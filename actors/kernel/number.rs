//! The types that memory holds and that kernels compute with, and what each operation means for one lane.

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
    /// `Least` and `Greatest` are like `Min` and `Max`, but return a NaN if either operand is one.
    Least,
    Greatest,
    /// `Pow` and `Atan2` are for floats only.
    Pow,
    Atan2,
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

impl Comparison {
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Equal => a == b,
            Self::Unequal => a != b,
        }
    }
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
    Exp,
    Ln,
    Sin,
    Cos,
    Tan,
    Tanh,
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

    fn binary(operation: Binary, a: Self, b: Self) -> Self;
    fn unary(operation: Unary, a: Self) -> Self;
    fn fused(a: Self, b: Self, c: Self) -> Self;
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
    ($($type:ty),+) => {$(
        impl Number for $type {
            type Wide = f64;
        }

        impl Float for $type {}

        impl Arithmetic for $type {
            const KIND: char = 'f';
            const ZERO: Self = 0.0;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            conversions!(of_f64);

            #[inline(always)]
            fn binary(operation: Binary, a: Self, b: Self) -> Self {
                // A float with all bits set is a NaN. Setting them takes one instruction fewer than choosing `b`.
                let or_nan = |extreme: Self| Self::from_bits(extreme.to_bits() | if b.is_nan() { !0 } else { 0 });
                match operation {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a * b,
                    Binary::Div => a / b,
                    Binary::Rem => a % b,
                    // The standard `min` and `max` may return either of two zeros.
                    Binary::Min => if b < a { b } else { a },
                    Binary::Max => if b > a { b } else { a },
                    Binary::Least => or_nan(if b < a { b } else { a }),
                    Binary::Greatest => or_nan(if b > a { b } else { a }),
                    Binary::Pow => a.powf(b),
                    Binary::Atan2 => a.atan2(b),
                    _ => unreachable!("an operation on integers"),
                }
            }

            #[inline(always)]
            fn unary(operation: Unary, a: Self) -> Self {
                match operation {
                    Unary::Neg => -a,
                    Unary::Abs => a.abs(),
                    Unary::Not => unreachable!("an operation on integers"),
                    Unary::Floor => a.floor(),
                    Unary::Ceil => a.ceil(),
                    Unary::Round => a.round(),
                    Unary::Sqrt => a.sqrt(),
                    Unary::Exp => a.exp(),
                    Unary::Ln => a.ln(),
                    Unary::Sin => a.sin(),
                    Unary::Cos => a.cos(),
                    Unary::Tan => a.tan(),
                    Unary::Tanh => a.tanh(),
                }
            }

            #[inline(always)]
            fn fused(a: Self, b: Self, c: Self) -> Self {
                a.mul_add(b, c)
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
    ($kind:literal, $wide:ty, $through:ident: $($type:ty),+) => {$(
        impl Number for $type {
            type Wide = $wide;
        }

        impl Integer for $type {}

        impl Arithmetic for $type {
            const KIND: char = $kind;
            const ZERO: Self = 0;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            conversions!($through);

            #[inline(always)]
            fn binary(operation: Binary, a: Self, b: Self) -> Self {
                match operation {
                    Binary::Add => a.wrapping_add(b),
                    Binary::Sub => a.wrapping_sub(b),
                    Binary::Mul => a.wrapping_mul(b),
                    Binary::Div => if b == 0 { 0 } else { a.wrapping_div(b) },
                    Binary::Rem => if b == 0 { 0 } else { a.wrapping_rem(b) },
                    Binary::Min | Binary::Least => a.min(b),
                    Binary::Max | Binary::Greatest => a.max(b),
                    Binary::Pow | Binary::Atan2 => unreachable!("a function of floats"),
                    Binary::BitAnd => a & b,
                    Binary::BitOr => a | b,
                    Binary::BitXor => a ^ b,
                    Binary::Shl => a.wrapping_shl(b as u32),
                    Binary::Shr => a.wrapping_shr(b as u32),
                }
            }

            #[inline(always)]
            fn unary(operation: Unary, a: Self) -> Self {
                match operation {
                    Unary::Neg => a.wrapping_neg(),
                    Unary::Abs => a.abs_diff(0) as Self,
                    Unary::Not => !a,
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
                    Real::Integer(integer) => integer.try_into().ok(),
                    Real::Float(float) => (float as i128).try_into().ok().filter(|_| float.fract() == 0.0),
                }
            }
        }
    )+};
}

floats!(f32, f64);
integers!('i', i64, of_i64: i8, i16, i32, i64);
integers!('u', u64, of_u64: u8, u16, u32, u64);
