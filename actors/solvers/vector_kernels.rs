//! The kernels of conjugate gradients. Each dot product is reduced by the kernel that makes its terms.
//!
//! A kernel holds its fields and its operator by value, since the compiler cannot take a load through a reference out
//! of the loop.

use super::operator::System;
use crate::actors::grid::Field;
use crate::actors::kernel::{Cell, Float, Kernel, Reduction};
use crate::remote::{Max, Sum};

/// Finds the largest magnitude in each of two fields.
pub(super) struct Largest<T, const D: usize> {
    pub fields: [Field<T, D>; 2],
    pub largest: [Reduction<T>; 2],
}

impl<T: Float, const D: usize> Kernel<D> for Largest<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let [one, other] = c.get(&self.fields, [0; D]);
        c.reduce(&self.largest[0], Max(one.abs()));
        c.reduce(&self.largest[1], Max(other.abs()));
    }
}

/// Scales the right-hand side and the solution, and finds the square of the first one's norm.
pub(super) struct Scale<T, const D: usize> {
    pub fields: [Field<T, D>; 2],
    pub factor: T,
    pub square: Reduction<f64>,
}

impl<T: Float, const D: usize> Kernel<D> for Scale<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let [rhs, solution] = c.get(&self.fields, [0; D]);
        let rhs = rhs * self.factor;
        c.set(&self.fields, [rhs, solution * self.factor]);
        c.reduce(&self.square, Sum(rhs.cast::<f64>() * rhs.cast::<f64>()));
    }
}

/// Sums a field over the unknowns, and counts those.
pub(super) struct Total<T, S, const D: usize> {
    pub system: S,
    pub field: Field<T, D>,
    pub sum: Reduction<f64>,
    pub count: Reduction<u64>,
}

impl<T: Float, S: System<T, D>, const D: usize> Kernel<D> for Total<T, S, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let is_unknown = self.system.is_unknown(c);
        c.reduce(&self.sum, Sum(is_unknown.select(c.get(&self.field, [0; D]).cast::<f64>(), 0.0)));
        c.reduce(&self.count, Sum(is_unknown.select(1_u64, 0)));
    }
}

/// Sets the unknowns of `to` to `(from - offset) * factor`.
pub(super) struct Assign<T, S, const D: usize> {
    pub system: S,
    pub from: Field<T, D>,
    pub to: Field<T, D>,
    pub offset: T,
    pub factor: T,
}

impl<T: Float, S: System<T, D>, const D: usize> Kernel<D> for Assign<T, S, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let value = (c.get(&self.from, [0; D]) - self.offset) * self.factor;
        c.set(&self.to, self.system.is_unknown(c).select(value, c.get(&self.to, [0; D])));
    }
}

/// Computes the residual from the solution.
pub(super) struct Residual<T, S, const D: usize> {
    pub system: S,
    pub rhs: Field<T, D>,
    pub solution: Field<T, D>,
    pub residual: Field<T, D>,
    pub square: Reduction<f64>,
    pub largest: Reduction<T>,
}

impl<T: Float, S: System<T, D>, const D: usize> Kernel<D> for Residual<T, S, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let residual = c.get(&self.rhs, [0; D]) - self.system.apply(c, &self.solution);
        c.set(&self.residual, residual);
        c.reduce(&self.square, Sum(residual.cast::<f64>() * residual.cast::<f64>()));
        c.reduce(&self.largest, Max(c.get(&self.solution, [0; D]).abs()));
    }
}

/// Sets the search direction to `step + beta * direction`.
pub(super) struct UpdateDirection<T, const D: usize> {
    pub step: Field<T, D>,
    pub direction: Field<T, D>,
    pub beta: T,
}

impl<T: Float, const D: usize> Kernel<D> for UpdateDirection<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        c.set(&self.direction, c.get(&self.direction, [0; D]) * self.beta + c.get(&self.step, [0; D]));
    }
}

/// Applies the operator to the search direction.
pub(super) struct Product<T, S, const D: usize> {
    pub system: S,
    pub direction: Field<T, D>,
    pub product: Field<T, D>,
    pub curvature: Reduction<f64>,
}

impl<T: Float, S: System<T, D>, const D: usize> Kernel<D> for Product<T, S, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let product = self.system.apply(c, &self.direction);
        c.set(&self.product, product);
        c.reduce(&self.curvature, Sum(c.get(&self.direction, [0; D]).cast::<f64>() * product.cast::<f64>()));
    }
}

/// Moves the solution along the search direction.
pub(super) struct Advance<T, const D: usize> {
    /// The solution and the residual.
    pub state: [Field<T, D>; 2],
    /// The search direction, and its product with the operator.
    pub change: [Field<T, D>; 2],
    pub alpha: T,
    pub square: Reduction<f64>,
}

impl<T: Float, const D: usize> Kernel<D> for Advance<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let [solution, residual] = c.get(&self.state, [0; D]);
        let [direction, product] = c.get(&self.change, [0; D]);
        let residual = residual - product * self.alpha;
        c.set(&self.state, [solution + direction * self.alpha, residual]);
        c.reduce(&self.square, Sum(residual.cast::<f64>() * residual.cast::<f64>()));
    }
}
