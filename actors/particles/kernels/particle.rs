//! The traits that a kernel over particles is written against.

use std::rc::Rc;

use super::neighbour::{Neighbour, fold, reduce};
use super::neighbours::Neighbours;
use super::shape::{AxisWeights, Shape, for_each_point, frame};
use super::target::{Context, Role, SealedParticle, Target, column, named};
use crate::actors::grid::Field;
use crate::actors::kernel::{
    Arithmetic, Binary, BufferId, Float, Lanes, Mask, Number, Numbers, RandomStream, Reduction, ReductionTerm,
    RowCursor, RowKernel, SealedOperand, Table, Value, Values, for_each_index,
};
use crate::actors::particles::columns::ColumnOf;

/// The update of one particle in `D` dimensions. [`Particles::apply`](crate::Particles::apply) runs it for all.
///
/// - A particle reads its own columns as it has last set them. It reads its neighbours and the fields as they were
///   before the kernel.
/// - As in a grid's [`Kernel`](crate::Kernel), `apply` is first called once to trace it, and must do the same on every
///   call. Mark it `#[inline(always)]`, and also each function and closure that computes values.
///
/// ```
/// use ranktor::prelude::*;
///
/// struct Count {
///     near: Neighbours<1>,
///     count: Column<u32>,
/// }
///
/// impl ParticleKernel<1> for Count {
///     #[inline(always)]
///     fn apply(&self, p: &mut impl Particle<1>) {
///         let count = p.sum_over(&self.near, |_| Value::from(1_u32));
///         p.set(&self.count, count);
///     }
/// }
///
/// ranktor::run(async |world| {
///     let mut beads = Particles::builder("beads", [0.0..100.0]).periodic([true]).build(&world)?;
///     for place in (world.rank()..100).step_by(world.size()) {
///         beads.push([place as f64])?;
///     }
///     let kernel = Count { near: beads.neighbours().cutoff(2.5).build()?, count: beads.column("count")? };
///     beads.apply(&kernel).await?;
///     assert!(kernel.count.owned()?.iter().all(|&count| count == 4));
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel for particles with {D} axes",
    note = "a kernel is a struct that holds its columns, with `impl ParticleKernel<{D}>`; a closure cannot be one"
)]
pub trait ParticleKernel<const D: usize> {
    /// Reads with [`Particle::get`], computes, and writes with [`Particle::set`].
    fn apply(&self, particle: &mut impl Particle<D>);
}

/// The particle that a [`ParticleKernel`] is updating. An implementation stands for several particles at once, or
/// traces the kernel. Only ranktor implements this trait.
pub trait Particle<const D: usize>: SealedParticle<D, RowLanes = <Self as Particle<D>>::Lanes> {
    /// How this particle holds its values.
    type Lanes: Lanes;

    /// Reads this particle's value in a column of numbers. A column of arrays gives an array of values.
    #[inline(always)]
    fn get<S: Numbers>(&self, from: &impl ColumnOf<S>) -> S::Values<Self::Lanes> {
        self.cursor().load::<S>(&column::<D>(from))
    }

    /// Sets this particle's value in a column, which may be a plain number.
    #[inline(always)]
    fn set<S: Numbers>(&mut self, to: &impl ColumnOf<S>, value: impl Into<S::Values<Self::Lanes>>) {
        self.cursor().store::<S>(&column::<D>(to), value.into());
    }

    /// Returns this particle's id.
    #[inline(always)]
    fn id(&self) -> Value<u64, Self::Lanes> {
        self.get(&self.context().ids)
    }

    /// Returns this particle's position.
    #[inline(always)]
    fn position(&self) -> [Value<f64, Self::Lanes>; D] {
        self.get(&self.context().positions)
    }

    /// Sets this particle's position, wrapped into the box along the periodic axes. The particle stays on its rank
    /// until it [migrates](crate::Particles::migrate).
    #[inline(always)]
    fn move_to(&mut self, position: [Value<f64, Self::Lanes>; D]) {
        let Context { positions, periodic, .. } = self.context();
        self.cursor().store::<[f64; D]>(&column::<D>(positions), periodic.wrap(position));
    }

    /// Sums a value, or an array of values, over this particle's neighbours. A particle is not its own neighbour, but
    /// its periodic images can be.
    ///
    /// The neighbours are taken in the order of their ids, so the sum has the same bits on any ranks. `term` is also
    /// computed for some particles that are too far away, and those results are ignored.
    #[inline(always)]
    fn sum_over<'a, V: Values<Self::Lanes>>(
        &'a self,
        neighbours: &'a Neighbours<D>,
        term: impl Fn(Neighbour<'a, Self, D>) -> V,
    ) -> V {
        reduce(self, neighbours, (Binary::Add, V::Number::ZERO), term)
    }

    /// Sums a factor times the [offset](Neighbour::offset) over this particle's neighbours, as a central force or a
    /// gradient needs. This is faster than [`Self::sum_over`] with those products, since each is added with one
    /// rounding.
    #[inline(always)]
    fn sum_offsets<'a>(
        &'a self,
        neighbours: &'a Neighbours<D>,
        factor: impl Fn(Neighbour<'a, Self, D>) -> Value<f64, Self::Lanes>,
    ) -> [Value<f64, Self::Lanes>; D] {
        let mut sums = fold(
            self,
            neighbours,
            [Value::from(0.0); D],
            factor,
            #[inline(always)]
            |sums, factor, offset, is_near| {
                let factor = is_near.select(factor, 0.0);
                sums.zip_with(
                    offset,
                    #[inline(always)]
                    |sum, offset| factor.mul_add(offset, sum),
                )
            },
        );
        // The particles that are listed but too far away may have changed the sign of a zero.
        for_each_index!(axis in ..D { sums[axis] += 0.0 });
        sums
    }

    /// Like [`Self::sum_over`], for the smallest value. A NaN is ignored, and no neighbours give infinity, or the
    /// largest integer.
    #[inline(always)]
    fn min_over<'a, V: Values<Self::Lanes>>(
        &'a self,
        neighbours: &'a Neighbours<D>,
        term: impl Fn(Neighbour<'a, Self, D>) -> V,
    ) -> V {
        reduce(self, neighbours, (Binary::Min, V::Number::HIGHEST), term)
    }

    /// Like [`Self::min_over`], for the largest value.
    #[inline(always)]
    fn max_over<'a, V: Values<Self::Lanes>>(
        &'a self,
        neighbours: &'a Neighbours<D>,
        term: impl Fn(Neighbour<'a, Self, D>) -> V,
    ) -> V {
        reduce(self, neighbours, (Binary::Max, V::Number::LOWEST), term)
    }

    /// Interpolates a field of the particles' grid at a position, with one shape for all axes or one for each. The call
    /// that runs the kernel exchanges the field's halo first, and fails if the position is beyond that halo.
    #[inline(always)]
    fn gather<T: Float>(
        &self,
        field: &Field<T, D>,
        at: [Value<f64, Self::Lanes>; D],
        shape: impl Into<[Shape; D]>,
    ) -> Value<T, Self::Lanes> {
        let cursor = self.cursor();
        let shapes = shape.into();
        let mut axes = [AxisWeights::single(); 3];
        for_each_index!(axis in ..D {
            let id = BufferId(field.buffer().0 << 2 | axis as u64);
            let frame = cursor.parameters(id, || frame(field, &self.context().periodic.bounds, axis));
            axes[3 - D + axis] = AxisWeights::new(frame, at[axis], shapes[axis]);
        });
        let points = named(field.buffer(), Role::Itself, || Target::<D>::Field(field.state.clone()));
        let mut sum = Value::from(0.0);
        for_each_point(
            &axes,
            #[inline(always)]
            |index, weight| sum += weight * cursor.load_at::<T>(&points, index).cast::<f64>(),
        );
        sum.cast()
    }

    /// Adds an amount to the points of a field around a position, after the kernel. The position and the shape are as
    /// in [`Self::gather`]. What falls in the halo goes to the cells that the halo stands for.
    ///
    /// The shares are summed in fixed point, with 53 bits or more of every amount. So the sums have the same bits on
    /// any ranks.
    #[inline(always)]
    fn deposit<T: Float>(
        &mut self,
        field: &Field<T, D>,
        at: [Value<f64, Self::Lanes>; D],
        shape: impl Into<[Shape; D]>,
        amount: impl Into<Value<T, Self::Lanes>>,
    ) {
        let number = self.next_deposit();
        let id = BufferId(number as u64);
        let shapes = shape.into();
        let amount = amount.into().cast::<f64>();
        let amounts = named(id, Role::Amounts, || Target::<D>::Amounts(number));
        let cursor = self.cursor();
        cursor
            .store::<[f64; D]>(&named(id, Role::Places, || Target::Places(number, Rc::new(field.clone()), shapes)), at);
        cursor.store::<f64>(&amounts, amount);
        cursor.reduce(&amounts, Binary::Greatest, amount.abs());
    }

    /// Contributes to a sum, minimum or maximum over the particles of all ranks: `p.reduce(&self.energy, Sum(e))`. A
    /// sum of floats is exact until its one rounding.
    #[inline(always)]
    fn reduce<T: Number>(&mut self, into: &Reduction<T>, term: impl ReductionTerm<T, Self::Lanes>) {
        let (operation, term) = term.split();
        self.cursor().reduce(&named(into.buffer(), Role::Itself, || Target::<D>::Owner(into.owner())), operation, term);
    }

    /// Removes this particle after the kernel, if the mask holds. Its deposits and reductions still count.
    #[inline(always)]
    fn remove_if(&mut self, mask: Mask<Self::Lanes>) {
        let cursor = self.cursor();
        let marks = named(BufferId(0), Role::Removal, || Target::<D>::Removal);
        let old = cursor.load::<u64>(&marks);
        let new = mask.select(1, old);
        cursor.store::<u64>(&marks, new);
        cursor.reduce(&marks, Binary::Add, new - old);
    }

    /// Reads the element at `index` of a [`Buffer`](crate::Buffer), as [`Cell::lookup`](crate::Cell::lookup) does.
    #[inline(always)]
    fn lookup<T: Number>(
        &self,
        table: &impl Table<T>,
        index: impl Into<Value<i64, Self::Lanes>>,
    ) -> Value<T, Self::Lanes> {
        self.cursor().load_at(&named(table.buffer(), Role::Itself, || Target::<D>::Owner(table.owner())), index.into())
    }

    /// Returns a random number that is uniform between 0 and 1, and never equal to either.
    ///
    /// The number depends only on the stream, the particle's id and the call's [`step`](crate::ParticleStep::step).
    #[inline(always)]
    fn random(&self, stream: &RandomStream) -> Value<f64, Self::Lanes> {
        stream.uniform([self.id().cast()], self.context().step.into())
    }

    /// Like [`Self::random`], for the normal distribution with mean 0 and variance 1.
    #[inline(always)]
    fn random_normal(&self, stream: &RandomStream) -> Value<f64, Self::Lanes> {
        stream.normal([self.id().cast()], self.context().step.into())
    }
}

/// A user's kernel, as a kernel over rows.
pub(super) struct OverRows<'a, K, const D: usize> {
    pub kernel: &'a K,
    pub context: Context<D>,
}

struct OnRows<'a, C, const D: usize> {
    cursor: &'a C,
    context: &'a Context<D>,
    deposits: usize,
}

impl<K: ParticleKernel<D>, const D: usize> RowKernel for OverRows<'_, K, D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        self.kernel.apply(&mut OnRows { cursor, context: &self.context, deposits: 0 });
    }
}

impl<C: RowCursor, const D: usize> SealedParticle<D> for OnRows<'_, C, D> {
    type RowLanes = C::Lanes;
    type Cursor = C;

    #[inline(always)]
    fn cursor(&self) -> &C {
        self.cursor
    }

    #[inline(always)]
    fn context(&self) -> &Context<D> {
        self.context
    }

    #[inline(always)]
    fn next_deposit(&mut self) -> usize {
        self.deposits += 1;
        self.deposits - 1
    }
}

impl<C: RowCursor, const D: usize> Particle<D> for OnRows<'_, C, D> {
    type Lanes = C::Lanes;
}
