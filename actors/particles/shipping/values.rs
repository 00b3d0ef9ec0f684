//! The arrays whose rows can be sent and received.

use crate::actors::device::Buffer;
use crate::actors::kernel::Element;

pub enum RowSource<'a, T> {
    Host(&'a [T]),
    Device(&'a Buffer<T>),
}

pub enum RowTarget<'a, T> {
    Host(&'a mut [T]),
    Device(&'a Buffer<T>),
}

impl<T: Element> RowSource<'_, T> {
    pub fn len(&self) -> usize {
        match self {
            Self::Host(values) => values.len(),
            Self::Device(buffer) => buffer.len(),
        }
    }
}

impl<T> RowTarget<'_, T> {
    pub fn to_read(&self) -> RowSource<'_, T> {
        match self {
            Self::Host(values) => RowSource::Host(values),
            Self::Device(buffer) => RowSource::Device(buffer),
        }
    }
}

pub trait Sealed<T> {
    fn place(&self) -> RowSource<'_, T>;
}

pub trait SealedMut<T> {
    fn place_mut(&mut self) -> RowTarget<'_, T>;
}

/// An array that rows can be sent from: a reference to a slice, a `Vec`, or a [`Buffer`] on this rank's device.
pub trait RowData<T>: Sealed<T> {}

/// An array that can receive rows: a mutable reference to a slice or a `Vec`, or a reference to a [`Buffer`] on this
/// rank's device.
pub trait RowDataMut<T>: SealedMut<T> {}

macro_rules! arrays {
    ($($place:ident: $source:ty, $target:ty;)+) => {$(
        impl<T> RowData<T> for $source {}
        impl<T> RowDataMut<T> for $target {}

        impl<T> Sealed<T> for $source {
            fn place(&self) -> RowSource<'_, T> {
                RowSource::$place(self)
            }
        }

        impl<T> SealedMut<T> for $target {
            fn place_mut(&mut self) -> RowTarget<'_, T> {
                RowTarget::$place(self)
            }
        }
    )+};
}

arrays! {
    Host: &[T], &mut [T];
    Host: &Vec<T>, &mut Vec<T>;
    Device: &Buffer<T>, &Buffer<T>;
}
