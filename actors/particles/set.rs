//! The state of a set of particles, and the checks on it. Other files add its collective operations.

use std::cell::{Ref, RefCell, RefMut};
use std::ops::Range;
use std::rc::Rc;

use super::columns::{AnyColumn, Column, ColumnInfo, ColumnTable, ErasedColumn, SealedColumn};
use super::passes::{RunShifts, extremes};
use super::shipping::{CancelGuard, RowExchange, RowsByRank};
use super::space::{Space, Split, Zone};
use crate::actors::device::{Device, Rows};
use crate::actors::geometry::Bounds;
use crate::actors::grid::FieldState;
use crate::base::{Error, Result, Site, ensure, error};
use crate::rank::World;

/// The ids that [`Particles::push`](crate::Particles::push) assigns start here.
pub(super) const FIRST_ASSIGNED_ID: u64 = 1 << 62;

/// A set, as its handle, its lists of neighbours and the sets that are split like it share it.
pub(super) struct SharedSet<const D: usize> {
    set: RefCell<ParticleSet<D>>,
    pub label: String,
    pub cancel_guard: CancelGuard,
    pub ids: Rc<dyn ErasedColumn>,
}

impl<const D: usize> SharedSet<D> {
    pub fn new(set: ParticleSet<D>) -> Rc<Self> {
        let cancel_guard = set.row_exchange.cancel_guard.clone();
        Rc::new(Self { label: set.label().into(), cancel_guard, ids: set.ids.stored(), set: RefCell::new(set) })
    }

    fn conflict(&self) -> Error {
        error!(Conflict, "{} are in use by an operation of a set that is split like them; await that first", self.label)
    }

    pub fn read(&self) -> Result<Ref<'_, ParticleSet<D>>> {
        self.set.try_borrow().map_err(|_| self.conflict())
    }

    pub fn lock(&self) -> Result<RefMut<'_, ParticleSet<D>>> {
        self.set.try_borrow_mut().map_err(|_| self.conflict())
    }

    /// Runs a collective operation under the cancel guard.
    pub async fn guarded<T>(&self, work: impl AsyncFnOnce(&mut ParticleSet<D>) -> Result<T>) -> Result<T> {
        self.cancel_guard.clone().over(async || work(&mut *self.lock()?).await).await
    }
}

/// One rank's part of a set of particles.
pub(super) struct ParticleSet<const D: usize> {
    pub name: String,
    pub row_exchange: RowExchange,
    /// Sets that are split alike share this.
    pub space: Rc<RefCell<Space<D>>>,
    pub table: ColumnTable,
    pub positions: Column<[f64; D]>,
    pub ids: Column<u64>,
    pub next_id: u64,
    pub ghosts: Ghosts<D>,
    pub moves: Migration,
}

/// The plan of a migration, whose memory is kept for the next.
#[derive(Default)]
pub(super) struct Migration {
    /// The rows that may leave.
    pub strays: Rows,
    /// The rows that move to another rank, as pairs of that rank and the row.
    pub leaving: Vec<(usize, u32)>,
    pub from: RowsByRank,
    pub to: RowsByRank,
}

/// Consecutive ghosts that have come from one rank, with one periodic shift.
pub(super) struct GhostRun {
    pub rows: Range<usize>,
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
    pub runs: Vec<GhostRun>,
    pub zones: Vec<Zone<D>>,
    /// The rows in each zone, while they are chosen.
    pub chosen: Vec<Vec<u32>>,
    /// `None` if no ghost has a periodic shift.
    pub shifts: Option<RunShifts>,
    pub from: RowsByRank,
    pub to: RowsByRank,
}

impl<const D: usize> ParticleSet<D> {
    pub fn new(name: String, row_exchange: RowExchange, space: Rc<RefCell<Space<D>>>) -> Self {
        let RowExchange { world, label, .. } = &row_exchange;
        let device = Device::local(world);
        let positions = Column::plain(&device, label, "position");
        let ids = Column::read_only(&device, label, "id");
        let table = ColumnTable::new(device, label, vec![ids.stored(), positions.stored()]);
        let next_id = FIRST_ASSIGNED_ID + world.rank() as u64;
        let ghosts = Ghosts::default();
        Self { name, row_exchange, space, table, positions, ids, next_id, ghosts, moves: Migration::default() }
    }

    pub fn world(&self) -> &World {
        &self.row_exchange.world
    }

    /// The set as errors name it: `particles "atoms"`.
    pub fn label(&self) -> &str {
        &self.row_exchange.label
    }

    pub fn add<C: AnyColumn>(&mut self, column: C) -> Result<C> {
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

    pub fn has(&self, column: &Rc<dyn ErasedColumn>) -> bool {
        self.table.columns.iter().any(|own| Rc::ptr_eq(own, column))
    }

    pub fn check_own(&self, column: Rc<dyn ErasedColumn>) -> Result<Rc<dyn ErasedColumn>> {
        ensure!(self.has(&column), Invalid, "{} is not one of these {}", column.about().label, self.label());
        Ok(column)
    }

    pub fn check_ghosts(&self) -> Result<()> {
        if self.ghosts.version == self.table.version {
            return Ok(());
        }
        Err(error!(Invalid, "{} have no ghosts; call `build_ghosts` after each change of their rows", self.label()))
    }

    pub fn push(&mut self, id: u64, position: [f64; D]) -> Result<usize> {
        let row = self.table.owned;
        self.table.resize(row + 1, row + 1)?;
        self.ids.set(row, id)?;
        self.positions.set(row, position).map(|()| row)
    }

    /// Fails with an error that names the first of this rank's particles whose position is not `good`. This brings the
    /// positions to the host.
    pub fn check_positions(&self, good: impl Fn([f64; D]) -> bool, fault: &str) -> Result<()> {
        let positions = self.positions.owned()?;
        let Some(row) = positions.iter().position(|&position| !good(position)) else { return Ok(()) };
        let id = self.ids.owned()?[row];
        let error = error!(Invalid, "{}: the particle with id {id} is at {:?}, {fault}", self.label(), positions[row]);
        Err(error.on_rank(self.world().rank_state().handle.rank.0))
    }

    pub fn check_finite(&self) -> Result<()> {
        self.check_positions(|position| position.iter().all(|x| x.is_finite()), "which is not finite")
    }

    /// Returns the bounding box of this rank's particles, and fails if a position is not finite.
    pub async fn own_bounds(&self, site: Site) -> Result<Bounds<D>> {
        let bounds = extremes(&self.table, self.positions.erased(), site).await?;
        if self.table.owned > 0 && !bounds.as_flattened().iter().all(|x| x.is_finite()) {
            self.check_finite()?;
        }
        Ok(bounds)
    }

    /// Fails unless a field's grid has this set's decomposition.
    pub fn check_on_grid(&self, field: &FieldState) -> Result<()> {
        let space = self.space.borrow();
        let is_alike = matches!(&space.split, Split::Blocks(own) if own.is(&field.grid.decomposition));
        let is_on_grid = space.is_on_grid && field.grid.world.has_ranks_of(self.world()) && is_alike;
        ensure!(
            is_on_grid,
            Invalid,
            "{} are not on the grid of {}; build them with `grid`",
            self.label(),
            field.label()
        );
        Ok(())
    }
}

pub(super) fn check_length(label: &str, what: &str, length: f64) -> Result<()> {
    ensure!(length > 0.0 && length.is_finite(), Invalid, "{label}: a {what} of {length:?} is no length above zero");
    Ok(())
}
