//! The public handle of a set of particles, and its methods that need no communication.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::Location;
use std::rc::{Rc, Weak};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bins::Bins;
use super::columns::{Column, DeviceColumn, ErasedColumn, PairColumn};
use super::neighbour_list::NeighbourList;
use super::set::{FIRST_ASSIGNED_ID, ParticleSet, SharedSet, check_length};
use super::space::{AxisKind, Space};
use crate::actors::device::Device;
use crate::actors::grid::{Field, FieldState, Grid};
use crate::actors::kernel::{Element, Numbers};
use crate::base::{Result, ensure};
use crate::rank::World;

/// Particles in a box with 1 to 3 axes. Each rank holds those in its own part of the box.
///
/// A particle is a *row*: a position, an id, and a value in each [`Column`]. Rows change with [`push`](Self::push),
/// [`retain`](Self::retain), [`sort_by_cell`](Self::sort_by_cell) and [`migrate`](Self::migrate), which also drop the
/// [ghosts](Self::build_ghosts), and with a [kernel](Self::apply) that removes particles or has neighbours. The methods
/// that return futures are collectives: every rank calls them.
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
    pub(super) shared: Rc<SharedSet<D>>,
    pub(super) domain: Rc<Domain<D>>,
    name: String,
    world: World,
    pub(super) positions: Column<[f64; D]>,
    pub(super) ids: Column<u64>,
    /// The memory of `sort_by_cell`, which is kept for the next call.
    bins: Bins,
    /// For each field that kernels have deposited into, the fields in which those deposits are summed.
    pub(super) limbs: Vec<(Weak<FieldState>, Vec<Field<i64, D>>)>,
}

/// What the sets that are split alike share.
pub(super) struct Domain<const D: usize> {
    pub space: Rc<RefCell<Space<D>>>,
    pub grid: RefCell<Option<Grid<D>>>,
    /// How often the grid's cuts have been moved.
    pub grids: Cell<usize>,
    /// The sets and their lists of neighbours, in the order in which they were built.
    pub sets: RefCell<Vec<Weak<SharedSet<D>>>>,
    pub lists: RefCell<Vec<Weak<NeighbourList<D>>>>,
}

/// Forgets the values that have been dropped, and returns the others.
pub(super) fn alive<T>(all: &RefCell<Vec<Weak<T>>>) -> Vec<Rc<T>> {
    all.borrow_mut().retain(|value| value.strong_count() > 0);
    all.borrow().iter().filter_map(Weak::upgrade).collect()
}

impl<const D: usize> Particles<D> {
    pub(super) fn new(set: ParticleSet<D>, domain: Rc<Domain<D>>) -> Self {
        let name = set.name.clone();
        let world = set.world().clone();
        let positions = set.positions.clone();
        let ids = set.ids.clone();
        let shared = SharedSet::new(set);
        domain.sets.borrow_mut().push(Rc::downgrade(&shared));
        Self { shared, domain, name, world, positions, ids, bins: Bins::default(), limbs: Vec::new() }
    }

    pub(crate) fn world(&self) -> &World {
        &self.world
    }

    pub(super) fn label(&self) -> &str {
        &self.shared.label
    }

    /// Adds a column of plain data, which is sent without encoding: numbers, arrays, or structs of your own. Every rank
    /// must add the same columns.
    pub fn column<T: Element>(&mut self, name: &str) -> Result<Column<T>> {
        self.shared.lock()?.add(Column::plain(&Device::local(&self.world), self.label(), name))
    }

    /// Adds a column of any type that serde can encode. Every rank must add the same columns.
    pub fn serde_column<T: Serialize + DeserializeOwned + Default + 'static>(
        &mut self,
        name: &str,
    ) -> Result<Column<T>> {
        self.shared.lock()?.add(Column::encoded(&Device::local(&self.world), self.label(), name))
    }

    /// Adds a column of plain data that has buffers in place of views. Every rank must add the same columns.
    pub fn device_column<T: Element>(&mut self, name: &str) -> Result<DeviceColumn<T>> {
        self.shared.lock()?.add(DeviceColumn::new(&Device::local(self.world()), self.label(), name))
    }

    /// Adds a column for the state of pairs, with room for `K` neighbours of each particle. It takes the names `name`
    /// and `name partners`. Every rank must add the same columns.
    pub fn pair_column<S: Numbers + Element, const K: usize>(&mut self, name: &str) -> Result<PairColumn<S, K>> {
        Ok(PairColumn { values: self.device_column(name)?, partners: self.device_column(&format!("{name} partners"))? })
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
        self.ids.owned_rows()
    }

    /// Whether this rank owns no particles.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bounds of the box.
    pub fn bounds(&self) -> [Range<f64>; D] {
        self.domain.space.borrow().bounds.map(|[low, high]| low..high)
    }

    /// The rank that owns a particle at this position, or `None` if the position is beyond a wall or not finite.
    pub fn owner(&self, mut position: [f64; D]) -> Option<usize> {
        let space = self.domain.space.borrow();
        (position.iter().all(|x| x.is_finite()) && space.wrap(&mut position)).then(|| space.owner(position))
    }

    /// Adds a particle at any position, and returns its row. The particle gets a globally unique id, from 2⁶² up.
    pub fn push(&mut self, position: [f64; D]) -> Result<usize> {
        let set = &mut *self.shared.lock()?;
        let id = set.next_id;
        set.next_id += self.world.size() as u64;
        set.push(id, position)
    }

    /// Adds a particle as [`push`](Self::push) does, but with an id of your own, which must be below 2⁶². Keeping such
    /// ids unique is up to you.
    pub fn push_with_id(&mut self, id: u64, position: [f64; D]) -> Result<usize> {
        ensure!(id < FIRST_ASSIGNED_ID, Invalid, "{}: the id {id} is not below {FIRST_ASSIGNED_ID}", self.label());
        self.shared.lock()?.push(id, position)
    }

    /// Keeps the rows for which `keep` returns true, in their order. `keep` may read columns through views of its own.
    #[track_caller]
    pub fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) -> Result<()> {
        let table = &mut self.shared.lock()?.table;
        table.order.refill((0..table.owned as u32).filter(|&row| keep(row as usize)));
        drop(keep);
        table.rearrange(Location::caller())
    }

    /// Sorts the rows by cubic cells of this edge length, so that neighbours in space are close in memory.
    #[track_caller]
    pub fn sort_by_cell(&mut self, edge: f64) -> Result<()> {
        check_length(self.label(), "cell edge", edge)?;
        let table = &mut self.shared.lock()?.table;
        table.check_free()?;
        table.order.refill(self.bins.sorted(&self.positions.owned()?, edge, self.world.simd()).iter().copied());
        self.world.poll();
        table.rearrange(Location::caller())
    }
}

/// The access that checkpoints need.
impl<const D: usize> Particles<D> {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Returns the columns, sorted by name. Fails if one is in use, or if a cancelled operation may have left particles
    /// on two ranks.
    pub(crate) fn columns(&self) -> Result<Vec<Rc<dyn ErasedColumn>>> {
        self.shared.cancel_guard.check()?;
        let table = &self.shared.read()?.table;
        table.check_free().map(|()| table.columns.clone())
    }

    /// Returns the bounds of each axis, or `None` for an open axis.
    pub(crate) fn fixed_bounds(&self) -> Vec<Option<[f64; 2]>> {
        let space = self.domain.space.borrow();
        (0..D).map(|axis| (space.ends[axis] != AxisKind::Open).then_some(space.bounds[axis])).collect()
    }

    pub(crate) fn periodic_axes(&self) -> Vec<bool> {
        self.domain.space.borrow().ends.map(|ends| ends == AxisKind::Periodic).into()
    }

    pub(crate) fn next_id(&self) -> Result<u64> {
        Ok(self.shared.read()?.next_id)
    }

    /// Replaces the rows with `rows` blank ones. No rank assigns an id below `next_id` from now on.
    pub(crate) fn replace_rows(&mut self, rows: usize, next_id: u64) -> Result<()> {
        let set = &mut *self.shared.lock()?;
        set.table.resize(0, 0)?;
        set.next_id = next_id.clamp(FIRST_ASSIGNED_ID, u64::MAX / 4 * 3) + self.world.rank() as u64;
        set.table.resize(rows, rows)
    }
}
