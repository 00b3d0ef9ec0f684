//! The outcome of a comparison inside a kernel.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::lanes::Lanes;
use super::number::{Binary, Number};
use super::value::Value;

/// Whether a comparison of [`Value`]s holds at this cell. It has `! & | ^`.
///
/// A kernel cannot branch on it. It computes both outcomes, and [selects](Self::select) one.
pub struct Mask<L: Lanes>(pub(super) L::Mask);

impl<L: Lanes> Mask<L> {
    /// `then` where it holds, and `otherwise` elsewhere. A NaN in the one that is not chosen does no harm.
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
