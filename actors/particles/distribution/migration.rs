//! Migration of particles to their owners.
//!
//! A kernel marks the rows that may leave, and only their positions come to the host, which finds their owners.

use std::any::Any;
use std::panic::Location;
use std::rc::Rc;

use itertools::Itertools;

use super::send_columns::{describe, send_columns};
use crate::actors::device::{Buffer, RowDirection, Rows, Slots, View};
use crate::actors::geometry::{Bounds, bounds_of, union_of};
use crate::actors::particles::columns::{Column, ColumnOf, ErasedColumn};
use crate::actors::particles::handle::{Domain, Particles, alive};
use crate::actors::particles::passes::{MarkStrays, Outside};
use crate::actors::particles::set::{Migration, ParticleSet};
use crate::actors::particles::shipping::RowTransfer;
use crate::actors::particles::space::AxisKind;
use crate::base::{ErrorKind, Result, Site};
use crate::rank::World;
use crate::remote::Bulk;

/// The particles that have crossed a wall on this rank, and are no longer in their set.
#[derive(derive_more::Debug)]
#[debug("{} departed particles", self.len())]
pub struct Departed<const D: usize> {
    ids: Column<u64>,
    positions: Column<[f64; D]>,
    values: DepartedValues,
}

/// Each column, with a `Vec` of the departed particles' values.
type DepartedValues = Vec<(Rc<dyn ErasedColumn>, Box<dyn Any>)>;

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
        async move {
            let followed = self.shared.cancel_guard.clone().over(|| self.domain.follow(self.world(), site)).await;
            self.shared.guarded(async |set| set.move_all(site, followed, Outside::WrapsOrDeparts).await).await
        }
    }
}

/// Returns on every rank the union of all ranks' bounds, or the first error of any rank.
pub(super) async fn merge_bounds<const D: usize>(
    world: &World,
    (action, site): (String, Site),
    own: Result<Bounds<D>>,
) -> Result<Bounds<D>> {
    let join = |one: Bulk<Bounds<D>>, other: Bulk<_>| vec![union_of(one[0], other[0])].into();
    Ok(world.reserve_call(action, site).merge(own.map(|own| Bulk::from(vec![own])), join).await?[0])
}

impl<const D: usize> Domain<D> {
    /// Fits the bounds of open axes to the particles of all sets.
    pub async fn follow(&self, world: &World, site: Site) -> Result<()> {
        if !self.space.borrow().ends.contains(&AxisKind::Open) {
            return Ok(());
        }
        let sets = alive(&self.sets);
        let own = async {
            let mut bounds = bounds_of(&[]);
            for set in &sets {
                bounds = union_of(bounds, set.read()?.own_bounds(site).await?);
            }
            Ok(bounds)
        };
        let action = format!("moves the bounds of {}", sets.iter().map(|set| &set.label).join(" and "));
        let all = merge_bounds(world, (action, site), own.await).await?;
        self.space.borrow_mut().follow(all);
        Ok(())
    }
}

/// The rows that a kernel has marked, with their positions.
pub(super) struct Strays<const D: usize> {
    /// All rows, with the marked ones last.
    order: Buffer<u32>,
    rows: View<u32, 1>,
    pub positions: View<[f64; D], 1>,
}

/// The rows that leave a rank.
struct Leaving {
    /// All rows, with those that stay first.
    order: Buffer<u32>,
    staying: usize,
    /// The rows that have crossed a wall.
    departing: Vec<u32>,
}

impl<const D: usize> ParticleSet<D> {
    /// Finds the rows that may not belong to this rank, if there are any. Fails if a position is not finite.
    pub(super) async fn find_strays(&mut self, site: Site, outside: Outside) -> Result<Option<Strays<D>>> {
        let positions = self.positions.erased().on_device(site)?;
        let keys = self.table.keys()?;
        let kernel = MarkStrays::new(positions.typed(), keys, &self.space.borrow(), self.world().rank(), outside);
        self.table.device()?.run_rows(&kernel, 0..self.table.owned).await?;
        if kernel.marked.get() == 0 {
            return Ok(None);
        }
        let (order, rows) = self.table.partition(kernel.marked.get() as usize).await?;
        self.moves.strays.refill(rows.iter().copied());
        let taken = self.table.workspace.buffer::<[f64; D]>("positions of strays", rows.len())?;
        positions.buffer.move_rows(
            &self.moves.strays,
            &taken.raw,
            Slots::packed(size_of::<[f64; D]>()),
            RowDirection::Pack,
        );
        let taken = View::<[f64; D], 1>::new(taken.host_cells(false, None).await?);
        drop(positions);
        if !taken.as_row().as_flattened().iter().all(|x| x.is_finite()) {
            self.check_finite()?;
        }
        Ok(Some(Strays { order, rows, positions: taken }))
    }

    /// Plans which rows go to which rank. Returns `None` if all stay.
    async fn choose(&mut self, site: Site, outside: Outside) -> Result<Option<Leaving>> {
        self.table.resize(self.table.owned, self.table.owned)?;
        self.moves.from.refill([]);
        let Some(Strays { order, rows, positions }) = self.find_strays(site, outside).await? else { return Ok(None) };
        let space = self.space.borrow();
        let rank = self.world().rank();
        let Migration { leaving, from, .. } = &mut self.moves;
        leaving.clear();
        let mut departing = Vec::new();
        for (&row, &(mut position)) in rows.iter().zip(positions.as_row()) {
            match (space.wrap(&mut position) || outside == Outside::WrapsOrStays).then(|| space.owner(position)) {
                Some(owner) if owner == rank => {}
                Some(owner) => leaving.push((owner, row)),
                None => departing.push(row),
            }
        }
        let staying = self.table.owned - leaving.len() - departing.len();
        // The kernel also marks the few particles in a cell of the curve that has a cut, although they may stay.
        if leaving.len() + departing.len() < rows.len() {
            let mut gone = leaving.iter().map(|&(_, row)| row).merge(departing.iter().copied()).peekable();
            order.write(0, Vec::from_iter((0..self.table.owned as u32).filter(|row| gone.next_if_eq(row).is_none())));
        }
        leaving.sort_unstable();
        from.refill(leaving.iter().copied());
        Ok(Some(Leaving { order, staying, departing }))
    }

    /// Moves the particles to their owners. Senders drop their rows last, so an earlier failure loses no particle.
    pub async fn move_all(&mut self, site: Site, checked: Result<()>, outside: Outside) -> Result<Departed<D>> {
        let action = format!("migrates {} with the columns {}", self.label(), describe(&self.table.columns));
        let reserved = self.world().reserve_call(action.clone(), site);
        let leaving = async { checked.map(|()| Box::pin(self.choose(site, outside)))?.await }.await;
        let counts = leaving.as_ref().map(|_| self.moves.from.peers.iter().copied()).map_err(Clone::clone);
        self.moves.to.receive(reserved.exchange(counts).await?, self.table.owned);
        let values = Box::pin(self.transfer_rows(&action, site, leaving?)).await.or_else(|error| {
            // All ranks learn of an encoding error. After any other failure they would continue without this rank, so
            // the job has to end.
            if error.kind() != ErrorKind::Encoding {
                self.world().rank_state().handle.fail(error.clone());
            }
            self.table.resize(self.table.owned, self.table.owned).and(Err(error))
        })?;
        Ok(Departed { ids: self.ids.clone(), positions: self.positions.clone(), values })
    }

    /// Returns the values of the particles that have departed.
    async fn transfer_rows(&mut self, action: &str, site: Site, leaving: Option<Leaving>) -> Result<DepartedValues> {
        let Migration { from, to, .. } = &self.moves;
        let table = &mut self.table;
        let arrived = table.owned..to.rows.end();
        table.resize(table.owned, arrived.end)?;
        send_columns(&mut self.row_exchange, RowTransfer { action, site, from, to }, &table.columns, None).await?;
        let Some(Leaving { order, staying, departing }) = leaving else {
            table.check_free()?;
            return table.truncate(arrived.end).map(|()| Vec::new());
        };
        let gone = Rows::listing(departing);
        let mut values = Vec::new();
        for column in table.columns.iter().filter(|_| gone.len() > 0) {
            column.check_free()?;
            values.push((column.clone(), column.take(&gone).await?));
        }
        table.permute(site, &order, staying, arrived).await.map(|()| values)
    }
}
