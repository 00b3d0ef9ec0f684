//! Guards that show cells as ndarray arrays.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use ndarray::{ArrayRef, ArrayView, ArrayViewMut, Dim, Dimension, ShapeBuilder, StrideShape};

use super::host_access::HostCells;
use crate::actors::kernel::Element;

/// Read access to cells on the host. A view dereferences to an [`ndarray::ArrayRef`].
///
/// While the view lives, an operation that would write these cells fails, and names the line that took the view.
pub struct View<T: 'static, const D: usize> {
    /// `'static` never escapes: every borrow of this is tied to the guard.
    array: ArrayView<'static, T, Dim<[usize; D]>>,
    _guard: Arc<dyn Send + Sync>,
}

/// Read and write access to cells on the host. A view dereferences to an [`ndarray::ArrayRef`].
///
/// While the view lives, any other use of these cells fails, and names the line that took the view.
pub struct ViewMut<T: 'static, const D: usize> {
    array: ArrayViewMut<'static, T, Dim<[usize; D]>>,
    _guard: Arc<dyn Send + Sync>,
}

/// Returns the shape and the first element of the last `D` axes of a box, after checking it against its memory.
fn locate<T: Element, const D: usize>(
    &HostCells { ref memory, place, shape, element_size, .. }: &HostCells,
) -> (StrideShape<Dim<[usize; D]>>, *mut T)
where
    Dim<[usize; D]>: Dimension,
{
    assert!(size_of::<T>() == element_size && shape[..3 - D].iter().all(|&length| length <= 1) || shape.contains(&0));
    let mut lengths = Dim::<[usize; D]>::zeros(D);
    let mut strides = Dim::<[usize; D]>::zeros(D);
    for axis in 0..D {
        lengths[axis] = shape[3 - D + axis];
        strides[axis] = place.strides[3 - D + axis] as usize;
    }
    if shape.contains(&0) {
        return (lengths.into(), std::ptr::dangling_mut());
    }
    let start = memory.elements(place.span(shape), size_of::<T>()).cast::<T>();
    assert!(start.is_aligned(), "an element aligned to more than a cache line");
    (lengths.strides(strides), start.wrapping_add(place.first))
}

impl<T: Element, const D: usize> View<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    pub(crate) fn new(cells: HostCells) -> Self {
        let (shape, start) = locate::<T, D>(&cells);
        // SAFETY: the cells are in bounds, any bytes are a valid `T`, and the guard keeps them alive and unwritten.
        Self { array: unsafe { ArrayView::from_shape_ptr(shape, start) }, _guard: cells.guard }
    }
}

impl<T: Element, const D: usize> ViewMut<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    pub(crate) fn new(cells: HostCells) -> Self {
        assert!(cells.is_writable, "these cells may only be read");
        let (shape, start) = locate::<T, D>(&cells);
        // SAFETY: the cells are in bounds, any bytes are a valid `T`, and the guard keeps them alive and ours alone.
        Self { array: unsafe { ArrayViewMut::from_shape_ptr(shape, start) }, _guard: cells.guard }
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

impl<T> View<T, 1> {
    /// Returns the cells as a slice.
    pub fn as_row(&self) -> &[T] {
        self.array.as_slice().expect("the cells of a row are consecutive")
    }
}

impl<T> ViewMut<T, 1> {
    /// Returns the cells as a slice.
    pub fn as_row_mut(&mut self) -> &mut [T] {
        self.array.as_slice_mut().expect("the cells of a row are consecutive")
    }
}
