//! A grid's handle, and its builder.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::solves::Solves;
use crate::actors::device::LocalDevice;
use crate::actors::geometry::{Decomposition, three_axes, user_axes};
use crate::base::{Rank, Result, ensure, error};
use crate::bridge::Claim;
use crate::rank::World;

/// A box of cells with 1 to 3 axes, split into one block for each rank. Clones are cheap.
///
/// The grid is only the geometry; its [fields](crate::Field) hold the values. See [`Kernel`](crate::Kernel) for a
/// whole simulation.
///
/// ```
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("channel", [200, 50]).periodic([true, false]).build(&world)?;
///     let [rows, columns] = grid.block();
///     assert_eq!(world.all_reduce(rows.len() * columns.len(), |a, b| a + b).await?, 200 * 50);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("{} of {:?} cells", _0.label, self.size())]
pub struct Grid<const D: usize>(pub(crate) Rc<GridState>);

pub(crate) struct GridState {
    pub name: String,
    /// The grid's name as errors show it: `grid "box"`.
    pub label: String,
    pub decomposition: Arc<Decomposition>,
    pub periodic: [bool; 3],
    pub block: [Range<usize>; 3],
    /// A `World` with the grid's own scope of collectives.
    pub world: World,
    pub solves: Solves,
    pub local_device: LocalDevice,
    pub claim: Rc<Claim>,
    /// The grid that this one is a coarsening of, and the axes that were halved.
    pub finer: Option<(Weak<GridState>, [bool; 3])>,
    /// The numbers of [`Grid::unused_number`]. One is free again once its last handle is dropped.
    numbers: RefCell<Vec<Weak<usize>>>,
    /// The number that is in this grid's own label.
    _number: Option<Rc<usize>>,
}

impl GridState {
    pub fn block_shape(&self) -> [usize; 3] {
        self.block.each_ref().map(Range::len)
    }
}

impl<const D: usize> Grid<D> {
    /// Returns a builder for a grid with this many cells along each axis. Cells are stored row-major, so the last axis
    /// varies fastest.
    pub fn builder(name: &str, size: [usize; D]) -> GridBuilder<D> {
        GridBuilder { name: name.into(), label: format!("grid {name:?}"), size, periodic: [false; D], cuts: None }
    }

    /// The number of cells along each axis.
    pub fn size(&self) -> [usize; D] {
        user_axes(&self.0.decomposition.size())
    }

    pub(crate) fn is_of(&self, world: &World) -> bool {
        self.0.world.has_ranks_of(world)
    }

    /// Returns which axes are periodic.
    pub fn periodic(&self) -> [bool; D] {
        user_axes(&self.0.periodic)
    }

    /// The cells that this rank owns. On a rank with none, every range is empty.
    pub fn block(&self) -> [Range<usize>; D] {
        user_axes(&self.0.block)
    }

    /// Returns the domain decomposition, in the form that [`GridBuilder::cuts`] takes.
    pub fn cuts(&self) -> [Vec<usize>; D] {
        user_axes(&self.0.decomposition.cuts())
    }

    /// Builds a grid of the same name, size and ends with other cuts. `origin` tells the two apart in errors.
    pub(crate) fn with_cuts(&self, cuts: [Vec<usize>; D], origin: std::fmt::Arguments) -> Result<Self> {
        let builder = Self::builder(&self.0.name, self.size()).periodic(self.periodic()).cuts(cuts);
        GridBuilder { label: format!("{} (from {origin})", builder.label), ..builder }.build(&self.0.world)
    }

    /// Returns the lowest number that nothing else on this grid holds. A solver names its own fields and grids by it.
    pub(crate) fn unused_number(&self) -> Rc<usize> {
        let mut numbers = self.0.numbers.borrow_mut();
        let number = Rc::new(numbers.iter().position(|held| held.strong_count() == 0).unwrap_or(numbers.len()));
        let length = numbers.len().max(*number + 1);
        numbers.resize(length, Weak::new());
        numbers[*number] = Rc::downgrade(&number);
        number
    }

    /// The rank whose block is this many blocks from this rank's along each axis; blocks with no cells do not count.
    ///
    /// The result is `None` beyond an end that is not periodic, and on a rank with no cells.
    pub fn neighbour(&self, direction: [isize; D]) -> Option<usize> {
        let GridState { decomposition, periodic, world, .. } = &*self.0;
        decomposition.neighbour(Rank(world.rank()), three_axes(direction, 0), *periodic).map(|rank| rank.0)
    }
}

/// Describes a [`Grid`]. Every rank builds it alike; if they differ, the job fails and says how.
#[derive(Clone, Debug)]
#[must_use]
pub struct GridBuilder<const D: usize> {
    name: String,
    label: String,
    size: [usize; D],
    periodic: [bool; D],
    cuts: Option<[Vec<usize>; D]>,
}

/// Describes a grid that belongs to another one. Unlike a [`GridBuilder`], it cannot leave its rank's thread.
pub(crate) struct DerivedGrid<const D: usize> {
    pub builder: GridBuilder<D>,
    /// The grid that this one is a coarsening of, and the axes that are halved.
    pub finer: Option<(Weak<GridState>, [bool; 3])>,
}

impl<const D: usize> DerivedGrid<D> {
    pub fn build(self, world: &World) -> Result<Grid<D>> {
        self.builder.finish(world, self.finer, None)
    }

    /// Builds it for the solver with this [number](Grid::unused_number) on another grid.
    pub fn build_for_solver(self, number: &Rc<usize>, grid: &Grid<D>) -> Result<Grid<D>> {
        let label = format!("{} of solver {number} on {}", self.builder.name, grid.0.label);
        GridBuilder { label, ..self.builder }.finish(&grid.0.world, self.finer, Some(number.clone()))
    }
}

impl<const D: usize> GridBuilder<D> {
    /// Sets which axes are periodic. By default none is, and each field sets its own [boundary
    /// conditions](crate::Edge).
    pub fn periodic(self, periodic: [bool; D]) -> Self {
        Self { periodic, ..self }
    }

    /// Sets the domain decomposition: for each axis, the cells before which it is cut, in rising order.
    ///
    /// The blocks go to the ranks in row-major order, and ranks past the last block get no cells. Without this call
    /// ranktor chooses the decomposition, and its choice may change between versions.
    pub fn cuts(self, cuts: [Vec<usize>; D]) -> Self {
        Self { cuts: Some(cuts), ..self }
    }

    /// Builds the grid, without waiting for the other ranks.
    pub fn build(self, world: &World) -> Result<Grid<D>> {
        self.finish(world, None, None)
    }

    fn finish(
        self,
        world: &World,
        finer: Option<(Weak<GridState>, [bool; 3])>,
        number: Option<Rc<usize>>,
    ) -> Result<Grid<D>> {
        let decomposition = Arc::new(self.decompose(world.size())?);
        let Self { name, label, size, periodic, cuts } = self;
        let split = cuts.map_or("the default split".into(), |cuts| format!("the cuts {cuts:?}"));
        // The ranks must agree on the back end too, because different back ends cut a halo into different messages.
        let local_device = LocalDevice::of(world.rank_state())?;
        let device = format!("the device `{}` (RANKTOR_DEVICE)", local_device.info.kind);
        let traits = vec![format!("a size of {size:?}"), format!("the periodic axes {periodic:?}"), split, device];
        let claim = world.claim(label.clone(), traits)?;

        let block = decomposition.block(Rank(world.rank()));
        let periodic = three_axes(periodic, true);
        let world = world.own_scope(claim.fingerprint);
        let numbers = RefCell::default();
        let state = GridState {
            name,
            label,
            decomposition,
            periodic,
            block,
            solves: Solves::new(&world),
            world,
            local_device,
            claim,
            finer,
            numbers,
            _number: number,
        };
        Ok(Grid(Rc::new(state)))
    }

    fn decompose(&self, ranks: usize) -> Result<Decomposition> {
        let Self { ref label, size, .. } = *self;
        ensure!(!size.contains(&0), Invalid, "{label}: a size of {size:?} has no cells; every axis needs at least one");
        let Some(cuts) = &self.cuts else { return Ok(Decomposition::balanced(three_axes(size, 1), ranks)) };
        let mut axes = cuts.iter().zip(size).enumerate();
        if let Some((axis, (cuts, end))) = axes.find(|(_, (cuts, end))| !cuts.iter().chain([end]).is_sorted()) {
            return Err(error!(Invalid, "{label}: the cuts {cuts:?} of axis {axis} must rise from 0 to {end} at most"));
        }
        let blocks = cuts.iter().fold(1_usize, |blocks, cuts| blocks.saturating_mul(cuts.len() + 1));
        let cause = format_args!("these cuts make {blocks} blocks, and there are only {ranks} ranks");
        ensure!(blocks <= ranks, Invalid, "{label}: {cause}; list only inner cuts, not 0 or the size");
        Ok(Decomposition::new(three_axes(size, 1), three_axes(cuts.clone(), Vec::new())))
    }
}
