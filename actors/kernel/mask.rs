//! The outcome of a comparison inside a kernel.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::arrays::for_each_index;
use super::number::{Binary, Comparison, Number};
use super::value::{Lanes, Value};

/// Whether a comparison of [`Value`]s holds at this cell. Masks have the operators `! & | ^`.
///
/// A kernel cannot use `if` on a mask. Instead it [selects](Self::select) one of two values.
pub struct Mask<L: Lanes>(pub(crate) L::Mask);

impl<L: Lanes> Mask<L> {
    /// Returns `then` where the mask holds, and `otherwise` elsewhere. A NaN in the other value does no harm.
    #[inline(always)]
    pub fn select<T: Number>(self, then: impl Into<Value<T, L>>, otherwise: impl Into<Value<T, L>>) -> Value<T, L> {
        Value::new(L::select(self.0, then.into().lanes(), otherwise.into().lanes()))
    }

    /// Like [`Self::select`], but computes `then` only where some cell needs it. Use it for rare and costly cases, such
    /// as walls and inflow.
    ///
    /// The closure may read fields and tables. A [lookup](crate::Cell::lookup) in it can fail only where the mask
    /// holds. No value may leave the closure except as its result.
    #[inline(always)]
    pub fn select_with<T: Number, V: Into<Value<T, L>>>(
        self,
        then: impl Fn() -> V,
        otherwise: impl Into<Value<T, L>>,
    ) -> Value<T, L> {
        let [selected] = self.select_all_with(
            #[inline(always)]
            || [then().into()],
            [otherwise.into()],
        );
        selected
    }

    /// Like [`Self::select_with`], for several values that are computed together.
    #[inline(always)]
    pub fn select_all_with<T: Number, const N: usize>(
        self,
        then: impl Fn() -> [Value<T, L>; N],
        mut otherwise: [Value<T, L>; N],
    ) -> [Value<T, L>; N] {
        if let Some(branch) = L::begin_branch(self.0) {
            let computed = then();
            L::end_branch(branch);
            for_each_index!(index in ..N { otherwise[index] = self.select(computed[index], otherwise[index]) });
        }
        otherwise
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

    /// Whether the value is a NaN.
    #[inline(always)]
    pub fn is_nan(self) -> Mask<L> {
        self.ne(self)
    }
}
