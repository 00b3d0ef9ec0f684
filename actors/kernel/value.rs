//! Values inside a kernel: how they are represented, and their functions.

use super::number::{Binary, Comparison, Float, Function, Number, Unary};

/// The operations that each representation of a kernel's values provides.
pub trait Operations {
    type Of<T: Number>: Copy;
    type Mask: Copy;
    /// What [`Self::end_branch`] needs to know.
    type Branch;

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
    /// Keeps the bits, and changes the type to another of the same size.
    fn reinterpret<T: Number, U: Number>(a: Self::Of<T>) -> Self::Of<U>;
    fn call<F: Elementary>(a: Self::Of<f64>, b: Self::Of<f64>) -> Self::Of<f64>;
    /// Begins operations whose results are used only where the mask holds. Returns `None` if they can be skipped.
    fn begin_branch(mask: Self::Mask) -> Option<Self::Branch>;
    fn end_branch(branch: Self::Branch);
}

/// The body of an elementary function.
pub trait Elementary {
    const FUNCTION: Function;

    /// A function of one argument ignores the second.
    fn evaluate<L: Lanes>(a: Value<f64, L>, b: Value<f64, L>) -> Value<f64, L>;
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

    /// Limits the value to `low..=high`. A NaN stays one.
    #[inline(always)]
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// Returns the sign, as Rust's `signum` does: an integer 0 gives 0, a float zero gives 1 or -1, and a NaN stays
    /// one.
    #[inline(always)]
    pub fn signum(self) -> Self {
        let one = T::of_i64(1);
        match T::KIND {
            'f' => self.is_nan().select(self, Self::from(one).with_sign_of(self)),
            'i' => self.clamp(T::of_i64(-1), one),
            _ => self.min(one),
        }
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

    #[inline(always)]
    pub(crate) fn reinterpret<U: Number>(self) -> Value<U, L> {
        Value(L::reinterpret::<T, U>(self.0))
    }

    /// For floats only. The sign of a NaN differs between processors, so `sign` may be one only if the value is too.
    #[inline(always)]
    pub(super) fn with_sign_of(self, sign: Self) -> Self {
        Self(L::binary(Binary::CopySign, self.0, sign.0))
    }
}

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
    }

    /// Returns the value with the sign of `sign`. A NaN counts as positive.
    #[inline(always)]
    pub fn copysign(self, sign: impl Into<Self>) -> Self {
        let sign = sign.into();
        self.with_sign_of(sign.is_nan().select(T::ZERO, sign))
    }

    /// Raises the value to a whole power, by repeated squaring. Each multiplication rounds.
    #[inline(always)]
    pub fn powi(self, exponent: i32) -> Self {
        let one = Self::from(T::of_i64(1));
        let magnitude = exponent.unsigned_abs();
        let mut power = one;
        for bit in (0..u32::BITS - magnitude.leading_zeros()).rev() {
            power = if magnitude >> bit & 1 == 1 { power * power * self } else { power * power };
        }
        if exponent < 0 { one / power } else { power }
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
