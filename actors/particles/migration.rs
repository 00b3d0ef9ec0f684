//! Migration of particles to their owners, and load balancing, which chooses the owners by weight.

use std::any::Any;
use std::panic::Location;
use std::rc::Rc;

use super::columns::{Column, ColumnOf, ErasedColumn};
use super::send_columns::{describe, send_columns};
use super::set::{Migration, Particles};
use super::shipping::RowTransfer;
use super::space::{AxisKind, Split};
use crate::actors::device::Rows;
use crate::actors::geometry::{Bounds, Curve, CurveKey, CutSearch, END, bounds_of, union_of};
use crate::base::{ErrorKind, Result, Site, ensure};
use crate::remote::Bulk;

/// The particles that have crossed a wall on this rank, and are no longer in their set.
#[derive(derive_more::Debug)]
#[debug("{} departed particles", self.len())]
pub struct Departed<const D: usize> {
    ids: Column<u64>,
    positions: Column<[f64; D]>,
    /// Each column, with a `Vec` of the departed particles' values.
    values: Vec<(Rc<dyn ErasedColumn>, Box<dyn Any>)>,
}

impl<const D: usize> Departed<D> {
    /// The number of departed particles.
    pub fn len(&self) -> usize {
        self.ids().len()
    }

    /// Whether no particle has departed.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The ids of the departed particles.
    pub fn ids(&self) -> &[u64] {
        self.values(&self.ids)
    }

    /// The last positions of the departed particles, which are outside the box.
    pub fn positions(&self) -> &[[f64; D]] {
        self.values(&self.positions)
    }

    /// The departed particles' values in a column. The slice is empty for a column that their set did not have.
    pub fn values<T: 'static>(&self, column: &impl ColumnOf<T>) -> &[T] {
        let found = self.values.iter().find(|(own, _)| Rc::ptr_eq(own, &column.stored()));
        found.and_then(|(_, values)| values.downcast_ref::<Vec<T>>()).map_or(&[], Vec::as_slice)
    }
}

impl<const D: usize> Particles<D> {
    /// Wraps positions into the box, and moves each particle to its owner with all its columns, however far that is.
    /// The particles that stay keep their order, and the arrivals follow them.
    ///
    /// The result holds the particles that are beyond a wall. A position that is not finite is an error on all ranks,
    /// which names the particle; every particle is then still on its old rank.
    #[track_caller]
    pub fn migrate(&mut self) -> impl Future<Output = Result<Departed<D>>> {
        let site = Location::caller();
        self.guarded(async move |set| {
            let checked = set.follow(site).await;
            set.move_all(site, checked).await
        })
    }

    /// Decomposes the domain along a Hilbert curve from now on, with an even share of the weight for each rank, and
    /// migrates.
    ///
    /// `weight` is called for each row. Particles on a grid keep the grid's decomposition, so for them this is an
    /// error.
    #[track_caller]
    pub fn balance(&mut self, weight: impl FnMut(usize) -> f64) -> impl Future<Output = Result<Departed<D>>> {
        let site = Location::caller();
        self.guarded(async move |set| {
            let checked = set.follow(site).await;
            set.cut_curve(site, checked, weight).await?;
            set.move_all(site, Ok(())).await
        })
    }

    /// Checks the positions, and fits the bounds of open axes to them. An error may occur on this rank alone.
    async fn follow(&mut self, site: Site) -> Result<()> {
        let checked = self.table.check_free().and_then(|()| self.check_finite());
        if !self.space.ends.contains(&AxisKind::Open) {
            return checked;
        }
        let own = checked.and_then(|()| Ok(Bulk::from(vec![bounds_of(&self.positions.owned()?)])));
        let join = |one: Bulk<Bounds<D>>, other: Bulk<_>| vec![union_of(one[0], other[0])].into();
        let all = self.world().reserve_call(format!("moves the bounds of {}", self.label()), site).merge(own, join);
        all.await.map(|all| self.space.follow(all[0]))
    }

    async fn cut_curve(&mut self, site: Site, checked: Result<()>, weight: impl FnMut(usize) -> f64) -> Result<()> {
        let world = self.world();
        let label = self.label();
        let add = |one: Vec<[f64; 2]>, other: Vec<[f64; 2]>| {
            one.iter().zip(other).map(|(one, other)| [one[0] + other[0], one[1] + other[1]]).collect()
        };
        let sum = |own| world.reserve_call(format!("balances {label}"), site).merge(own, add);
        let mut curve = Curve { frame: self.space.bounds, starts: Vec::new() };
        let keys = checked.and_then(|()| self.weigh(&curve, weight));
        let before = |keys: &[(CurveKey, f64)], key: CurveKey| {
            let count = keys.partition_point(|&(own, _)| own < key);
            [count.checked_sub(1).map_or(0.0, |last| keys[last].1), count as f64]
        };
        let total = sum(keys.as_ref().map(|keys| vec![before(keys, END)]).map_err(Clone::clone)).await?[0];
        ensure!(total[0].is_finite(), Invalid, "{label}: the sum of the weights overflows");
        let keys = keys?;
        let mut search = CutSearch::new(total, world.size());
        while let probes @ [_, ..] = &search.probes()[..] {
            search.narrow(&sum(Ok(probes.iter().map(|&key| before(&keys, key)).collect())).await?);
        }
        curve.starts = search.starts();
        self.space.split = Split::Curve(curve);
        Ok(())
    }

    /// Returns the sorted curve keys of the particles inside the box, each with the inclusive prefix sum of weights.
    fn weigh(&self, curve: &Curve<D>, weight: impl FnMut(usize) -> f64) -> Result<Vec<(CurveKey, f64)>> {
        let label = self.label();
        ensure!(!self.is_on_grid, Invalid, "{label} are split as their grid is, and cannot be balanced");
        let weights = Vec::from_iter((0..self.len()).map(weight));
        let mut keys = Vec::new();
        for ((&(mut position), id), weight) in self.positions.owned()?.iter().zip(&*self.ids.owned()?).zip(weights) {
            let is_weight = (0.0..f64::INFINITY).contains(&weight);
            ensure!(is_weight, Invalid, "{label}: the particle with id {id} has a weight of {weight:?}");
            keys.extend(self.space.wrap(&mut position).then(|| (curve.key(position), weight)));
        }
        keys.sort_unstable_by_key(|&(key, _)| key);
        (1..keys.len()).for_each(|place| keys[place].1 += keys[place - 1].1);
        Ok(keys)
    }

    fn choose(&mut self) -> Result<impl Iterator<Item = (usize, usize)>> {
        self.table.resize(self.len(), self.len())?;
        let Migration { leaving, staying, departing, from, .. } = &mut self.moves;
        let rank = self.row_exchange.world.rank();
        leaving.clear();
        staying.clear();
        departing.clear();
        for (position, row) in self.positions.write()?.iter_mut().zip(0..) {
            self.row_exchange.world.poll_at(row as usize);
            match self.space.wrap(position).then(|| self.space.owner(*position)) {
                Some(owner) if owner == rank => staying.push(row),
                Some(owner) => leaving.push((owner, row)),
                None => departing.push(row),
            }
        }
        leaving.sort_unstable();
        from.refill(leaving.iter().copied());
        Ok(from.peers.iter().copied())
    }

    /// Moves the particles to their owners. Senders drop their rows last, so an earlier failure loses no particle.
    async fn move_all(&mut self, site: Site, checked: Result<()>) -> Result<Departed<D>> {
        let action = format!("migrates {} with the columns {}", self.label(), describe(&self.table.columns));
        let reserved = self.world().reserve_call(action.clone(), site);
        let counts = reserved.exchange(checked.and_then(|()| self.choose())).await?;

        let Migration { leaving, staying, departing, from, to } = &mut self.moves;
        let table = &mut self.table;
        to.receive(counts, table.owned);
        let transfer = RowTransfer { action: &action, site, from, to };
        let sent = match table.resize(table.owned, to.rows.end()) {
            Ok(()) => send_columns(&mut self.row_exchange, transfer, &table.columns).await,
            failed => failed,
        };
        if let Err(error) = sent {
            // All ranks learn of an encoding error. After any other failure they would continue without this rank, so
            // the job has to end.
            if error.kind() != ErrorKind::Encoding {
                self.row_exchange.world.rank_state().handle.fail(error.clone());
            }
            return table.resize(table.owned, table.owned).and(Err(error));
        }

        let gone = Rows::listing(departing.iter().copied());
        let mut values = Vec::new();
        let taken = table.columns.iter().filter(|_| gone.len() > 0).map(|column| (column.clone(), column.take(&gone)));
        let taken = Vec::from_iter(taken);
        if table.all > table.owned || leaving.len() + departing.len() > 0 {
            table.order.refill(staying.iter().copied().chain(table.owned as u32..table.all as u32));
            table.rearrange();
        }
        for (column, taken) in taken {
            values.push((column, taken.await?));
        }
        Ok(Departed { ids: self.ids.clone(), positions: self.positions.clone(), values })
    }
}
