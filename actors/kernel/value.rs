//! Values inside a kernel, and their functions.

use super::lanes::Lanes;
use super::number::{Binary, Float, Number, Unary};

/// A number inside a [`Kernel`](crate::Kernel).
///
/// Values have `+ - * / %`, with other values or plain numbers on either side. Integers also have `! & | ^ << >>`,
/// where a shift counts modulo the type's bits. Every operation rounds once, as written, so results have the same bits
/// on any processor. A comparison returns a [`Mask`](crate::Mask).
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

    /// Returns the smaller value, or `self` if neither is smaller, as with a NaN.
    #[inline(always)]
    pub fn min(self, other: impl Into<Self>) -> Self {
        Self(L::binary(Binary::Min, self.0, other.into().0))
    }

    /// Returns the larger value, or `self` if neither is larger, as with a NaN.
    #[inline(always)]
    pub fn max(self, other: impl Into<Self>) -> Self {
        Self(L::binary(Binary::Max, self.0, other.into().0))
    }

    /// The absolute value.
    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(L::unary(Unary::Abs, self.0))
    }

    /// `self * factor + term` with one rounding. Nothing else is ever fused.
    #[inline(always)]
    pub fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        Self(L::fused(self.0, factor.into().0, term.into().0))
    }

    /// Converts to another type, as Rust's `as` does: floats round or saturate, and integers wrap.
    #[inline(always)]
    pub fn cast<U: Number>(self) -> Value<U, L> {
        Value(L::cast::<T, U>(self.0))
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])+ $method:ident = $name:ident;)+) => {$(
        $(#[$doc])+
        #[inline(always)]
        pub fn $method(self) -> Self {
            Self(L::unary(Unary::$name, self.0))
        }
    )+};
}

/// The last bits of `exp` and of all functions listed after it depend on the device.
impl<T: Float, L: Lanes> Value<T, L> {
    functions! {
        /// Rounds down to a whole number.
        floor = Floor;
        /// Rounds up to a whole number.
        ceil = Ceil;
        /// Rounds to the nearest whole number, and halves away from zero.
        round = Round;
        /// The square root.
        sqrt = Sqrt;
        /// The exponential.
        exp = Exp;
        /// The natural logarithm.
        ln = Ln;
        /// The sine of an angle in radians.
        sin = Sin;
        /// The cosine of an angle in radians.
        cos = Cos;
        /// The tangent of an angle in radians.
        tan = Tan;
        /// The hyperbolic tangent.
        tanh = Tanh;
    }

    /// Raises the value to the power of `exponent`.
    #[inline(always)]
    pub fn powf(self, exponent: impl Into<Self>) -> Self {
        Self(L::binary(Binary::Pow, self.0, exponent.into().0))
    }

    /// The angle of the point `(x, self)`, in radians.
    #[inline(always)]
    pub fn atan2(self, x: impl Into<Self>) -> Self {
        Self(L::binary(Binary::Atan2, self.0, x.into().0))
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
