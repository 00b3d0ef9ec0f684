//! Values inside a kernel, and their arithmetic.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::number::{Binary, Unary};
use super::{Float, Number};

pub trait Operations {
    type Of<T: Number>: Copy;

    fn splat<T: Number>(number: T) -> Self::Of<T>;
    fn unary<T: Number>(operation: Unary, a: Self::Of<T>) -> Self::Of<T>;
    fn binary<T: Number>(operation: Binary, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T>;
    fn fused<T: Number>(a: Self::Of<T>, b: Self::Of<T>, c: Self::Of<T>) -> Self::Of<T>;
}

/// How a [`Cell`](crate::Cell) holds its values. A function that helps a kernel is generic over this.
pub trait Lanes: Operations {}

/// `N` lanes. The compiler turns these short loops into vector instructions.
pub struct Array<const N: usize>;

impl<const N: usize> Lanes for Array<N> {}

// Plain loops, because the closures of `array::from_fn` and `map` are not always inlined.
#[expect(clippy::needless_range_loop)]
impl<const N: usize> Operations for Array<N> {
    type Of<T: Number> = [T; N];

    #[inline(always)]
    fn splat<T: Number>(number: T) -> [T; N] {
        [number; N]
    }

    #[inline(always)]
    fn unary<T: Number>(operation: Unary, mut a: [T; N]) -> [T; N] {
        for lane in 0..N {
            a[lane] = T::unary(operation, a[lane]);
        }
        a
    }

    #[inline(always)]
    fn binary<T: Number>(operation: Binary, mut a: [T; N], b: [T; N]) -> [T; N] {
        for lane in 0..N {
            a[lane] = T::binary(operation, a[lane], b[lane]);
        }
        a
    }

    #[inline(always)]
    fn fused<T: Number>(mut a: [T; N], b: [T; N], c: [T; N]) -> [T; N] {
        for lane in 0..N {
            a[lane] = T::fused(a[lane], b[lane], c[lane]);
        }
        a
    }
}

/// A number inside a [`Kernel`](crate::Kernel).
///
/// It has `+`, `-`, `*` and `/`, with other values or plain numbers on either side. Every operation rounds once, as
/// written, so results have the same bits on any processor.
pub struct Value<T: Number, L: Lanes>(L::Of<T>);

impl<T: Number, L: Lanes> Value<T, L> {
    #[inline(always)]
    pub(crate) fn new(lanes: L::Of<T>) -> Self {
        Self(lanes)
    }

    #[inline(always)]
    pub(crate) fn lanes(self) -> L::Of<T> {
        self.0
    }

    /// The smaller. If neither is, as with a NaN, this one.
    #[inline(always)]
    pub fn min(self, other: impl Into<Self>) -> Self {
        Self(L::binary(Binary::Min, self.0, other.into().0))
    }

    /// The larger. If neither is, as with a NaN, this one.
    #[inline(always)]
    pub fn max(self, other: impl Into<Self>) -> Self {
        Self(L::binary(Binary::Max, self.0, other.into().0))
    }

    /// Without its sign.
    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(L::unary(Unary::Abs, self.0))
    }

    /// `self * factor + term` with one rounding. Nothing else is ever fused.
    #[inline(always)]
    pub fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        Self(L::fused(self.0, factor.into().0, term.into().0))
    }
}

impl<T: Float, L: Lanes> Value<T, L> {
    /// The square root.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(L::unary(Unary::Sqrt, self.0))
    }

    /// The exponential. Its last bits depend on the device.
    #[inline(always)]
    pub fn exp(self) -> Self {
        Self(L::unary(Unary::Exp, self.0))
    }

    /// The natural logarithm. Its last bits depend on the device.
    #[inline(always)]
    pub fn ln(self) -> Self {
        Self(L::unary(Unary::Ln, self.0))
    }

    /// The sine, of radians. Its last bits depend on the device.
    #[inline(always)]
    pub fn sin(self) -> Self {
        Self(L::unary(Unary::Sin, self.0))
    }

    /// The cosine, of radians. Its last bits depend on the device.
    #[inline(always)]
    pub fn cos(self) -> Self {
        Self(L::unary(Unary::Cos, self.0))
    }
}

impl<T: Number, L: Lanes> Clone for Value<T, L> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Number, L: Lanes> Copy for Value<T, L> {}

impl<T: Number, L: Lanes> From<T> for Value<T, L> {
    #[inline(always)]
    fn from(number: T) -> Self {
        Self(L::splat(number))
    }
}

impl<T: Number, L: Lanes> Neg for Value<T, L> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(L::unary(Unary::Neg, self.0))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $assign:ident, $assign_method:ident) => {
        impl<T: Number, L: Lanes, R: Into<Self>> $name<R> for Value<T, L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                Self(L::binary(Binary::$name, self.0, other.into().0))
            }
        }

        impl<T: Number, L: Lanes, R: Into<Self>> $assign<R> for Value<T, L> {
            #[inline(always)]
            fn $assign_method(&mut self, other: R) {
                *self = $name::$method(*self, other);
            }
        }

        operator!($name, $method; f32, f64, i8, i16, i32, i64, u8, u16, u32, u64);
    };
    ($name:ident, $method:ident; $($plain:ty),+) => {$(
        impl<L: Lanes> $name<Value<$plain, L>> for $plain {
            type Output = Value<$plain, L>;

            #[inline(always)]
            fn $method(self, other: Value<$plain, L>) -> Self::Output {
                $name::$method(Value::<$plain, L>::from(self), other)
            }
        }
    )+};
}

operator!(Add, add, AddAssign, add_assign);
operator!(Sub, sub, SubAssign, sub_assign);
operator!(Mul, mul, MulAssign, mul_assign);
operator!(Div, div, DivAssign, div_assign);
