//! The other particle of a pair, inside a kernel.

use super::neighbours::Neighbours;
use super::target::{Role, SealedParticle, Target, column, named};
use crate::actors::kernel::{
    Binary, Element, Mask, Number, Numbers, Operations, RowCursor, SealedOperand, Value, Values, for_each_index,
};
use crate::actors::particles::columns::{ColumnOf, PairColumn, SealedColumn};

/// One neighbour of the particle that a kernel is updating. See [`Particle::sum_over`](crate::Particle::sum_over).
pub struct Neighbour<'a, P: SealedParticle<D> + ?Sized, const D: usize> {
    cursor: &'a P::Cursor,
    neighbours: &'a Neighbours<D>,
    entry: <P::Cursor as RowCursor>::Entry,
    offset: [Value<f64, P::RowLanes>; D],
    squared: Value<f64, P::RowLanes>,
}

/// Combines the terms of all neighbours, in the order of their ids. `combine` also gets the offset, and where the
/// neighbour is near. It must leave the total as it is elsewhere.
#[inline(always)]
pub(super) fn fold<'a, P: SealedParticle<D> + ?Sized, V: Values<P::RowLanes>, T, const D: usize>(
    particle: &'a P,
    neighbours: &'a Neighbours<D>,
    first: V,
    term: impl Fn(Neighbour<'a, P, D>) -> T,
    combine: impl Fn(V, T, [Value<f64, P::RowLanes>; D], Mask<P::RowLanes>) -> V,
) -> V {
    // With this branch inside the loop, the compiler would search for the operands again for each neighbour.
    match neighbours.squared_cutoff {
        Some(limit) => fold_within(
            particle,
            neighbours,
            first,
            term,
            combine,
            #[inline(always)]
            |_, _| limit.into(),
        ),
        None => fold_within(
            particle,
            neighbours,
            first,
            term,
            combine,
            #[inline(always)]
            |own, other| (own + other).powi(2),
        ),
    }
}

/// Like [`fold`]. `limit` takes the radii of a pair, and returns the squared distance below which the pair is near.
#[inline(always)]
fn fold_within<'a, P: SealedParticle<D> + ?Sized, V: Values<P::RowLanes>, T, const D: usize>(
    particle: &'a P,
    neighbours: &'a Neighbours<D>,
    first: V,
    term: impl Fn(Neighbour<'a, P, D>) -> T,
    combine: impl Fn(V, T, [Value<f64, P::RowLanes>; D], Mask<P::RowLanes>) -> V,
    limit: impl Fn(Value<f64, P::RowLanes>, Value<f64, P::RowLanes>) -> Value<f64, P::RowLanes>,
) -> V {
    let cursor = particle.cursor();
    let Neighbours { id, list, .. } = neighbours;
    let spheres = named(*id, Role::Spheres, || Target::Spheres(list.clone()));
    let spans = named(*id, Role::Spans, || Target::Spans(list.clone()));
    let entries = named(*id, Role::Entries, || Target::Entries(list.clone()));
    let own_sphere = cursor.load::<[f64; 4]>(&spheres);
    let is_among_own = neighbours.is_among_own;
    cursor.fold(
        &spans,
        &entries,
        first,
        #[inline(always)]
        |totals, entry| {
            let sphere = cursor.load_entry::<[f64; 4]>(&spheres, entry);
            let limit = limit(own_sphere[3], sphere[3]);
            let offset = <[f64; D]>::from_components(
                #[inline(always)]
                |axis| own_sphere[axis] - sphere[axis],
            );
            let mut squared = offset[0] * offset[0];
            for_each_index!(axis in ..D {
                if axis > 0 {
                    squared = offset[axis].mul_add(offset[axis], squared);
                }
            });
            let is_near = squared.lt(limit) & cursor.is_another_row(entry, is_among_own);
            let terms = cursor.masked(
                is_near,
                #[inline(always)]
                || term(Neighbour { cursor, neighbours, entry, offset, squared }),
            );
            combine(totals, terms, offset, is_near)
        },
    )
}

/// Like [`fold`], for an operation that has a neutral value.
#[inline(always)]
pub(super) fn reduce<'a, P: SealedParticle<D> + ?Sized, V: Values<P::RowLanes>, const D: usize>(
    particle: &'a P,
    neighbours: &'a Neighbours<D>,
    (operation, neutral): (Binary, V::Number),
    term: impl Fn(Neighbour<'a, P, D>) -> V,
) -> V {
    fold(
        particle,
        neighbours,
        V::splat(neutral),
        term,
        #[inline(always)]
        |totals, terms, _, is_near| {
            totals.zip_with(
                terms,
                #[inline(always)]
                |total, term| {
                    Value::new(P::RowLanes::binary(operation, total.lanes(), is_near.select(term, neutral).lanes()))
                },
            )
        },
    )
}

impl<P: SealedParticle<D> + ?Sized, const D: usize> Neighbour<'_, P, D> {
    /// Reads the neighbour's value in a column of its set, as it was before this kernel.
    #[inline(always)]
    pub fn get<S: Numbers>(&self, from: &impl ColumnOf<S>) -> S::Values<P::RowLanes> {
        self.cursor.load_entry::<S>(&column::<D>(from), self.entry)
    }

    /// Returns the neighbour's id.
    #[inline(always)]
    pub fn id(&self) -> Value<u64, P::RowLanes> {
        let Neighbours { id, list, .. } = self.neighbours;
        self.cursor.load_entry::<u64>(
            &named(*id, Role::Itself, || Target::<D>::Column(list.others().set.ids.clone())),
            self.entry,
        )
    }

    /// Returns the particle's position minus the neighbour's, or minus that of its periodic image. The neighbour sees
    /// exactly the opposite offset.
    #[inline(always)]
    pub fn offset(&self) -> [Value<f64, P::RowLanes>; D] {
        self.offset
    }

    /// Returns the square of the distance.
    #[inline(always)]
    pub fn squared(&self) -> Value<f64, P::RowLanes> {
        self.squared
    }

    /// Returns the distance.
    #[inline(always)]
    pub fn distance(&self) -> Value<f64, P::RowLanes> {
        self.squared.sqrt()
    }

    #[inline(always)]
    fn tag(&self) -> Value<u64, P::RowLanes> {
        self.id() + self.neighbours.tag
    }

    /// Returns what the particle has last [remembered](Self::remember) for this neighbour, before this kernel. That is
    /// zero for a new pair.
    #[inline(always)]
    pub fn recall<S: Numbers + Element, const K: usize>(&self, pairs: &PairColumn<S, K>) -> S::Values<P::RowLanes> {
        let cursor = self.cursor;
        let partners = cursor.load::<[u64; K]>(&column::<D>(&pairs.partners));
        let tag = self.tag();
        let mut slot = Value::from(-1_i64);
        for_each_index!(number in ..K { slot = partners[number].eq(tag).select(number as i64, slot) });
        let is_known = slot.ge(0);
        let first = (cursor.row() * K as i64 + slot) * S::WIDTH as i64;
        S::from_components(
            #[inline(always)]
            |component| load_where(cursor, is_known, &column::<D>(&pairs.values), first + component as i64),
        )
    }

    /// Keeps a value for this pair. A kernel that calls this method replaces all pairs in the column, so a pair that it
    /// does not remember is forgotten. The call that runs the kernel fails if a particle remembers more than `K` pairs.
    #[inline(always)]
    pub fn remember<S: Numbers + Element, const K: usize>(
        &self,
        pairs: &PairColumn<S, K>,
        value: impl Into<S::Values<P::RowLanes>>,
    ) {
        let cursor = self.cursor;
        let PairColumn { partners, values } = pairs;
        let counts = named(values.id(), Role::PairCounts, || Target::<D>::PairCounts(format!("{values:?}"), K));
        let count = cursor.load_at::<i64>(&counts, cursor.row());
        let has_room = count.lt(K as i64);
        // An index outside the counts reports the lack of room.
        cursor.store_at(&counts, has_room.select(cursor.row(), -1), count + 1);
        let slot = cursor.row() * K as i64 + count.min(K as i64 - 1);
        cursor.store_at(&named(partners.id(), Role::Draft, || Target::<D>::Draft(partners.stored())), slot, self.tag());
        let draft = named(values.id(), Role::Draft, || Target::<D>::Draft(values.stored()));
        let value = value.into();
        for component in 0..S::WIDTH {
            cursor.store_at(&draft, slot * S::WIDTH as i64 + component as i64, S::component(&value, component));
        }
    }
}

/// Reads an element where a mask holds, and gives 0 elsewhere.
#[inline(always)]
fn load_where<C: RowCursor, T: Number>(
    cursor: &C,
    mask: Mask<C::Lanes>,
    from: &impl SealedOperand,
    index: Value<i64, C::Lanes>,
) -> Value<T, C::Lanes> {
    mask.select_with(
        #[inline(always)]
        || cursor.load_at::<T>(from, index),
        T::ZERO,
    )
}
