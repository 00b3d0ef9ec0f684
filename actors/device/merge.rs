//! The ways to merge an incoming value into an existing one.

use super::rows::{Rows, Slots};
use crate::actors::kernel::{Binary, Element, Number, Type};

/// How an incoming value is combined with the existing one. Arrays are merged number by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Merge {
    /// Their sum. Integers wrap.
    Add,
    /// The smaller, or a NaN if either is one.
    Min,
    /// The larger, or a NaN if either is one.
    Max,
    /// The incoming value.
    Replace,
}

impl Merge {
    pub(crate) fn operation(self) -> Option<Binary> {
        match self {
            Self::Add => Some(Binary::Add),
            Self::Min => Some(Binary::Least),
            Self::Max => Some(Binary::Greatest),
            Self::Replace => None,
        }
    }
}

/// Plain data that is made of one type of number: a number, or an array of such.
///
/// Implement this trait for a struct of your own to use [`Merge`] on it.
pub trait Mergeable: Element {
    /// The type of all its fields.
    type Number: Number;
}

impl<T: Number> Mergeable for T {
    type Number = T;
}

impl<T: Mergeable, const N: usize> Mergeable for [T; N] {
    type Number = T::Number;
}

/// A [`Merge`] of some [`Mergeable`], with the type erased.
#[derive(Clone, Copy)]
pub struct Merging {
    pub(crate) how: Merge,
    pub(crate) of: Type,
    pub(crate) on_host: fn(Merge, &mut [u8], &Rows, &[u8], Slots),
}

pub trait Sealed<T> {
    fn merge(&self, into: &mut T, value: T);

    /// Returns `None` if only the host can run this merge.
    fn on_device(&self) -> Option<Merging>;
}

/// A [`Merge`], or a closure of your own such as `|old: &mut T, new: T| ...`.
///
/// A closure runs on the host, so values on a GPU are copied there and back.
pub trait Merger<T>: Sealed<T> {}

impl<T: Mergeable> Merger<T> for Merge {}
impl<T, F: Fn(&mut T, T)> Merger<T> for F {}

impl<T: Mergeable> Sealed<T> for Merge {
    #[inline(always)]
    fn merge(&self, into: &mut T, value: T) {
        #[inline(always)]
        fn each<N: Number>(operation: Binary, old: &mut [N], new: &[N]) {
            old.iter_mut().zip(new).for_each(|(old, &new)| *old = N::binary(operation, *old, new));
        }

        const {
            assert!(
                size_of::<T>().is_multiple_of(size_of::<T::Number>()) && align_of::<T>() >= align_of::<T::Number>(),
                "this type is not made of its `Number`"
            )
        };
        let old = bytemuck::cast_slice_mut::<T, T::Number>(std::slice::from_mut(into));
        let new = [value];
        match self {
            Self::Add => each(Binary::Add, old, bytemuck::cast_slice(&new)),
            Self::Min => each(Binary::Least, old, bytemuck::cast_slice(&new)),
            Self::Max => each(Binary::Greatest, old, bytemuck::cast_slice(&new)),
            Self::Replace => *into = value,
        }
    }

    fn on_device(&self) -> Option<Merging> {
        let on_host = |how: Self, values: &mut [u8], rows: &Rows, packed: &[u8], slots| {
            rows.merge::<T>(
                bytemuck::cast_slice_mut(values),
                packed,
                slots,
                #[inline(always)]
                |old, new| how.merge(old, new),
            )
        };
        Some(Merging { how: *self, of: Type::of::<T::Number>(), on_host })
    }
}

impl<T, F: Fn(&mut T, T)> Sealed<T> for F {
    #[inline(always)]
    fn merge(&self, into: &mut T, value: T) {
        self(into, value);
    }

    fn on_device(&self) -> Option<Merging> {
        None
    }
}
