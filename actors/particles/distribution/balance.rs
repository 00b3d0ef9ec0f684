//! Load balancing, which chooses the owners of particles by their weights.

use std::array::from_fn;
use std::panic::Location;
use std::rc::Rc;

use super::migration::Departed;
use crate::actors::geometry::{Curve, CurveKey, Histogram, Prefix};
use crate::actors::grid::Grid;
use crate::actors::particles::handle::{Particles, alive};
use crate::actors::particles::passes::Outside;
use crate::actors::particles::space::{Blocks, Split};
use crate::base::{Result, Site, ensure, error};
use crate::rank::World;
use crate::remote::Combine;

impl<const D: usize> Particles<D> {
    /// Decomposes the domain along a Hilbert curve from now on, with an even share of the weight for each rank, and
    /// migrates.
    ///
    /// `weight` is called for each row. The sets that are [split like](Self::split_like) this one migrate too, and each
    /// of their particles weighs 1. Particles on a grid need [`Self::balance_grid`].
    #[track_caller]
    pub fn balance(&mut self, weight: impl FnMut(usize) -> f64) -> impl Future<Output = Result<Departed<D>>> {
        let site = Location::caller();
        self.shared.cancel_guard.clone().over(async move || {
            let label = self.label();
            let is_on_grid = self.domain.space.borrow().is_on_grid;
            ensure!(
                !is_on_grid,
                Invalid,
                "{label} are split as their grid is, and cannot be balanced; call `balance_grid`"
            );
            let followed = self.domain.follow(self.world(), site).await;
            let mut curve = Curve { frame: self.domain.space.borrow().bounds, starts: Vec::new() };
            let mut keys = Vec::new();
            let weighed = followed.and_then(|()| self.weigh(weight, |at, weight| keys.push((curve.key(at), weight))));
            curve.starts =
                find_cuts(self.world(), (&format!("balances {label}"), site), weighed.map(|()| keys)).await?;
            self.domain.space.borrow_mut().split = Split::Curve(curve);
            self.migrate_all(site).await
        })
    }

    /// Moves the cuts of the particles' grid, so that along each axis all layers of blocks have about the same weight,
    /// and migrates. Returns the grid with the new cuts, and the particles that have crossed a wall.
    ///
    /// The new grid has the same name. Build the fields on it, and [copy](crate::Field::copy_from) the old ones to
    /// them. The weights are as for [`Self::balance`].
    #[track_caller]
    pub fn balance_grid(
        &mut self,
        weight: impl FnMut(usize) -> f64,
    ) -> impl Future<Output = Result<(Grid<D>, Departed<D>)>> {
        let site = Location::caller();
        self.shared.cancel_guard.clone().over(async move || {
            let label = self.label();
            let old = self.domain.grid.borrow().clone();
            let old = old.ok_or_else(|| error!(Invalid, "{label} are not on a grid; call `balance`"))?;
            let size = old.size();
            let bounds = self.domain.space.borrow().bounds;
            let mut layers = Vec::from(size.map(|cells| vec![0.0; cells]));
            let weighed = self.weigh(weight, |position, weight| {
                for (axis, [low, high]) in bounds.into_iter().enumerate() {
                    let cell = ((position[axis] - low) / (high - low) * size[axis] as f64) as usize;
                    layers[axis][cell.min(size[axis] - 1)] += weight;
                }
            });
            let add = |mut sums: Vec<Vec<f64>>, others: Vec<Vec<f64>>| {
                sums.iter_mut().flatten().zip(others.iter().flatten()).for_each(|(sum, other)| *sum += other);
                sums
            };
            let call = self.world().reserve_call(format!("balances the grid of {label}"), site);
            let layers = call.merge(weighed.map(|()| layers), add).await?;
            ensure!(layers[0].iter().sum::<f64>().is_finite(), Invalid, "{label}: the sum of the weights overflows");
            let cuts = old.cuts();
            self.domain.grids.update(|count| count + 1);
            let cuts = from_fn(|axis| even_cuts(&layers[axis], cuts[axis].clone()));
            let grid = old.with_cuts(cuts, format_args!("balance {} of {label}", self.domain.grids.get()))?;
            self.domain.space.borrow_mut().split = Split::Blocks(Blocks::of_cells(size, grid.cuts()));
            self.domain.grid.replace(Some(grid.clone()));
            Ok((grid, self.migrate_all(site).await?))
        })
    }

    /// Calls `each` with the wrapped position and the weight of every particle in the box, in all sets of the domain.
    fn weigh(&self, weight: impl FnMut(usize) -> f64, mut each: impl FnMut([f64; D], f64)) -> Result<()> {
        let weights = Vec::from_iter((0..self.len()).map(weight));
        let space = self.domain.space.borrow();
        for shared in alive(&self.domain.sets) {
            let set = shared.read()?;
            shared.cancel_guard.check().and_then(|()| set.table.check_free()).and_then(|()| set.check_finite())?;
            for (row, &(mut position)) in set.positions.owned()?.iter().enumerate() {
                let weight = if Rc::ptr_eq(&shared, &self.shared) { weights[row] } else { 1.0 };
                if !(0.0..f64::INFINITY).contains(&weight) {
                    let id = set.ids.owned()?[row];
                    return Err(error!(
                        Invalid,
                        "{}: the particle with id {id} has a weight of {weight:?}",
                        set.label()
                    ));
                }
                if space.wrap(&mut position) {
                    each(position, weight);
                }
            }
        }
        Ok(())
    }

    /// Migrates all sets of the domain. Only this one gives up its particles beyond a wall, since only it can return
    /// them.
    async fn migrate_all(&self, site: Site) -> Result<Departed<D>> {
        for other in alive(&self.domain.sets).iter().filter(|set| !Rc::ptr_eq(set, &self.shared)) {
            other.guarded(async |set| set.move_all(site, Ok(()), Outside::WrapsOrStays).await).await?;
        }
        self.shared.guarded(async |set| set.move_all(site, Ok(()), Outside::WrapsOrDeparts).await).await
    }
}

/// Moves the cuts of one axis to the faces that divide its weights most evenly. Each part keeps a cell, if there are
/// enough. With no weight at all the cuts stay.
fn even_cuts(weights: &[f64], mut cuts: Vec<usize>) -> Vec<usize> {
    let total: f64 = weights.iter().sum();
    let parts = cuts.len() + 1;
    let mut cell = 0;
    let mut before = 0.0;
    let mut previous = 0;
    for (number, cut) in (1..).zip(&mut cuts).filter(|_| total > 0.0) {
        while cell < weights.len() && before + weights[cell] / 2.0 < total * (number as f64 / parts as f64) {
            before += weights[cell];
            cell += 1;
        }
        *cut = cell.max(previous + 1).min(weights.len().saturating_sub(parts - number)).max(previous);
        previous = *cut;
    }
    cuts
}

/// Returns the first key of each rank but rank 0, such that all ranks get an even share of the weight. If all weights
/// are zero, they get an even share of the keys.
///
/// The messages of a round go only between the ranks that have keys under a [`Prefix`] and its home.
pub(in crate::actors::particles) async fn find_cuts(
    world: &World,
    (action, site): (&str, Site),
    keys: Result<Vec<(CurveKey, f64)>>,
) -> Result<Vec<CurveKey>> {
    let call = || world.reserve_call(action.into(), site);
    let keys = keys.map(|mut keys| {
        keys.sort_unstable_by_key(|&(key, _)| key);
        keys
    });
    let root = Prefix::root(world.size());
    let own = keys.as_ref().map(|keys| root.histogram(keys)).map_err(Clone::clone);
    let mut all = call().merge(own, Histogram::merge).await?;
    let mut keys = keys?;
    ensure!(all.weight().is_finite(), Invalid, "the sum of the weights overflows, when a rank {action}");
    if all.weight() == 0.0 {
        keys.iter_mut().for_each(|(_, weight)| *weight = 1.0);
        all = call().merge(Ok(root.histogram(&keys)), Histogram::merge).await?;
    }
    let share = all.weight() / world.size() as f64;
    let mut found = Vec::new();
    let mut open = root.refine(&all, share, &mut found);
    let own = root.histogram(&keys);
    open.retain(|prefix| own.has(prefix));
    found.retain(|_| world.rank() == 0);
    while call().merge(Ok(!open.is_empty()), |one, other| one | other).await? {
        let counted = open.into_iter().map(|prefix| (prefix.home(), (prefix.histogram(&keys), prefix)));
        let counted = call().exchange(Ok(counted)).await?;
        let all = counted.iter().fold(Histogram::default(), |all, (_, (own, _))| all.merge(own.clone()));
        let children = counted.first().map_or(Vec::new(), |(_, (_, prefix))| prefix.refine(&all, share, &mut found));
        let answers = counted.iter().flat_map(|(rank, (own, _))| {
            children.iter().filter(|child| own.has(child)).map(|child| (*rank, child.clone()))
        });
        open = call().exchange(Ok(answers)).await?.into_iter().map(|(_, prefix)| prefix).collect();
    }
    let mut starts = vec![CurveKey::default(); world.size() - 1];
    call().merge(Ok(found), Vec::combine).await?.into_iter().for_each(|(cut, key)| starts[cut - 1] = key);
    Ok(starts)
}
