//! Guards that show cells as ndarray arrays.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use ndarray::{ArrayRef, ArrayView, ArrayViewMut, Dim, Dimension, ShapeBuilder, StrideShape};

use crate::actors::device::{BufferId, Element, Lease, Strided};

/// Cells on the host, to read. It dereferences to an [`ndarray::ArrayRef`].
///
/// While it lives, an operation that would write these cells fails, and names the line that took the view.
pub struct View<T: 'static, const D: usize> {
    /// `'static` never escapes: every borrow of this is tied to the guard.
    array: ArrayView<'static, T, Dim<[usize; D]>>,
    _lease: Arc<Lease>,
}

/// Cells on the host, to read and write. It dereferences to an [`ndarray::ArrayRef`].
///
/// While it lives, any other use of these cells fails, and names the line that took the view.
pub struct ViewMut<T: 'static, const D: usize> {
    array: ArrayViewMut<'static, T, Dim<[usize; D]>>,
    _lease: Arc<Lease>,
}

/// The last `D` axes of a box with positive strides, checked against its buffer.
fn locate<T: Element, const D: usize>(
    lease: &Lease,
    buffer: BufferId,
    place: Strided,
    shape: [usize; 3],
) -> (StrideShape<Dim<[usize; D]>>, *mut T)
where
    Dim<[usize; D]>: Dimension,
{
    let (mut lengths, mut strides) = (Dim::<[usize; D]>::zeros(D), Dim::<[usize; D]>::zeros(D));
    for axis in 0..D {
        (lengths[axis], strides[axis]) = (shape[3 - D + axis], place.strides[3 - D + axis] as usize);
    }
    if shape.contains(&0) {
        return (lengths.into(), std::ptr::dangling_mut());
    }
    let start = lease.front(buffer).checked(place.span(shape), size_of::<T>()).cast::<T>();
    assert!(start.is_aligned(), "an element aligned to more than a cache line");
    (lengths.strides(strides), start.wrapping_add(place.first))
}

impl<T: Element, const D: usize> View<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    /// The lease allows reading these cells.
    pub(crate) fn new(lease: Arc<Lease>, buffer: BufferId, place: Strided, shape: [usize; 3]) -> Self {
        let (shape, start) = locate::<T, D>(&lease, buffer, place, shape);
        // SAFETY: the cells are in bounds, any bytes are a valid `T`, and the lease keeps them alive and unwritten.
        Self { array: unsafe { ArrayView::from_shape_ptr(shape, start) }, _lease: lease }
    }
}

impl<T: Element, const D: usize> ViewMut<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    /// The lease allows writing these cells, and has no other user.
    pub(crate) fn new(lease: Arc<Lease>, buffer: BufferId, place: Strided, shape: [usize; 3]) -> Self {
        let (shape, start) = locate::<T, D>(&lease, buffer, place, shape);
        // SAFETY: the cells are in bounds, any bytes are a valid `T`, and the lease keeps them alive and ours alone.
        Self { array: unsafe { ArrayViewMut::from_shape_ptr(shape, start) }, _lease: lease }
    }
}

macro_rules! shows_array {
    ($guard:ident) => {
        impl<T, const D: usize> Deref for $guard<T, D> {
            type Target = ArrayRef<T, Dim<[usize; D]>>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.array
            }
        }

        impl<T: fmt::Debug, const D: usize> fmt::Debug for $guard<T, D>
        where
            Dim<[usize; D]>: Dimension,
        {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.array.fmt(f)
            }
        }
    };
}

shows_array!(View);
shows_array!(ViewMut);

impl<T, const D: usize> DerefMut for ViewMut<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.array
    }
}
