//! The outcome of a comparison inside a kernel.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::number::{Binary, Comparison, Number};
use super::value::{Lanes, Value};

/// Whether a comparison of [`Value`]s holds at this cell. Masks have the operators `! & | ^`.
///
/// A kernel cannot branch on a mask. Instead it computes both outcomes, and [selects](Self::select) one.
pub struct Mask<L: Lanes>(pub(super) L::Mask);

impl<L: Lanes> Mask<L> {
    /// Returns `then` where the mask holds, and `otherwise` elsewhere. A NaN in the other value does no harm.
    #[inline(always)]
    pub fn select<T: Number>(self, then: impl Into<Value<T, L>>, otherwise: impl Into<Value<T, L>>) -> Value<T, L> {
        Value::new(L::select(self.0, then.into().lanes(), otherwise.into().lanes()))
    }
}

impl<L: Lanes> Clone for Mask<L> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<L: Lanes> Copy for Mask<L> {}

impl<L: Lanes> Not for Mask<L> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(L::not(self.0))
    }
}

macro_rules! operators {
    ($($name:ident, $method:ident);+) => {$(
        impl<L: Lanes> $name for Mask<L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(L::logic(Binary::$name, self.0, other.0))
            }
        }
    )+};
}

operators!(BitAnd, bitand; BitOr, bitor; BitXor, bitxor);

/// Comparisons.
impl<T: Number, L: Lanes> Value<T, L> {
    /// `self < other`.
    #[inline(always)]
    pub fn lt(self, other: impl Into<Self>) -> Mask<L> {
        Mask(L::compare(Comparison::Less, self.lanes(), other.into().lanes()))
    }

    /// `self <= other`.
    #[inline(always)]
    pub fn le(self, other: impl Into<Self>) -> Mask<L> {
        Mask(L::compare(Comparison::LessOrEqual, self.lanes(), other.into().lanes()))
    }

    /// `self > other`.
    #[inline(always)]
    pub fn gt(self, other: impl Into<Self>) -> Mask<L> {
        other.into().lt(self)
    }

    /// `self >= other`.
    #[inline(always)]
    pub fn ge(self, other: impl Into<Self>) -> Mask<L> {
        other.into().le(self)
    }

    /// `self == other`.
    #[inline(always)]
    pub fn eq(self, other: impl Into<Self>) -> Mask<L> {
        Mask(L::compare(Comparison::Equal, self.lanes(), other.into().lanes()))
    }

    /// `self != other`.
    #[inline(always)]
    pub fn ne(self, other: impl Into<Self>) -> Mask<L> {
        Mask(L::compare(Comparison::Unequal, self.lanes(), other.into().lanes()))
    }
}
