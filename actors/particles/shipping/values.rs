//! The arrays whose rows can be sent and received.

use crate::actors::device::Buffer;
use crate::actors::kernel::Element;

pub enum RowSource<'a, T> {
    Host(&'a [T]),
    Device(Buffer<T>),
}

pub enum RowTarget<'a, T> {
    Host(&'a mut [T]),
    Device(Buffer<T>),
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
            Self::Device(buffer) => RowSource::Device(buffer.clone()),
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

macro_rules! on_host {
    ($($array:ty),+) => {$(
        impl<T> RowData<T> for &$array {}
        impl<T> RowDataMut<T> for &mut $array {}

        impl<T> Sealed<T> for &$array {
            fn place(&self) -> RowSource<'_, T> {
                RowSource::Host(self)
            }
        }

        impl<T> SealedMut<T> for &mut $array {
            fn place_mut(&mut self) -> RowTarget<'_, T> {
                RowTarget::Host(self)
            }
        }
    )+};
}

on_host!([T], Vec<T>);

impl<T> RowData<T> for &Buffer<T> {}
impl<T> RowDataMut<T> for &Buffer<T> {}

impl<T> Sealed<T> for &Buffer<T> {
    fn place(&self) -> RowSource<'_, T> {
        RowSource::Device(Buffer::clone(self))
    }
}

impl<T> SealedMut<T> for &Buffer<T> {
    fn place_mut(&mut self) -> RowTarget<'_, T> {
        RowTarget::Device(Buffer::clone(self))
    }
}
