//! What a kernel reads, writes and reduces into.

use std::any::Any;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Identifies the memory behind an operand. An id is unique in the process, so equal ids mean the same memory and the
/// same element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub(crate) u64);

impl BufferId {
    pub(crate) fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(MADE.fetch_add(1, Ordering::Relaxed))
    }
}

pub trait SealedOperand {
    /// The type of the elements in its memory, which bounds checks rely on.
    type Element;

    /// The id is stored in the handle itself, where the compiler can see that a kernel's writes do not change it.
    fn buffer(&self) -> BufferId;

    /// Returns the state behind the handle, which the code that runs the kernel downcasts to identify the operand.
    fn owner(&self) -> Rc<dyn Any>;
}

/// Implements [`SealedOperand`] for a handle of `T`s, from the fields that hold its id and its state.
macro_rules! sealed_operand {
    (impl[$($generics:tt)+] for $handle:ty: $id:ident, $state:ident) => {
        impl<$($generics)+> SealedOperand for $handle {
            type Element = T;

            #[inline(always)]
            fn buffer(&self) -> BufferId {
                self.$id
            }

            fn owner(&self) -> Rc<dyn std::any::Any> {
                self.$state.clone()
            }
        }
    };
}
pub(crate) use sealed_operand;

/// What a [`Kernel`](crate::Kernel) can read and write: a [`Field`](crate::Field) or a [`Buffer`](crate::Buffer).
pub trait Operand<T, const D: usize>: SealedOperand<Element = T> {}

/// What a [`Kernel`](crate::Kernel) can [reduce](crate::Cell::reduce) into. On a grid the target is a
/// [`Reduction`](crate::Reduction). In a [launch](crate::Device::launch) it is a [`Buffer`](crate::Buffer) of one
/// element, so the result stays on the device.
pub trait ReductionTarget<T, const D: usize>: SealedOperand<Element = T> {}

pub trait SealedTable: SealedOperand {
    fn length(&self) -> usize;
}

/// What a [`Kernel`](crate::Kernel) can [look numbers up](crate::Cell::lookup) in: a [`Buffer`](crate::Buffer).
pub trait Table<T>: SealedTable<Element = T> {}
