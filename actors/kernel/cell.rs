//! The traits that a kernel is written against.

use super::arrays::{Numbers, for_each_index};
use super::number::Number;
use super::operand::{Operand, ReductionTarget, Table};
use super::random::RandomStream;
use super::reduction::ReductionTerm;
use super::value::{Lanes, Value};

/// The update of one cell of a `D`-dimensional grid, such as a stencil. [`Grid::iterate`](crate::Grid::iterate) runs it
/// for all cells. A kernel with one axis can also work on buffers, through [`Device::launch`](crate::Device::launch).
///
/// - Reads see the state before the step. A `get` after a `set` of the same field is an error.
/// - A field that is read only at offset zero is updated in place. One that is read further away and also written
///   gets a second copy.
/// - `apply` is first called once to trace what it reads and writes, and must do the same on every call.
/// - Mark `apply`, and any function that it passes values to, `#[inline(always)]`. Without that it is correct but slow,
///   and ranktor names the kernel in a warning.
///
/// ```
/// use ranktor::prelude::*;
///
/// struct Smooth {
///     u: Field<f64, 1>,
/// }
///
/// impl Kernel<1> for Smooth {
///     #[inline(always)]
///     fn apply(&self, c: &mut impl Cell<1>) {
///         let u = |offset| c.get(&self.u, [offset]);
///         c.set(&self.u, 0.25 * (u(-1) + u(1)) + 0.5 * u(0));
///     }
/// }
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("ring", [100]).periodic([true]).build(&world)?;
///     let u = grid.field::<f64>("u").build()?;
///     u.fill(|[x]| if x == 0 { 64.0 } else { 0.0 }).await?;
///     grid.iterate(&Smooth { u: u.clone() }, 3).await?;
///     assert_eq!(world.sum(u.owned().await?.iter()).await?, 64.0);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel with {D} axes",
    note = "a kernel is a struct that holds its fields, with `impl Kernel<{D}>`; a closure cannot be one"
)]
pub trait Kernel<const D: usize> {
    /// Reads with [`Cell::get`], computes, and writes with [`Cell::set`].
    fn apply(&self, cell: &mut impl Cell<D>);
}

pub trait SealedCell {}

/// The cell that a [`Kernel`] is updating. An implementation stands for several cells at once, or traces the kernel.
/// Only ranktor implements this trait.
pub trait Cell<const D: usize>: SealedCell {
    /// How this cell holds its values.
    type Lanes: Lanes;

    /// Reads the value at `offset` cells from this one. The offset must be within the field's halo. An array of fields
    /// gives an array of values.
    #[inline(always)]
    fn get<S: Numbers>(&self, from: &impl Operands<S, D>, offset: [isize; D]) -> S::Values<Self::Lanes> {
        from.read_in(self, offset)
    }

    /// Reads a field of the grid that this kernel's grid was [coarsened](crate::Grid::coarsen) from, at `offset` cells
    /// from the first one that this cell covers. That cell has twice this one's index.
    #[inline(always)]
    fn get_fine<S: Numbers>(&self, from: &impl Operands<S, D>, offset: [isize; D]) -> S::Values<Self::Lanes> {
        from.read_mapped::<_, true>(self, offset)
    }

    /// Reads a field of a [coarsening](crate::Grid::coarsen) of this kernel's grid, at `offset` cells from the one that
    /// covers this cell. That cell has half this one's index, rounded down.
    #[inline(always)]
    fn get_coarse<S: Numbers>(&self, from: &impl Operands<S, D>, offset: [isize; D]) -> S::Values<Self::Lanes> {
        from.read_mapped::<_, false>(self, offset)
    }

    /// Sets this cell's next value, which may be a plain number. An array of fields takes an array of values.
    #[inline(always)]
    fn set<S: Numbers>(&mut self, to: &impl Operands<S, D>, value: impl Into<S::Values<Self::Lanes>>) {
        to.write_in(self, value.into());
    }

    #[doc(hidden)]
    fn get_one<T: Number>(&self, from: &impl Operand<T, D>, offset: [isize; D]) -> Value<T, Self::Lanes>;

    #[doc(hidden)]
    fn get_mapped<T: Number, const IS_FINE: bool>(
        &self,
        from: &impl Operand<T, D>,
        offset: [isize; D],
    ) -> Value<T, Self::Lanes>;

    #[doc(hidden)]
    fn set_one<T: Number>(&mut self, to: &impl Operand<T, D>, value: Value<T, Self::Lanes>);

    /// Returns this cell's index in the whole grid, or in the buffers.
    fn index(&self) -> [Value<i64, Self::Lanes>; D];

    /// Returns the number of this time step. Steps count from 0 in each call, or from
    /// [`first_step`](crate::Steps::first_step).
    fn step(&self) -> Value<i64, Self::Lanes>;

    /// Contributes to a sum, minimum or maximum over all cells of this step: `c.reduce(&self.norm, Sum(r * r))`.
    ///
    /// A sum of floats is exact until its one rounding, so no result depends on the ranks or the device.
    fn reduce<T: Number>(&mut self, into: &impl ReductionTarget<T, D>, term: impl ReductionTerm<T, Self::Lanes>);

    /// Reads the element at `index` of a [`Buffer`](crate::Buffer) on the kernel's device.
    ///
    /// An index outside the table reads nothing and gives 0, and the call that runs the kernel then fails.
    fn lookup<T: Number>(
        &self,
        table: &impl Table<T>,
        index: impl Into<Value<i64, Self::Lanes>>,
    ) -> Value<T, Self::Lanes>;

    /// Returns a random number that is uniform between 0 and 1, and never equal to either.
    ///
    /// The number depends only on the stream, [`Self::index`] and [`Self::step`]. So use another stream for each number
    /// that a cell needs, and give each call its own [`first_step`](crate::Steps::first_step).
    #[inline(always)]
    fn random(&self, stream: &RandomStream) -> Value<f64, Self::Lanes> {
        stream.uniform(self.index(), self.step())
    }

    /// Like [`Self::random`], for the normal distribution with mean 0 and variance 1.
    #[inline(always)]
    fn random_normal(&self, stream: &RandomStream) -> Value<f64, Self::Lanes> {
        stream.normal(self.index(), self.step())
    }
}

/// What [`Cell::get`] and [`Cell::set`] take: an [`Operand`], or an array of them.
#[diagnostic::on_unimplemented(
    message = "a kernel with {D} axes cannot read or write a `{Self}`",
    note = "it takes a `Field` of numbers with as many axes, a `Buffer` if it has one axis, or an array of those"
)]
pub trait Operands<S: Numbers, const D: usize> {
    #[doc(hidden)]
    fn read_in<C: Cell<D> + ?Sized>(&self, cell: &C, offset: [isize; D]) -> S::Values<C::Lanes>;

    #[doc(hidden)]
    fn read_mapped<C: Cell<D> + ?Sized, const IS_FINE: bool>(
        &self,
        cell: &C,
        offset: [isize; D],
    ) -> S::Values<C::Lanes>;

    #[doc(hidden)]
    fn write_in<C: Cell<D> + ?Sized>(&self, cell: &mut C, values: S::Values<C::Lanes>);
}

impl<T: Number, O: Operand<T, D>, const D: usize> Operands<T, D> for O {
    #[inline(always)]
    fn read_in<C: Cell<D> + ?Sized>(&self, cell: &C, offset: [isize; D]) -> Value<T, C::Lanes> {
        cell.get_one(self, offset)
    }

    #[inline(always)]
    fn read_mapped<C: Cell<D> + ?Sized, const IS_FINE: bool>(
        &self,
        cell: &C,
        offset: [isize; D],
    ) -> Value<T, C::Lanes> {
        cell.get_mapped::<T, IS_FINE>(self, offset)
    }

    #[inline(always)]
    fn write_in<C: Cell<D> + ?Sized>(&self, cell: &mut C, value: Value<T, C::Lanes>) {
        cell.set_one(self, value);
    }
}

impl<T: Number, O: Operand<T, D>, const N: usize, const D: usize> Operands<[T; N], D> for [O; N] {
    #[inline(always)]
    fn read_in<C: Cell<D> + ?Sized>(&self, cell: &C, offset: [isize; D]) -> [Value<T, C::Lanes>; N] {
        let mut values = [Value::from(T::ZERO); N];
        for_each_index!(index in ..N { values[index] = cell.get_one(&self[index], offset) });
        values
    }

    #[inline(always)]
    fn read_mapped<C: Cell<D> + ?Sized, const IS_FINE: bool>(
        &self,
        cell: &C,
        offset: [isize; D],
    ) -> [Value<T, C::Lanes>; N] {
        let mut values = [Value::from(T::ZERO); N];
        for_each_index!(index in ..N { values[index] = cell.get_mapped::<T, IS_FINE>(&self[index], offset) });
        values
    }

    #[inline(always)]
    fn write_in<C: Cell<D> + ?Sized>(&self, cell: &mut C, values: [Value<T, C::Lanes>; N]) {
        for_each_index!(index in ..N { cell.set_one(&self[index], values[index]) });
    }
}

/// A loop in a [`Kernel`] that is written out once for each value.
///
/// A kernel is fastest when the compiler sees each `get` and `set` by itself. The compiler unrolls a short `for` loop,
/// but not one with a long body.
///
/// ```
/// let mut sum = 0;
/// ranktor::unrolled!(i in [1, 2, 3] { sum += i * i });
/// assert_eq!(sum, 14);
/// ```
#[macro_export]
macro_rules! unrolled {
    ($name:pat in [$($value:expr),+ $(,)?] $body:block) => {{$({
        let $name = $value;
        $body
    })+}};
}
