//! Values inside a kernel: how they are represented, and their functions.

use super::number::{Binary, Comparison, Float, Number, Unary};

/// The operations that each representation of a kernel's values provides.
pub trait Operations {
    type Of<T: Number>: Copy;
    type Mask: Copy;

    fn splat<T: Number>(number: T) -> Self::Of<T>;
    fn unary<T: Number>(operation: Unary, a: Self::Of<T>) -> Self::Of<T>;
    fn binary<T: Number>(operation: Binary, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T>;
    fn fused<T: Number>(a: Self::Of<T>, b: Self::Of<T>, c: Self::Of<T>) -> Self::Of<T>;
    fn cast<T: Number, U: Number>(a: Self::Of<T>) -> Self::Of<U>;
    fn compare<T: Number>(comparison: Comparison, a: Self::Of<T>, b: Self::Of<T>) -> Self::Mask;
    /// `operation` is `BitAnd`, `BitOr` or `BitXor`.
    fn logic(operation: Binary, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn not(a: Self::Mask) -> Self::Mask;
    fn select<T: Number>(mask: Self::Mask, a: Self::Of<T>, b: Self::Of<T>) -> Self::Of<T>;
}

/// How a [`Cell`](crate::Cell) holds its values. A helper function of a kernel is generic over this trait.
pub trait Lanes: Operations {}

/// A number inside a [`Kernel`](crate::Kernel).
///
/// Values have `+ - * / %`, with other values or plain numbers on either side. Integers also have `! & | ^ << >>`,
/// where a shift counts modulo the type's bits. Every operation rounds once, as written, so results have the same bits
/// on any processor. A comparison returns a [`Mask`](crate::Mask).
pub struct Value<T: Number, L: Lanes>(L::Of<T>);

/// Defines methods that apply a unary operation, or a binary one to the value and another operand.
macro_rules! functions {
    ($($(#[$doc:meta])+ $method:ident($($other:ident)?) = $arity:ident($operation:path);)+) => {$(
        $(#[$doc])+
        #[inline(always)]
        pub fn $method(self $(, $other: impl Into<Self>)?) -> Self {
            Self(L::$arity($operation, self.0 $(, $other.into().0)?))
        }
    )+};
}

impl<T: Number, L: Lanes> Value<T, L> {
    #[inline(always)]
    pub(crate) fn new(lanes: L::Of<T>) -> Self {
        Self(lanes)
    }

    #[inline(always)]
    pub(crate) fn lanes(self) -> L::Of<T> {
        self.0
    }

    functions! {
        /// Returns the smaller value, or `self` if neither is smaller, as with a NaN.
        min(other) = binary(Binary::Min);
        /// Returns the larger value, or `self` if neither is larger, as with a NaN.
        max(other) = binary(Binary::Max);
        /// The absolute value.
        abs() = unary(Unary::Abs);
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

/// The last bits of `exp` and of all functions listed after it depend on the device.
impl<T: Float, L: Lanes> Value<T, L> {
    functions! {
        /// Rounds down to a whole number.
        floor() = unary(Unary::Floor);
        /// Rounds up to a whole number.
        ceil() = unary(Unary::Ceil);
        /// Rounds to the nearest whole number, and halves away from zero.
        round() = unary(Unary::Round);
        /// The square root.
        sqrt() = unary(Unary::Sqrt);
        /// The exponential.
        exp() = unary(Unary::Exp);
        /// The natural logarithm.
        ln() = unary(Unary::Ln);
        /// The sine of an angle in radians.
        sin() = unary(Unary::Sin);
        /// The cosine of an angle in radians.
        cos() = unary(Unary::Cos);
        /// The tangent of an angle in radians.
        tan() = unary(Unary::Tan);
        /// The hyperbolic tangent.
        tanh() = unary(Unary::Tanh);
        /// Raises the value to the power of `exponent`.
        powf(exponent) = binary(Binary::Pow);
        /// The angle of the point `(x, self)`, in radians.
        atan2(x) = binary(Binary::Atan2);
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
