//! The traits for the parts of a linear system that a user can supply.

use crate::actors::grid::Field;
use crate::actors::kernel::{Cell, Float, Mask, Value};
use crate::base::Result;

/// A symmetric matrix that is positive definite, or singular only for constants, written as a stencil. See
/// [`ConjugateGradient`](crate::ConjugateGradient) for a program.
pub trait LinearOperator<T: Float, const D: usize>: Clone {
    /// Returns this cell's element of the matrix times `x`. The rules of a [`Kernel`](crate::Kernel) apply.
    fn apply<C: Cell<D>>(&self, c: &C, x: &Field<T, D>) -> Value<T, C::Lanes>;
}

/// An approximate inverse of a [`LinearOperator`], which must be symmetric and positive definite too.
pub trait Preconditioner<T: Float, const D: usize> {
    /// The solver calls this once at the start of each solve.
    fn prepare(&self) -> impl Future<Output = Result<()>> {
        std::future::ready(Ok(()))
    }

    /// Sets `z` to the approximate inverse times `r`. Every rank awaits this.
    fn precondition(&self, z: &Field<T, D>, r: &Field<T, D>) -> impl Future<Output = Result<()>>;
}

/// The identity, which a solver without a preconditioner has.
impl<T: Float, const D: usize> Preconditioner<T, D> for () {
    async fn precondition(&self, z: &Field<T, D>, r: &Field<T, D>) -> Result<()> {
        z.copy_from(r).await
    }
}

/// What the iteration has to know of an operator.
pub(super) trait System<T: Float, const D: usize>: LinearOperator<T, D> {
    /// Whether this cell has an equation. The iteration keeps zeros in the others.
    fn is_unknown<C: Cell<D>>(&self, c: &C) -> Mask<C::Lanes>;

    /// The operator's own fields whose halos are up to date.
    fn fresh(&self) -> &[Field<T, D>] {
        &[]
    }
}

/// Converts a plain number for a kernel over either type of float.
#[inline(always)]
pub(super) fn real<T: Float>(number: f64) -> T {
    T::of_f64(number)
}
