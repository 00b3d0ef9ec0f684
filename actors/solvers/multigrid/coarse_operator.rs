//! Merges the conductances of a level into those of the next coarser one.
//!
//! A coarse point stands for up to two fine ones along each halved axis. The path between two coarse points crosses one
//! fine face, and half of the face within each of them. Those resistances add up, and the parallel paths add their
//! conductances. For a constant coefficient that gives the discretisation on the coarse grid, at any size and wall.
//!
//! The halves count for no more than the face itself. A weak face within a point would otherwise make the point's
//! correction too large for its neighbours.

use super::stencil::{Conductances, along};
use crate::actors::grid::Field;
use crate::actors::kernel::{Cell, Float, Kernel, Lanes, Mask, Value, for_each_index};
use crate::actors::solvers::operator::real;

/// The fine points of a coarse one. A *child* has a bit for each axis along which it is the second.
#[derive(Clone, Copy)]
pub(super) struct Children<const D: usize> {
    /// The bits of the halved axes.
    pub halved: usize,
    /// The number of fine points along each axis.
    pub points: [i64; D],
}

impl<const D: usize> Children<D> {
    #[inline(always)]
    pub fn offset(child: usize) -> [isize; D] {
        let mut offset = [0; D];
        for_each_index!(axis in ..D { offset[axis] = (child >> axis & 1) as isize });
        offset
    }

    /// Reads a child. After an odd number of points the last one has no second child, and zero replaces the first point
    /// of a periodic axis.
    #[inline(always)]
    pub fn get<T: Float, C: Cell<D>>(&self, c: &C, field: &Field<T, D>, child: usize) -> Value<T, C::Lanes> {
        let mut value = c.get_fine(field, Self::offset(child));
        for_each_index!(axis in ..D {
            if child >> axis & 1 == 1 {
                value = self.has_second(c.index()[axis], axis).select(value, T::ZERO);
            }
        });
        value
    }

    #[inline(always)]
    fn has_second<L: Lanes>(&self, index: Value<i64, L>, axis: usize) -> Mask<L> {
        index.lt(self.points[axis] / 2)
    }
}

pub(super) struct CoarseOperator<T, const D: usize> {
    pub children: Children<D>,
    pub fine: Conductances<T, D>,
    pub coarse: Conductances<T, D>,
    pub sink: Field<T, D>,
}

/// Returns half the resistance of a face within a point. A closed face has an obstacle on one side, so the point lies
/// on the other.
#[inline(always)]
fn half_resistance<T: Float, L: Lanes>(face: Value<T, L>) -> Value<T, L> {
    face.gt(T::ZERO).select(Value::from(real::<T>(0.5)) / face, T::ZERO)
}

#[inline(always)]
fn in_series<T: Float, L: Lanes>(conductance: Value<T, L>, resistance: Value<T, L>) -> Value<T, L> {
    let one = real::<T>(1.0);
    conductance / (Value::from(one).min(conductance * resistance) + one)
}

impl<T: Float, const D: usize> Kernel<D> for CoarseOperator<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let Self { children, fine, coarse, .. } = self;
        let mut mass = Value::from(T::ZERO);
        for child in 0..1 << D {
            if child & !children.halved == 0 {
                mass += children.get(c, &fine.mass, child);
            }
        }
        let mut sink = mass;
        for axis in 0..D {
            let second = 1 << axis;
            let mut face = Value::from(T::ZERO);
            let mut wall = face;
            for child in 0..1 << D {
                if child & (!children.halved | second) != 0 {
                    continue;
                }
                let crossed = children.get(c, &fine.faces[axis], child);
                let first_wall = children.get(c, &fine.walls[axis], child);
                if children.halved & second == 0 {
                    face += crossed;
                    wall += first_wall;
                    continue;
                }
                let mut offset = Children::<D>::offset(child);
                for_each_index!(other in ..D { offset[other] += along::<D>(axis, -1)[other] });
                let follows_pair = c.index()[axis].ge(children.points[axis] % 2);
                let below = half_resistance(follows_pair.select(c.get_fine(&fine.faces[axis], offset), T::ZERO));
                let within = half_resistance(children.get(c, &fine.faces[axis], child | second));
                face += in_series(crossed, below + within);
                wall += in_series(first_wall, within)
                    + in_series(children.get(c, &fine.walls[axis], child | second), within);
            }
            let is_single = children.halved & second != 0 && children.points[axis] <= 2;
            c.set(&coarse.faces[axis], if is_single { T::ZERO.into() } else { face });
            c.set(&coarse.walls[axis], wall);
            sink += wall;
        }
        c.set(&coarse.mass, mass);
        c.set(&self.sink, sink);
    }
}
