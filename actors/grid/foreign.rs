//! Fields in operations of foreign code.

use super::field::Field;
use crate::actors::device::{Foreign, RawAccess};
use crate::actors::geometry::{Parts, user_axes};
use crate::actors::kernel::{Element, SealedOperand};

/// Fields as arguments. The pointer is to this rank's first owned cell, and [`Field::strides`] locates the other cells
/// and the halo.
impl Foreign {
    /// Passes the field as a `const T*`.
    pub fn reads_field<T: Element, const D: usize>(self, field: &Field<T, D>) -> Self {
        self.field(field, Parts::NONE)
    }

    /// Passes the field as a `T*`, to read and write.
    pub fn writes_field<T: Element, const D: usize>(self, field: &Field<T, D>) -> Self {
        self.field(field, Parts::ALL)
    }

    fn field<T, const D: usize>(self, field: &Field<T, D>, writes: Parts) -> Self {
        let description = &field.state.description;
        let first_byte = description.layout.origin.first * size_of::<T>();
        self.cells((field.state.world.rank_state(), description.usage(Parts::ALL, writes)), first_byte)
    }
}

impl RawAccess {
    /// Returns a pointer to the field's first owned cell, in the device's memory. The address may differ in another
    /// operation.
    ///
    /// # Panics
    ///
    /// Panics if the field is not listed for this operation.
    pub fn cells<T: Element, const D: usize>(&self, field: &Field<T, D>) -> *mut T {
        self.find(field.buffer(), field)
    }
}

impl<T: Element, const D: usize> Field<T, D> {
    /// Returns how many elements apart this rank's cells lie along each axis, for [foreign code](Foreign::reads_field).
    /// The last stride is 1.
    pub fn strides(&self) -> [usize; D] {
        user_axes(&self.state.description.layout.origin.strides.map(|stride| stride as usize))
    }
}
