//! What a kernel reads, writes and reduces into.

use std::any::Any;
use std::rc::Rc;

use super::buffer_id::BufferId;

pub trait SealedOperand {
    /// The type of the elements in its memory, which bounds checks rely on.
    type Element;

    /// Stored in the handle itself, where the compiler can see that a kernel's writes do not change it.
    fn buffer(&self) -> BufferId;

    /// For whoever runs the kernel to find out what the operand is.
    fn owner(&self) -> Rc<dyn Any>;
}

/// What a [`Kernel`] can read and write: a [`Field`](crate::Field) or a [`Buffer`](crate::Buffer).
pub trait Operand<T, const D: usize>: SealedOperand<Element = T> {}

/// What a [`Kernel`] can [reduce](Cell::reduce) into. On a grid it is a [`Reduction`](crate::Reduction). In a
/// [launch](crate::Device::launch) it is a [`Buffer`](crate::Buffer) of one element, so the result stays on the device.
pub trait ReductionTarget<T, const D: usize>: SealedOperand<Element = T> {}
