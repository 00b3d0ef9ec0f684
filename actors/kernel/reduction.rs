//! Sums, minima and maxima over the cells of a kernel.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::number::{Binary, Number};
use super::operand::{BufferId, ReductionTarget, SealedOperand, sealed_operand};
use super::program::number_of;
use super::value::{Lanes, Value};
use crate::remote::{Max, Min, Sum};

pub trait Wrapped<T: Number, L: Lanes> {
    fn split(self) -> (Binary, Value<T, L>);
}

/// What [`Cell::reduce`](crate::Cell::reduce) takes: a value or a plain number in a [`Sum`], [`Min`] or [`Max`].
pub trait ReductionTerm<T: Number, L: Lanes>: Wrapped<T, L> {}

macro_rules! terms {
    ($($name:ident = $operation:ident),+) => {$(
        impl<T: Number, L: Lanes, V: Into<Value<T, L>>> ReductionTerm<T, L> for $name<V> {}

        impl<T: Number, L: Lanes, V: Into<Value<T, L>>> Wrapped<T, L> for $name<V> {
            #[inline(always)]
            fn split(self) -> (Binary, Value<T, L>) {
                (Binary::$operation, self.0.into())
            }
        }
    )+};
}

terms!(Sum = Add, Min = Least, Max = Greatest);

/// The result that a [`Reduction`] holds, in the low bits of a 64-bit word.
#[derive(Default)]
pub(crate) struct Total(pub std::cell::Cell<u64>);

/// A number that a kernel over a grid or over particles [reduces](crate::Cell::reduce) into. Clones share it.
///
/// ```
/// use ranktor::prelude::*;
///
/// struct Halve {
///     u: Field<f64, 2>,
///     change: Reduction<f64>,
/// }
///
/// impl Kernel<2> for Halve {
///     #[inline(always)]
///     fn apply(&self, c: &mut impl Cell<2>) {
///         let half = 0.5 * c.get(&self.u, [0, 0]);
///         c.set(&self.u, half);
///         c.reduce(&self.change, Max(half.abs()));
///     }
/// }
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("plate", [9, 9]).build(&world)?;
///     let halve = Halve { u: grid.field("u").build()?, change: Reduction::new() };
///     halve.u.fill(|[x, y]| (x * y) as f64).await?;
///     grid.iterate(&halve, 3).await?;
///     assert_eq!(halve.change.get(), 8.0);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone)]
pub struct Reduction<T> {
    id: BufferId,
    total: Rc<Total>,
    number: PhantomData<T>,
}

impl<T: Number> Reduction<T> {
    /// Creates a reduction, which holds 0 until a kernel has run.
    pub fn new() -> Self {
        Self { id: BufferId::new(), total: Rc::default(), number: PhantomData }
    }

    /// Returns the result of the last step that reduced into it, over the cells of all ranks. Every rank gets the same
    /// value.
    pub fn get(&self) -> T {
        number_of(self.total.0.get())
    }
}

impl<T: Number> Default for Reduction<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Number + fmt::Debug> fmt::Debug for Reduction<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reduction").field(&self.get()).finish()
    }
}

impl<T, const D: usize> ReductionTarget<T, D> for Reduction<T> {}

sealed_operand!(impl[T] for Reduction<T>: id, total);
