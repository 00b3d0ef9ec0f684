//! Adds what a kernel has deposited to the fields, with the same bits in any order and on any ranks.
//!
//! The kernel only stores where each particle deposits how much, and finds the largest amount. That fixes a unit. Each
//! share is then split into *limbs*, which are whole multiples of the unit and of ever smaller ones. The limbs are
//! summed in fields of integers, whose additions do not depend on their order, and the sums are added to the field at
//! the end.
//!
//! An amount that is too small for the limbs to resolve it is left to another round, with a unit of its own. So a
//! point that only small amounts reach is as accurate as any other.

use std::any::Any;
use std::array::from_fn;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use itertools::Itertools;

use super::shape::{AxisFrame, AxisWeights, ROUNDER, Shape, for_each_point, frame, whole_part};
use crate::actors::device::{Buffer, Queue};
use crate::actors::geometry::{Bounds, Parts};
use crate::actors::grid::{Edge, Field, FieldState, Side};
use crate::actors::kernel::{
    Binary, BufferId, Cell, Float, Kernel, Numbers, Reduction, RowCursor, RowKernel, SealedOperand, Value,
    for_each_index,
};
use crate::actors::particles::handle::Particles;
use crate::base::{Error, Result, Site, ensure, error};

/// The limbs together resolve this many bits below the largest amount.
const RESOLVED_BITS: u32 = 72;
/// A round takes the amounts of which the limbs resolve at least this many bits.
const SIGNIFICANT_BITS: u32 = f64::MANTISSA_DIGITS;
/// A mirror in each of three axes can make a share 8 times the amount, and that must fit the 51 bits of [`ROUNDER`].
const MOST_LIMB_BITS: u32 = 47;
/// On a small periodic grid, all 27 points of a particle can be the same cell.
const HEADROOM_BITS: u32 = 5;

/// A field of floats of either width.
pub(super) trait DepositField<const D: usize> {
    fn state(&self) -> &Rc<FieldState>;

    /// Builds a field of integers with the same points, whose halo is accumulated in the same way.
    fn limb(&self, name: &str) -> Result<Field<i64, D>>;

    fn add<'a>(&'a self, limbs: &'a [Field<i64, D>], scale: Scale, site: Site) -> LocalBoxFuture<'a, Result<()>>;
}

/// One call of `deposit` in a kernel.
pub(super) struct Deposit<const D: usize> {
    pub field: Rc<dyn DepositField<D>>,
    pub shapes: [Shape; D],
    pub places: Buffer<[f64; D]>,
    pub amounts: Buffer<f64>,
    /// The largest magnitude of an amount, on any rank.
    pub largest: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// The value of a 1 in the first limb.
    unit: f64,
    /// How many units of a limb make one of the limb before.
    radix: f64,
    limbs: usize,
    /// The least and the greatest magnitude of the amounts that the round takes.
    taken: [f64; 2],
    /// Whether this is the first round, which checks the places of all particles.
    is_first: bool,
}

impl Scale {
    fn new(largest: f64, terms: u64, is_first: bool) -> Self {
        let bits = (61 - HEADROOM_BITS).saturating_sub(terms.ilog2()).clamp(1, MOST_LIMB_BITS);
        let exponent = (largest.to_bits() >> 52) as i64 - 1022;
        let power_of_two = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << 52);
        let unit = power_of_two((exponent - i64::from(bits)).max(-1022));
        let limbs = RESOLVED_BITS.div_ceil(bits);
        let least = power_of_two((exponent - i64::from(limbs * bits - SIGNIFICANT_BITS)).max(-1023));
        Self { unit, radix: power_of_two(bits.into()), limbs: limbs as usize, taken: [least, largest], is_first }
    }
}

/// The deposits of a kernel into one field, and the scale of their next round.
struct FieldSum<'a, const D: usize> {
    field: &'a dyn DepositField<D>,
    deposits: Vec<&'a Deposit<D>>,
    limbs: Vec<Field<i64, D>>,
    terms: u64,
    scale: Scale,
}

/// All the memory of a field, as an operand of a built-in kernel.
struct WholeField<'a, const D: usize>(&'a Field<i64, D>);

impl<const D: usize> SealedOperand for WholeField<'_, D> {
    type Element = i64;

    #[inline(always)]
    fn buffer(&self) -> BufferId {
        self.0.buffer()
    }

    fn owner(&self) -> Rc<dyn Any> {
        Rc::new(self.0.state.description.usage(Parts::ALL, Parts::ALL))
    }
}

struct Scatter<'a, const D: usize> {
    deposit: &'a Deposit<D>,
    frames: [AxisFrame; D],
    has_mirrors: bool,
    limbs: &'a [Field<i64, D>],
    scale: Scale,
    /// The largest biased exponent of an amount that is left to later rounds, plus 1. It is 0 if none is left.
    left: Reduction<u16>,
}

impl<const D: usize> RowKernel for Scatter<'_, D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        let Scale { unit, taken: [least, greatest], is_first, .. } = self.scale;
        let amount = cursor.load::<f64>(&self.deposit.amounts);
        let size = amount.abs();
        let exponent = (size.reinterpret::<u64>() >> 52_u64).cast::<u16>();
        cursor.reduce(&self.left, Binary::Greatest, (size.gt(0.0) & size.lt(least)).select(exponent + 1_u16, 0_u16));
        let is_taken = size.ge(least) & size.le(greatest);
        let is_visited = is_taken | size.le(if is_first { greatest } else { -1.0 });
        is_visited.select_with(
            #[inline(always)]
            || {
                self.add_shares(cursor, is_taken.select(amount, 0.0) * (1.0 / unit));
                size
            },
            size,
        );
    }
}

impl<const D: usize> Scatter<'_, D> {
    #[inline(always)]
    fn add_shares<C: RowCursor>(&self, cursor: &C, amount: Value<f64, C::Lanes>) {
        let place = cursor.load::<[f64; D]>(&self.deposit.places);
        let mut axes = [AxisWeights::single(); 3];
        for_each_index!(axis in ..D {
            let frame = AxisFrame::from_components(#[inline(always)] |number| self.frames[axis][number].into());
            let weights = AxisWeights::new(frame, place[axis], self.deposit.shapes[axis]);
            axes[3 - D + axis] = if self.has_mirrors { weights.with_images() } else { weights };
        });
        for_each_point(
            &axes,
            #[inline(always)]
            |index, weight| {
                let mut rest = weight * amount;
                for limb in self.limbs {
                    let rounded = rest + ROUNDER;
                    cursor.add_at(&WholeField(limb), index, whole_part(rounded));
                    rest = (rest - (rounded - ROUNDER)) * self.scale.radix;
                }
            },
        );
    }
}

struct AddLimbs<'a, T, const D: usize>(&'a Field<T, D>, &'a [Field<i64, D>], Scale);

impl<T: Float, const D: usize> Kernel<D> for AddLimbs<'_, T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let Self(field, limbs, Scale { unit, radix, .. }) = *self;
        let mut sum = Value::from(0.0);
        for limb in limbs.iter().rev() {
            sum = sum * (1.0 / radix) + c.get(limb, [0; D]).cast::<f64>();
        }
        c.set(field, (c.get(field, [0; D]).cast::<f64>() + sum * unit).cast::<T>());
    }
}

impl<T: Float, const D: usize> DepositField<D> for Field<T, D> {
    fn state(&self) -> &Rc<FieldState> {
        &self.state
    }

    fn limb(&self, name: &str) -> Result<Field<i64, D>> {
        let mut builder = self.grid().field(name).staggered(self.within().map(|within| within == 0.0));
        for (axis, side) in (0..D).flat_map(|axis| [(axis, Side::Low), (axis, Side::High)]) {
            builder = builder.halo_at(axis, side, self.halo()[axis][side as usize]);
            if self.mirrors()[axis][side as usize] {
                builder = builder.edge(axis, side, Edge::Mirror);
            }
        }
        builder.build()
    }

    fn add<'a>(&'a self, limbs: &'a [Field<i64, D>], scale: Scale, site: Site) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move { self.grid().apply(&AddLimbs(self, limbs, scale)).called_at(site).await })
    }
}

/// The error for a particle whose shape reaches points that its rank does not have.
pub(super) fn beyond_halo(kernel: &str, field: &FieldState) -> Error {
    let advice = "call `migrate` first, or give the field a wider halo";
    error!(Invalid, "the kernel `{kernel}` has a particle beyond its rank's cells of {}; {advice}", field.label())
}

impl<const D: usize> Particles<D> {
    /// Returns at least this many limbs for a field. They are kept for as long as the field lives.
    fn limbs_for(&mut self, field: &dyn DepositField<D>, count: usize) -> Result<Vec<Field<i64, D>>> {
        let state = field.state();
        let name =
            |number: usize| format!("limb {number} of the deposits of {} in {:?}", self.shared.label, state.name);
        self.limbs.retain(|(field, _)| field.strong_count() > 0);
        let known = self.limbs.iter().position(|(known, _)| known.as_ptr() == Rc::as_ptr(state));
        let place = known.unwrap_or_else(|| {
            self.limbs.push((Rc::downgrade(state), Vec::new()));
            self.limbs.len() - 1
        });
        let limbs = &mut self.limbs[place].1;
        while limbs.len() < count {
            limbs.push(field.limb(&name(limbs.len()))?);
        }
        Ok(limbs[..count].to_vec())
    }

    /// Adds a kernel's deposits to their fields, or fails and changes none. There are this many `particles` on all
    /// ranks.
    pub(super) async fn add_deposits(
        &mut self,
        (kernel, site): (&str, Site),
        all: &[Deposit<D>],
        particles: u64,
    ) -> Result<()> {
        let id_of = |deposit: &Deposit<D>| deposit.field.state().description.store.id;
        let mut sums = Vec::new();
        for first in all.iter().unique_by(|&deposit| id_of(deposit)) {
            let deposits = Vec::from_iter(all.iter().filter(|deposit| id_of(deposit) == id_of(first)));
            let field = &*first.field;
            let label = field.state().label();
            let is_finite = deposits.iter().all(|deposit| deposit.largest < f64::INFINITY);
            ensure!(is_finite, Invalid, "the kernel `{kernel}` deposits an amount that is not finite in {label}");
            let largest = deposits.iter().fold(0.0, |largest, deposit| deposit.largest.max(largest));
            let terms = particles.saturating_mul(deposits.len() as u64);
            let scale = Scale::new(largest, terms, true);
            sums.push(FieldSum { field, deposits, limbs: self.limbs_for(field, scale.limbs)?, terms, scale });
        }
        let bounds = self.domain.space.borrow().bounds;
        while !sums.is_empty() {
            let scattered = async {
                let mut left = Vec::new();
                for sum in &sums {
                    left.push(scatter(sum, &bounds).await?.ok_or_else(|| beyond_halo(kernel, sum.field.state()))?);
                }
                Ok(left)
            };
            let own = scattered.await;
            let merge = |own: Vec<f64>, other: Vec<f64>| own.into_iter().zip(other).map(|(a, b)| a.max(b)).collect();
            let left = self.world().reserve_call(format!("deposits with `{kernel}`"), site).merge(own, merge).await?;
            for (FieldSum { field, limbs, terms, scale, .. }, largest) in sums.iter_mut().zip(left) {
                limbs[1..].iter().fold(limbs[0].accumulate(), |all, limb| all.and(limb)).await?;
                field.add(limbs, *scale, site).await?;
                *scale = Scale::new(largest, *terms, false);
            }
            sums.retain(|sum| sum.scale.taken[1] > 0.0);
        }
        Ok(())
    }
}

/// Sets the limbs to the sums of this rank's shares in a round. Returns a bound on the amounts that are left, or `None`
/// if the rank lacks a point.
async fn scatter<const D: usize>(sum: &FieldSum<'_, D>, bounds: &Bounds<D>) -> Result<Option<f64>> {
    let FieldSum { ref deposits, ref limbs, scale, .. } = *sum;
    let device = &limbs[0].state.grid.local_device;
    let fields = || limbs.iter().map(|limb| &limb.state.description);
    let operation = device.acquire(fields().map(|field| field.usage(Parts::ALL, Parts::ALL)).collect(), None).await?;
    for store in fields().map(|field| &field.store) {
        operation.in_pieces(Queue::Compute, 0..store.bytes, |encoder, piece| encoder.clear(store.id, piece)).await?;
    }
    drop(operation);
    let frames = from_fn(|axis| frame(&limbs[0], bounds, axis));
    let has_mirrors = limbs[0].mirrors() != [[false; 2]; D];
    let mut left = 0;
    for deposit in deposits {
        let kernel = Scatter { deposit, frames, has_mirrors, limbs, scale, left: Reduction::new() };
        if !device.run_rows(&kernel, 0..deposit.amounts.len()).await? {
            return Ok(None);
        }
        left = kernel.left.get().max(left);
    }
    Ok(Some(f64::from_bits((u64::from(left) << 52).saturating_sub(1))))
}
