//! The state of a set of particles, and the operations on it that need no communication.

use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::columns::{AnyColumn, Column, ColumnInfo, DeviceColumn, ErasedColumn, RowOrder, SealedColumn};
use super::neighbours::Bins;
use super::shipping::{RowExchange, RowsByRank};
use super::space::{AxisKind, Space, Zone};
use crate::actors::device::{Device, MOST_ROWS};
use crate::actors::geometry::Bounds;
use crate::actors::kernel::Element;
use crate::base::{Result, ensure, error};
use crate::rank::World;

/// The ids that [`Particles::push`] assigns start here.
const FIRST_ASSIGNED_ID: u64 = 1 << 62;

/// Particles in a box with 1 to 3 axes. Each rank holds those in its own part of the box.
///
/// A particle is a *row*: a position, an id, and a value in each [`Column`]. Rows change with [`push`](Self::push),
/// [`retain`](Self::retain), [`sort_by_cell`](Self::sort_by_cell) and [`migrate`](Self::migrate), which also drop the
/// [ghosts](Self::build_ghosts). The methods that return futures are collectives: every rank calls them.
///
/// ```
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let mut dust = Particles::builder("dust", [0.0..10.0, 0.0..1.0]).periodic([true, false]).build(&world)?;
///     let velocity = dust.column::<[f64; 2]>("velocity")?;
///     for upwards in [0.0, 2.0] {
///         let row = dust.push([5.0, 0.5])?;
///         velocity.write()?[row] = [7.0, upwards];
///     }
///     for (x, v) in dust.positions().write()?.iter_mut().zip(&*velocity.owned()?) {
///         *x = [x[0] + v[0], x[1] + v[1]];
///     }
///     let departed = dust.migrate().await?;
///     assert_eq!(departed.positions(), [[2.0, 2.5]]); // through the wall
///     assert!(dust.positions().owned()?.iter().all(|&x| x == [2.0, 0.5]));
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("{}, of which this rank has {}", self.label(), self.len())]
pub struct Particles<const D: usize> {
    name: String,
    pub(super) row_exchange: RowExchange,
    pub(super) space: Space<D>,
    pub(super) is_on_grid: bool,
    pub(super) table: ColumnTable,
    pub(super) positions: Column<[f64; D]>,
    pub(super) ids: Column<u64>,
    next_id: u64,
    pub(super) ghosts: Ghosts<D>,
    pub(super) moves: Migration,
    /// The memory of `sort_by_cell`, which is kept for the next call.
    bins: Bins,
}

/// The plan of a migration, whose memory is kept for the next.
#[derive(Default)]
pub(super) struct Migration {
    /// The rows that move to another rank, as pairs of that rank and the row.
    pub leaving: Vec<(usize, u32)>,
    pub staying: Vec<u32>,
    /// The rows that have crossed a wall.
    pub departing: Vec<u32>,
    pub from: RowsByRank,
    pub to: RowsByRank,
}

/// Consecutive ghosts that have come from one rank, with one periodic shift.
pub(super) struct GhostRun<const D: usize> {
    pub rows: Range<usize>,
    pub shift: [f64; D],
    /// A pair of a particle and a ghost appears twice: on two ranks, or twice on one. The ghost is ahead in exactly one
    /// of the two, and only that one counts the pair.
    pub is_ahead: bool,
}

#[derive(Default)]
pub(super) struct Ghosts<const D: usize> {
    /// The version of the column table that the ghosts were built for.
    pub version: u64,
    pub cutoff: f64,
    /// This rank has every particle within the cutoff of these bounds. A bound is infinite where no particle lies
    /// beyond the cutoff.
    pub region: Option<Bounds<D>>,
    /// If set, the particles may have moved since the ghosts were chosen.
    pub is_refreshed: bool,
    pub runs: Vec<GhostRun<D>>,
    pub zones: Vec<Zone<D>>,
    pub chosen: Vec<(usize, u32)>,
    pub from: RowsByRank,
    pub to: RowsByRank,
}

/// All columns of a set. They have the same rows: first the owned ones, and then the ghosts.
#[derive(Default)]
pub(super) struct ColumnTable {
    /// The columns, sorted by name.
    pub columns: Vec<Rc<dyn ErasedColumn>>,
    pub owned: usize,
    pub all: usize,
    /// Identifies the current rows. The version changes whenever they do, and no two tables ever share one.
    pub version: u64,
    pub order: RowOrder,
}

impl ColumnTable {
    pub fn check_free(&self) -> Result<()> {
        self.columns.iter().try_for_each(|column| column.check_free())
    }

    fn changed(&mut self, owned: usize, all: usize) {
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        if self.version.is_multiple_of(1 << 32) {
            self.version = VERSIONS.fetch_add(1, Ordering::Relaxed) << 32;
        }
        self.owned = owned;
        self.all = all;
        self.version += 1;
    }

    /// Drops the ghosts, and adds blank rows.
    pub fn resize(&mut self, owned: usize, all: usize) -> Result<()> {
        self.check_free()?;
        ensure!(all <= MOST_ROWS, Limit, "a rank would have {all} particles and ghosts, and the most is {MOST_ROWS}");
        let resize = |owned, all| self.columns.iter().try_for_each(|column| column.resize(self.owned, owned, all));
        if let Err(error) = resize(owned, all) {
            resize(self.owned, self.owned)?;
            self.changed(self.owned, self.owned);
            return Err(error);
        }
        self.changed(owned, all);
        Ok(())
    }

    /// Keeps only the rows of `order`. No view of a column may be alive.
    pub fn rearrange(&mut self) {
        self.columns.iter().for_each(|column| column.rearrange(&self.order));
        self.changed(self.order.len(), self.order.len());
    }
}

impl<const D: usize> Particles<D> {
    pub(super) fn new(name: String, row_exchange: RowExchange, space: Space<D>, is_on_grid: bool) -> Self {
        let positions = Column::plain(&row_exchange.label, "position", false);
        let ids = Column::plain(&row_exchange.label, "id", true);
        let mut table = ColumnTable { columns: vec![ids.stored(), positions.stored()], ..ColumnTable::default() };
        table.changed(0, 0);
        let next_id = FIRST_ASSIGNED_ID + row_exchange.world.rank() as u64;
        let ghosts = Ghosts::default();
        let moves = Migration::default();
        let bins = Bins::default();
        Self { name, row_exchange, space, is_on_grid, table, positions, ids, next_id, ghosts, moves, bins }
    }

    pub(crate) fn world(&self) -> &World {
        &self.row_exchange.world
    }

    /// The set as errors name it: `particles "atoms"`.
    pub(super) fn label(&self) -> &str {
        &self.row_exchange.label
    }

    /// Adds a column of plain data, which is sent without encoding: numbers, arrays, or structs of your own. Every rank
    /// must add the same columns.
    pub fn column<T: Element>(&mut self, name: &str) -> Result<Column<T>> {
        self.add(Column::plain(self.label(), name, false))
    }

    /// Adds a column of any type that serde can encode. Every rank must add the same columns.
    pub fn serde_column<T: Serialize + DeserializeOwned + Default + 'static>(
        &mut self,
        name: &str,
    ) -> Result<Column<T>> {
        self.add(Column::encoded(self.label(), name))
    }

    /// Adds a column of plain data that lives on this rank's device. Every rank must add the same columns.
    pub fn device_column<T: Element>(&mut self, name: &str) -> Result<DeviceColumn<T>> {
        self.add(DeviceColumn::new(&Device::local(self.world()), self.label(), name))
    }

    fn add<C: AnyColumn>(&mut self, column: C) -> Result<C> {
        let has_ghosts = self.check_ghosts().is_ok();
        let stored = column.stored();
        let ColumnInfo { name, label, .. } = stored.about();
        let Err(place) = self.table.columns.binary_search_by_key(&name, |known| &known.about().name) else {
            return Err(error!(Invalid, "{label} exists already; clone its handle, or choose another name"));
        };
        stored.resize(0, self.table.owned, self.table.all)?;
        stored.set_has_ghosts(!has_ghosts);
        self.table.columns.insert(place, stored);
        Ok(column)
    }

    pub(super) fn check_own(&self, column: &(impl AnyColumn + ?Sized)) -> Result<Rc<dyn ErasedColumn>> {
        let stored = column.stored();
        let is_own = self.table.columns.iter().any(|own| Rc::ptr_eq(own, &stored));
        ensure!(is_own, Invalid, "{} is not one of these {}", stored.about().label, self.label());
        Ok(stored)
    }

    /// The column `position`. Move particles by writing to it, and then [`migrate`](Self::migrate).
    pub fn positions(&self) -> &Column<[f64; D]> {
        &self.positions
    }

    /// The column `id`, which cannot be written. A particle keeps its id wherever it goes.
    pub fn ids(&self) -> &Column<u64> {
        &self.ids
    }

    /// How many particles this rank owns.
    pub fn len(&self) -> usize {
        self.table.owned
    }

    /// Whether this rank owns no particles.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bounds of the box.
    pub fn bounds(&self) -> [Range<f64>; D] {
        self.space.bounds.map(|[low, high]| low..high)
    }

    /// The rank that owns a particle at this position, or `None` if the position is beyond a wall or not finite.
    pub fn owner(&self, mut position: [f64; D]) -> Option<usize> {
        (position.iter().all(|x| x.is_finite()) && self.space.wrap(&mut position)).then(|| self.space.owner(position))
    }

    /// Adds a particle at any position, and returns its row. The particle gets a globally unique id, from 2⁶² up.
    pub fn push(&mut self, position: [f64; D]) -> Result<usize> {
        let id = self.next_id;
        self.next_id += self.world().size() as u64;
        self.push_row(id, position)
    }

    /// Adds a particle as [`push`](Self::push) does, but with an id of your own, which must be below 2⁶². Keeping such
    /// ids unique is up to you.
    pub fn push_with_id(&mut self, id: u64, position: [f64; D]) -> Result<usize> {
        ensure!(id < FIRST_ASSIGNED_ID, Invalid, "{}: the id {id} is not below {FIRST_ASSIGNED_ID}", self.label());
        self.push_row(id, position)
    }

    fn push_row(&mut self, id: u64, position: [f64; D]) -> Result<usize> {
        let row = self.len();
        self.table.resize(row + 1, row + 1)?;
        self.ids.set(row, id);
        self.positions.set(row, position);
        Ok(row)
    }

    /// Keeps the rows for which `keep` returns true, in their order. `keep` may read columns through views of its own.
    pub fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) -> Result<()> {
        self.table.order.refill((0..self.table.owned as u32).filter(|&row| keep(row as usize)));
        drop(keep);
        self.table.check_free().map(|()| self.table.rearrange())
    }

    /// Sorts the rows by cubic cells of this edge length, so that neighbours in space are close in memory.
    #[track_caller]
    pub fn sort_by_cell(&mut self, edge: f64) -> Result<()> {
        self.check_length("cell edge", edge)?;
        self.table.check_free()?;
        let simd = self.world().simd();
        self.table.order.refill(self.bins.sorted(&self.positions.owned()?, edge, simd).iter().copied());
        self.world().poll();
        self.table.rearrange();
        Ok(())
    }

    pub(super) fn check_length(&self, what: &str, length: f64) -> Result<()> {
        let is_length = length > 0.0 && length.is_finite();
        ensure!(is_length, Invalid, "{}: a {what} of {length:?} is no length above zero", self.label());
        Ok(())
    }

    /// Fails with an error that names the first of this rank's particles whose position is not `good`.
    pub(super) fn check_positions(&self, good: impl Fn([f64; D]) -> bool, fault: &str) -> Result<()> {
        let positions = self.positions.owned()?;
        let Some(row) = positions.iter().position(|&position| !good(position)) else { return Ok(()) };
        let id = self.ids.owned()?[row];
        let error = error!(Invalid, "{}: the particle with id {id} is at {:?}, {fault}", self.label(), positions[row]);
        Err(error.on_rank(self.world().rank_state().handle.rank.0))
    }

    pub(super) fn check_finite(&self) -> Result<()> {
        self.check_positions(|position| position.iter().all(|x| x.is_finite()), "which is not finite")
    }

    /// Runs a collective operation under the cancel guard.
    pub(super) async fn guarded<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.row_exchange.cancel_guard.clone().over(work(self)).await
    }
}

/// The access that checkpoints need.
impl<const D: usize> Particles<D> {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Returns the columns, sorted by name. Fails if one is in use, or if a cancelled operation may have left particles
    /// on two ranks.
    pub(crate) fn columns(&self) -> Result<&[Rc<dyn ErasedColumn>]> {
        self.row_exchange.cancel_guard.check().and_then(|()| self.table.check_free()).map(|()| &self.table.columns[..])
    }

    /// Returns the bounds of each axis, or `None` for an open axis.
    pub(crate) fn fixed_bounds(&self) -> Vec<Option<[f64; 2]>> {
        (0..D).map(|axis| (self.space.ends[axis] != AxisKind::Open).then_some(self.space.bounds[axis])).collect()
    }

    pub(crate) fn periodic_axes(&self) -> Vec<bool> {
        self.space.ends.map(|ends| ends == AxisKind::Periodic).into()
    }

    pub(crate) fn next_id(&self) -> u64 {
        self.next_id
    }

    /// Replaces the rows with `rows` blank ones. No rank assigns an id below `next_id` from now on.
    pub(crate) fn replace_rows(&mut self, rows: usize, next_id: u64) -> Result<()> {
        self.retain(|_| false)?;
        self.next_id = next_id.clamp(FIRST_ASSIGNED_ID, u64::MAX / 4 * 3) + self.world().rank() as u64;
        self.table.resize(rows, rows)
    }
}
