//! The kernels of a V-cycle.
//!
//! The smoother is Jacobi's method with Chebyshev's weights. For each pass over memory and each halo exchange, it damps
//! about as much as red-black Gauss-Seidel does. It is also symmetric, and needs no even number of periodic cells.

use std::array::from_fn;
use std::f64::consts::FRAC_1_SQRT_2;

use super::coarse_operator::Children;
use super::stencil::{Faces, Stencil};
use crate::actors::grid::Field;
use crate::actors::kernel::{Cell, Float, Kernel, Value};
use crate::actors::solvers::operator::{LinearOperator, System, real};

/// The sweeps before the coarse correction, and again after it.
#[derive(Clone, Copy)]
pub(super) struct Smoother<T> {
    pub sweeps: usize,
    weights: [T; 4],
}

impl<T: Float> Smoother<T> {
    /// The waves that the coarser level cannot hold have their eigenvalues of the Jacobi matrix from 1 / `axes` to 2.
    pub fn for_finest(axes: usize) -> Self {
        Self::new(&[FRAC_1_SQRT_2, -FRAC_1_SQRT_2], 1.0 / axes as f64)
    }

    /// The errors of the coarse corrections add up over the levels. More sweeps there cost little, and keep the number
    /// of cycles from growing with the size.
    pub fn for_coarser(axes: usize) -> Self {
        let [outer, inner] = [FRAC_1_SQRT_2, -FRAC_1_SQRT_2].map(|cosine| (0.5 + 0.5 * cosine).sqrt());
        Self::new(&[outer, inner, -inner, -outer], 0.5 / axes as f64)
    }

    /// The weights are the inverses of the Chebyshev nodes, moved to lie between `lowest` and 2.
    fn new(nodes: &[f64], lowest: f64) -> Self {
        let weight = |sweep: usize| real(2.0 / (2.0 + lowest + (2.0 - lowest) * nodes[sweep % nodes.len()]));
        Self { sweeps: nodes.len(), weights: from_fn(weight) }
    }
}

/// The equation `stencil u = f` of one level.
#[derive(Clone)]
pub(super) struct Equation<T, F, const D: usize> {
    pub stencil: Stencil<T, F, D>,
    pub u: Field<T, D>,
    pub f: Field<T, D>,
    pub smoother: Smoother<T>,
}

/// The sweeps before the coarse correction count their steps from this one, which takes `u` to be zero. So they are one
/// run of steps, which temporal blocking keeps in the cache.
pub(super) const STEP_FROM_ZERO: usize = 4;

/// The sweep whose number is that of the step, modulo 4.
pub(super) struct Sweep<T, F, const D: usize>(pub Equation<T, F, D>);

impl<T: Float, F: Faces<T, D>, const D: usize> Kernel<D> for Sweep<T, F, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let Equation { stencil, u, f, smoother: Smoother { weights, .. } } = &self.0;
        let is_even = (c.step() & 1).eq(0);
        let [early, late] = [is_even.select(weights[0], weights[1]), is_even.select(weights[2], weights[3])];
        let weight = (c.step() & 2).eq(0).select(early, late);
        let has_guess = c.step().ne(STEP_FROM_ZERO as i64);
        let residual = c.get(f, [0; D]) - has_guess.select(stencil.apply(c, u), T::ZERO);
        let diagonal = stencil.diagonal(c);
        let next = has_guess.select(c.get(u, [0; D]), T::ZERO) + residual * weight / diagonal;
        c.set(u, diagonal.gt(T::ZERO).select(next, T::ZERO));
    }
}

pub(super) struct Residual<T, F, const D: usize>(pub Equation<T, F, D>, pub Field<T, D>);

impl<T: Float, F: Faces<T, D>, const D: usize> Kernel<D> for Residual<T, F, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let Equation { stencil, u, f, .. } = &self.0;
        c.set(&self.1, stencil.is_unknown(c).select(c.get(f, [0; D]) - stencil.apply(c, u), T::ZERO));
    }
}

/// Sums the residuals of each coarse point's children.
pub(super) struct Restrict<T, const D: usize> {
    pub children: Children<D>,
    pub residual: Field<T, D>,
    pub f: Field<T, D>,
}

impl<T: Float, const D: usize> Kernel<D> for Restrict<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let mut sum = Value::from(T::ZERO);
        crate::unrolled!(child in [0, 1, 2, 3, 4, 5, 6, 7] {
            if child >> D == 0 && child & !self.children.halved == 0 {
                sum += self.children.get(c, &self.residual, child);
            }
        });
        c.set(&self.f, sum);
    }
}

/// Adds each coarse point's correction to its children.
pub(super) struct Correct<T, const D: usize> {
    pub u: Field<T, D>,
    pub correction: Field<T, D>,
}

impl<T: Float, const D: usize> Kernel<D> for Correct<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        c.set(&self.u, c.get(&self.u, [0; D]) + c.get_coarse(&self.correction, [0; D]));
    }
}
