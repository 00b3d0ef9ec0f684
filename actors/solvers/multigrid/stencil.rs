//! The operator of one level.

use crate::actors::grid::Field;
use crate::actors::kernel::{Cell, Float, Mask, Value, for_each_index};
use crate::actors::solvers::operator::{LinearOperator, System};

/// Returns the offset of `distance` cells along one axis.
#[inline(always)]
pub(super) fn along<const D: usize>(axis: usize, distance: isize) -> [isize; D] {
    let mut offset = [0; D];
    for_each_index!(other in ..D { offset[other] = if other == axis { distance } else { 0 } });
    offset
}

/// The conductances between neighbouring points.
pub(super) trait Faces<T: Float, const D: usize>: Clone {
    /// Returns the conductance to the neighbour below, and that to the one above.
    fn around<C: Cell<D>>(&self, c: &C, axis: usize) -> [Value<T, C::Lanes>; 2];

    fn fields(&self) -> &[Field<T, D>];
}

/// One number for each axis serves all points. It then also leads to the zeros beyond the walls, for which the
/// [sink](Stencil::sink) is corrected.
impl<T: Float, const D: usize> Faces<T, D> for [T; D] {
    #[inline(always)]
    fn around<C: Cell<D>>(&self, _: &C, axis: usize) -> [Value<T, C::Lanes>; 2] {
        [self[axis].into(); 2]
    }

    fn fields(&self) -> &[Field<T, D>] {
        &[]
    }
}

/// A field for each axis has each point's conductance to its neighbour below.
impl<T: Float, const D: usize> Faces<T, D> for [Field<T, D>; D] {
    #[inline(always)]
    fn around<C: Cell<D>>(&self, c: &C, axis: usize) -> [Value<T, C::Lanes>; 2] {
        [c.get(&self[axis], [0; D]), c.get(&self[axis], along(axis, 1))]
    }

    fn fields(&self) -> &[Field<T, D>] {
        self
    }
}

#[derive(Clone)]
pub(super) struct Stencil<T, F, const D: usize> {
    pub faces: F,
    /// The conductance from each point to zero.
    pub sink: Field<T, D>,
}

impl<T: Float, F: Faces<T, D>, const D: usize> Stencil<T, F, D> {
    /// Returns the matrix's diagonal, which is zero at a point with no equation.
    #[inline(always)]
    pub fn diagonal<C: Cell<D>>(&self, c: &C) -> Value<T, C::Lanes> {
        let mut sum = c.get(&self.sink, [0; D]);
        for_each_index!(axis in ..D {
            let [below, above] = self.faces.around(c, axis);
            sum += below + above;
        });
        sum
    }
}

impl<T: Float, F: Faces<T, D>, const D: usize> LinearOperator<T, D> for Stencil<T, F, D> {
    /// The differences come first, so that a constant gives no rounding errors.
    #[inline(always)]
    fn apply<C: Cell<D>>(&self, c: &C, u: &Field<T, D>) -> Value<T, C::Lanes> {
        let here = c.get(u, [0; D]);
        let mut sum = c.get(&self.sink, [0; D]) * here;
        for_each_index!(axis in ..D {
            let [below, above] = self.faces.around(c, axis);
            sum += below * (here - c.get(u, along(axis, -1))) + above * (here - c.get(u, along(axis, 1)));
        });
        sum
    }
}

impl<T: Float, F: Faces<T, D>, const D: usize> System<T, D> for Stencil<T, F, D> {
    #[inline(always)]
    fn is_unknown<C: Cell<D>>(&self, c: &C) -> Mask<C::Lanes> {
        self.diagonal(c).gt(T::ZERO)
    }

    fn fresh(&self) -> &[Field<T, D>] {
        self.faces.fields()
    }
}

/// All that the next coarser level's operator is made from.
#[derive(Clone)]
pub(super) struct Conductances<T, const D: usize> {
    pub faces: [Field<T, D>; D],
    /// The conductance along each axis from a point to walls and obstacles that hold their values.
    pub walls: [Field<T, D>; D],
    /// The part of the sink that comes from the Helmholtz term.
    pub mass: Field<T, D>,
}
