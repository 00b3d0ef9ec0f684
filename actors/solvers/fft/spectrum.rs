//! The fields on the two sides of a Fourier transform.

use crate::actors::grid::{Field, Grid};
use crate::actors::kernel::{Cell, Float, Operands, Value, for_each_index};

pub trait SealedSignal<T, const D: usize> {
    fn components(&self) -> &[Field<T, D>];
}

/// What an [`Fft`](crate::Fft) transforms: a real field, or an array of a real and an imaginary part.
pub trait Signal<T, const D: usize>: SealedSignal<T, D> {}

impl<T, const D: usize> Signal<T, D> for Field<T, D> {}

impl<T, const D: usize> SealedSignal<T, D> for Field<T, D> {
    fn components(&self) -> &[Self] {
        std::slice::from_ref(self)
    }
}

impl<T, const D: usize> Signal<T, D> for [Field<T, D>; 2] {}

impl<T, const D: usize> SealedSignal<T, D> for [Field<T, D>; 2] {
    fn components(&self) -> &[Field<T, D>] {
        self
    }
}

/// The Fourier coefficients of a field, from [`Fft::spectrum`](crate::Fft::spectrum). Clones share them.
///
/// A kernel on [`Self::grid`] reads and writes a spectrum as an array of its real and its imaginary part. The
/// coefficients are in numpy's order.
#[derive_where::derive_where(Clone, Debug)]
pub struct Spectrum<T, const D: usize> {
    pub(super) parts: [Field<T, D>; 2],
    /// The size of the transformed grid.
    pub(super) lengths: [usize; D],
    /// Along each axis, the first index with a negative wave number.
    pub(super) first_negative: [usize; D],
}

impl<T: Float, const D: usize> Spectrum<T, D> {
    /// Returns the grid of the coefficients, which all spectra of one transform share.
    pub fn grid(&self) -> Grid<D> {
        self.parts[0].grid()
    }

    /// Returns the real and the imaginary part, for views, files and checkpoints.
    pub fn parts(&self) -> &[Field<T, D>; 2] {
        &self.parts
    }

    /// Returns how many periods a cell's wave has along each axis of the grid, as numpy's `fftfreq(n, 1 / n)` does. For
    /// the last axis of a [real](crate::Fft::real) transform that is `rfftfreq`.
    #[inline(always)]
    pub fn wave_numbers<C: Cell<D>>(&self, c: &C) -> [Value<T, C::Lanes>; D] {
        let index = c.index();
        let mut numbers = [Value::from(T::ZERO); D];
        for_each_index!(axis in ..D {
            let is_negative = index[axis].ge(self.first_negative[axis] as i64);
            numbers[axis] = is_negative.select(index[axis] - self.lengths[axis] as i64, index[axis]).cast();
        });
        numbers
    }
}

impl<T: Float, const D: usize> Operands<[T; 2], D> for Spectrum<T, D> {
    #[inline(always)]
    fn read_in<C: Cell<D> + ?Sized>(&self, cell: &C, offset: [isize; D]) -> [Value<T, C::Lanes>; 2] {
        self.parts.read_in(cell, offset)
    }

    #[inline(always)]
    fn read_mapped<C: Cell<D> + ?Sized, const IS_FINE: bool>(
        &self,
        cell: &C,
        offset: [isize; D],
    ) -> [Value<T, C::Lanes>; 2] {
        self.parts.read_mapped::<C, IS_FINE>(cell, offset)
    }

    #[inline(always)]
    fn write_in<C: Cell<D> + ?Sized>(&self, cell: &mut C, values: [Value<T, C::Lanes>; 2]) {
        self.parts.write_in(cell, values);
    }
}
