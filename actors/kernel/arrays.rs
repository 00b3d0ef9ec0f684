//! Arrays of values, which let a kernel treat an array of fields as it does a single one.

use super::number::Number;
use super::value::{Lanes, Value};

/// Runs a block for each index below a constant. The first 32 are written out, because the compiler may not unroll a
/// loop, and would then keep the values in memory.
macro_rules! for_each_index {
    ($index:ident in ..$count:ident $body:block) => {
        for_each_index!($index, $count, $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
        for $index in 32..$count $body
    };
    ($index:ident, $count:ident, $body:block; $($number:literal)+) => {$(
        if const { $number < $count } {
            let $index = usize::min($number, $count);
            $body
        }
    )+};
}
pub(super) use for_each_index;

/// What a kernel reads or writes in one cell at once: a [`Number`], or an array of them.
pub trait Numbers {
    /// A [`Value`], or an array of them.
    type Values<L: Lanes>;
}

impl<T: Number> Numbers for T {
    type Values<L: Lanes> = Value<T, L>;
}

impl<T: Number, const N: usize> Numbers for [T; N] {
    type Values<L: Lanes> = [Value<T, L>; N];
}
