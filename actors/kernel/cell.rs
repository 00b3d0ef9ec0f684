//! The traits that a kernel is written against.

use super::number::Number;
use super::operand::{Operand, ReductionTarget};
use super::reduction::ReductionTerm;
use super::value::{Lanes, Value};

/// The update of one cell of a `D`-dimensional grid, such as a stencil. [`Grid::iterate`](crate::Grid::iterate) runs it
/// for all cells. A kernel with one axis can also work on buffers, through [`Device::launch`](crate::Device::launch).
///
/// - Reads see the state before the step. A `get` after a `set` of the same field is an error.
/// - A field that is read only at offset zero is updated in place. One that is read further away and also written
///   gets a second copy.
/// - `apply` is first called once to trace what it reads and writes, and must do the same on every call.
/// - Mark `apply`, and any function that it passes values to, `#[inline(always)]`. Without that it is correct but slow.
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

    /// Reads the value at `offset` cells from this one. The offset must be within the field's halo.
    fn get<T: Number>(&self, from: &impl Operand<T, D>, offset: [isize; D]) -> Value<T, Self::Lanes>;

    /// Sets this cell's next value, which may be a plain number.
    fn set<T: Number>(&mut self, to: &impl Operand<T, D>, value: impl Into<Value<T, Self::Lanes>>);

    /// Returns this cell's index in the whole grid, or in the buffers.
    fn index(&self) -> [Value<i64, Self::Lanes>; D];

    /// Returns the number of this time step. Steps count from 0 in each call, or from
    /// [`first_step`](crate::Steps::first_step).
    fn step(&self) -> Value<i64, Self::Lanes>;

    /// Contributes to a sum, minimum or maximum over all cells of this step: `c.reduce(&self.norm, Sum(r * r))`.
    ///
    /// The result is bitwise reproducible for the same domain decomposition and kind of device.
    fn reduce<T: Number>(&mut self, into: &impl ReductionTarget<T, D>, term: impl ReductionTerm<T, Self::Lanes>);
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
