//! Arrays of values, which let a kernel treat an array of fields as it does a single one.

use super::number::Number;
use super::value::{Lanes, Value};

/// Runs a block for each index below a constant. The first 32 are written out, because the compiler may not unroll a
/// loop, and would then keep the values in memory.
macro_rules! for_each_index {
    ($index:ident in ..$count:ident $body:block) => {
        for_each_index!($index, $count, $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
        #[allow(clippy::needless_range_loop, clippy::manual_memcpy)]
        for $index in 32..$count $body
    };
    ($index:ident, $count:ident, $body:block; $($number:literal)+) => {$(
        if const { $number < $count } {
            let $index = usize::min($number, $count);
            $body
        }
    )+};
}
pub(crate) use for_each_index;

/// What a kernel reads or writes in one cell or particle at once: a [`Number`], or an array of them.
pub trait Numbers {
    /// A [`Value`], or an array of them.
    type Values<L: Lanes>: Copy;

    #[doc(hidden)]
    type Number: Number;

    #[doc(hidden)]
    const WIDTH: usize;

    #[doc(hidden)]
    fn from_components<L: Lanes>(component: impl Fn(usize) -> Value<Self::Number, L>) -> Self::Values<L>;

    #[doc(hidden)]
    fn component<L: Lanes>(values: &Self::Values<L>, index: usize) -> Value<Self::Number, L>;
}

impl<T: Number> Numbers for T {
    type Values<L: Lanes> = Value<T, L>;
    type Number = T;

    const WIDTH: usize = 1;

    #[inline(always)]
    fn from_components<L: Lanes>(component: impl Fn(usize) -> Value<T, L>) -> Value<T, L> {
        component(0)
    }

    #[inline(always)]
    fn component<L: Lanes>(value: &Value<T, L>, _: usize) -> Value<T, L> {
        *value
    }
}

impl<T: Number, const N: usize> Numbers for [T; N] {
    type Values<L: Lanes> = [Value<T, L>; N];
    type Number = T;

    const WIDTH: usize = N;

    #[inline(always)]
    fn from_components<L: Lanes>(component: impl Fn(usize) -> Value<T, L>) -> [Value<T, L>; N] {
        let mut values = [Value::from(T::ZERO); N];
        for_each_index!(index in ..N { values[index] = component(index) });
        values
    }

    #[inline(always)]
    fn component<L: Lanes>(values: &[Value<T, L>; N], index: usize) -> Value<T, L> {
        values[index]
    }
}

/// A [`Value`] or an array of them, such as the term of a [sum over neighbours](crate::Particle::sum_over).
pub trait Values<L: Lanes>: Copy {
    #[doc(hidden)]
    type Number: Number;

    #[doc(hidden)]
    fn splat(number: Self::Number) -> Self;

    #[doc(hidden)]
    fn zip_with(
        self,
        other: Self,
        combine: impl Fn(Value<Self::Number, L>, Value<Self::Number, L>) -> Value<Self::Number, L>,
    ) -> Self;
}

impl<T: Number, L: Lanes> Values<L> for Value<T, L> {
    type Number = T;

    #[inline(always)]
    fn splat(number: T) -> Self {
        number.into()
    }

    #[inline(always)]
    fn zip_with(self, other: Self, combine: impl Fn(Self, Self) -> Self) -> Self {
        combine(self, other)
    }
}

impl<T: Number, L: Lanes, const N: usize> Values<L> for [Value<T, L>; N] {
    type Number = T;

    #[inline(always)]
    fn splat(number: T) -> Self {
        [number.into(); N]
    }

    #[inline(always)]
    fn zip_with(mut self, other: Self, combine: impl Fn(Value<T, L>, Value<T, L>) -> Value<T, L>) -> Self {
        for_each_index!(index in ..N { self[index] = combine(self[index], other[index]) });
        self
    }
}
