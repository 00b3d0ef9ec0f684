//! A field's handle, and the ways to reach its cells from the host.

use std::array::from_fn;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::Location;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use ndarray::{Dim, Dimension, s};

use super::edge::{AxisBoundary, BoundaryKind, Edge, Side};
use super::field_info::{FieldInfo, Reading};
use super::handle::{Grid, GridState};
use crate::actors::device::{HostCells, Selection, Use, View, ViewMut};
use crate::actors::geometry::{CellBox, FieldLayout, OWNED, Parts, user_axes};
use crate::actors::kernel::{BufferId, Element, Float, Operand, SealedOperand, sealed_operand};
use crate::base::Result;
use crate::bridge::Claim;
use crate::rank::World;

/// ranktor's own loops yield to the rank's actors after about this many cells.
pub(crate) const CELLS_BETWEEN_YIELDS: usize = 1 << 17;

/// One `T` for every cell of a [`Grid`]. Clones are cheap, and share the cells.
///
/// Each rank holds its own block and a halo around it. The halo is as the last [exchange](Self::exchange) left it, and
/// may hold anything after a kernel has written the field. Operations on a field wait for the earlier ones that they
/// depend on.
///
/// ```
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("plate", [30, 20]).build(&world)?;
///     let u = grid.field::<f32>("u").edge(0, Side::Low, Edge::Fixed(100.0)).build()?;
///     u.fill(|[x, y]| (x + y) as f32).await?;
///     u.write().await?.mapv_inplace(|value| 2.0 * value);
///     let largest = u.owned().await?.fold(0.0_f32, |largest, &value| largest.max(value));
///     assert_eq!(world.all_reduce(largest, f32::max).await?, 96.0);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("{}", state.label())]
pub struct Field<T, const D: usize> {
    buffer: BufferId,
    pub(crate) state: Rc<FieldState>,
    element: PhantomData<T>,
}

/// The state of a field, with its element type erased.
pub(crate) struct FieldState {
    pub grid: Rc<GridState>,
    pub name: String,
    pub description: Arc<FieldInfo>,
    /// A `World` with the field's own scope of collectives.
    pub world: World,
    pub _claim: Rc<Claim>,
    /// The other grids whose kernels have read the field.
    pub readings: RefCell<Vec<(Weak<GridState>, Rc<Reading>)>>,
}

impl FieldState {
    pub fn label(&self) -> &str {
        &self.description.store.label
    }

    /// Gives the host these cells, for an internal operation. Conflicting operations wait for the result to be dropped,
    /// whereas a conflict with a user's view is an error. The box keeps this code out of users' crates.
    #[inline(never)]
    pub fn host_cells(&self, cells: CellBox, used: Use) -> LocalBoxFuture<'_, Result<HostCells>> {
        Box::pin(async move { self.grid.local_device.host_cells(used, None, Selection::Cells(cells)).await })
    }
}

impl<T: Element, const D: usize> Field<T, D> {
    pub(crate) fn new(state: FieldState) -> Self {
        Self { buffer: state.description.store.id, state: Rc::new(state), element: PhantomData }
    }

    /// Returns the grid that the field is on.
    pub fn grid(&self) -> Grid<D> {
        Grid(self.state.grid.clone())
    }

    /// Returns the widths of the halo, below and above along each axis.
    pub fn halo(&self) -> [[usize; 2]; D] {
        user_axes(&self.state.description.halo)
    }

    /// Returns the number of values along each axis. That is the grid's size, plus the last face of a
    /// [staggered](crate::FieldBuilder::staggered) field.
    pub fn size(&self) -> [usize; D] {
        user_axes(&self.state.description.decomposition.size())
    }

    /// Returns the indices of the values that this rank owns. That is [`Grid::block`], plus the last face of a
    /// staggered field on the ranks at that wall.
    pub fn block(&self) -> [Range<usize>; D] {
        user_axes(&self.state.description.block)
    }

    /// Returns where in its cell a value lies along each axis: 0 on the low face, and 0.5 at the centre.
    pub fn within(&self) -> [f64; D] {
        user_axes(&self.state.description.staggered.map(|is_staggered| if is_staggered { 0.0 } else { 0.5 }))
    }

    /// Returns the value that a Dirichlet condition gives to this face, if it lies on such a wall.
    fn wall_value(&self, index: [usize; 3]) -> Option<T> {
        let FieldInfo { ends, decomposition, conditions, .. } = &*self.state.description;
        let edges = &conditions.as_ref()?.edges;
        let value = (0..3).rev().filter(|&axis| ends[axis].is_on_faces()).find_map(|axis| {
            let side = [0, decomposition.size()[axis] - 1].iter().position(|&wall| wall == index[axis])?;
            if let Edge::Dirichlet(value) = edges[axis][side] { Some(value) } else { None }
        })?;
        bytemuck::try_cast(value).or(bytemuck::try_cast(value as f32)).ok()
    }

    /// Returns the boundary conditions of an axis, or `None` if it is periodic.
    pub(crate) fn edges(&self, axis: usize) -> Option<[Edge<f64>; 2]>
    where
        T: Float,
    {
        let field = &self.state.description;
        let inner = 3 - D + axis;
        let kinds = field.ends[inner].walls()?;
        let edge = |side: Side| {
            let fixed = || bytemuck::pod_read_unaligned::<T>(field.boundary_value(inner, side)).convert();
            field.conditions.map_or_else(|| kinds[side as usize].map(|()| fixed()), |it| it.edges[inner][side as usize])
        };
        Some([Side::Low, Side::High].map(edge))
    }

    /// Which ends of each axis are mirrors to an accumulation.
    pub(crate) fn mirrors(&self) -> [[bool; 2]; D] {
        let mirrors = |ends: AxisBoundary| {
            [Side::Low, Side::High].map(|side| ends.for_accumulation().is(BoundaryKind::Mirror, side))
        };
        user_axes(&self.state.description.ends.map(mirrors))
    }

    /// Sets each of this rank's cells to what `value` returns for the cell's index in the whole grid.
    pub async fn fill(&self, mut value: impl FnMut([usize; D]) -> T) -> Result<()> {
        let mut cells = self.cells_to_write().await?;
        let block = &self.state.description.block;
        let sets_wall_faces = self.state.description.sets_wall_faces();
        let length = block[2].len().clamp(1, CELLS_BETWEEN_YIELDS);
        let rows = block[1].len().clamp(1, CELLS_BETWEEN_YIELDS / length);
        let tile = [CELLS_BETWEEN_YIELDS / length / rows, rows, length];
        for CellBox([x, y, z]) in self.state.description.layout.owned().tiles(tile) {
            let first = [x.start, y.start, z.start];
            for (index, cell) in cells.slice_mut(s![x, y, z]).indexed_iter_mut() {
                let index: [usize; 3] = index.into();
                let index = from_fn(|axis| block[axis].start + first[axis] as usize + index[axis]);
                *cell = value(user_axes(&index));
                if sets_wall_faces {
                    *cell = self.wall_value(index).unwrap_or(*cell);
                }
            }
            self.state.world.rank_state().yield_now().await;
        }
        Ok(())
    }

    /// Sets each of this rank's halo cells beyond an [`Edge::User`](crate::Edge::User) to what `value` returns for the
    /// cell's index in the whole grid. The index is negative below the grid, and is wrapped along a periodic axis.
    pub async fn fill_edges(&self, mut value: impl FnMut([isize; D]) -> T) -> Result<()> {
        let block = &self.state.description.block;
        let field = &self.state.description;
        let wrapped = |axis: usize, index: isize| match field.ends[axis] {
            AxisBoundary::Periodic => index.rem_euclid(field.decomposition.size()[axis] as isize),
            _ => index,
        };
        for cells in field.user_cells() {
            let first: [isize; 3] = from_fn(|axis| block[axis].start as isize + cells.0[axis].start);
            let cells = self.state.host_cells(cells, field.usage(Parts::NONE, Parts::ALL)).await?;
            for (index, cell) in ViewMut::<T, 3>::new(cells).indexed_iter_mut() {
                let index: [usize; 3] = index.into();
                *cell = value(user_axes(&from_fn(|axis| wrapped(axis, first[axis] + index[axis] as isize))));
            }
        }
        Ok(())
    }

    /// Copies the cells beyond user edges, from a field with the same grid, staggering, halo and edges.
    pub(crate) async fn copy_user_edges(&self, from: &Self) -> Result<()> {
        let [source, target] = [&from.state, &self.state];
        for cells in target.description.user_cells() {
            let values = source.host_cells(cells.clone(), source.description.usage(Parts::ALL, Parts::NONE)).await?;
            let cells = target.host_cells(cells, target.description.usage(Parts::NONE, Parts::ALL)).await?;
            ViewMut::<T, 3>::new(cells).assign(&View::<T, 3>::new(values));
        }
        Ok(())
    }

    /// Returns the owned cells, for an internal operation that sets them all.
    pub(crate) async fn cells_to_write(&self) -> Result<ViewMut<T, 3>> {
        let field = &self.state.description;
        self.state.host_cells(field.layout.owned(), field.replacement()).await.map(ViewMut::new)
    }

    /// Returns the owned cells, for an internal operation that reads them.
    pub(crate) async fn cells_to_read(&self) -> Result<View<T, 3>> {
        let field = &self.state.description;
        self.state.host_cells(field.layout.owned(), field.usage(OWNED, Parts::NONE)).await.map(View::new)
    }

    #[track_caller]
    fn view<G>(
        &self,
        cells: fn(&FieldLayout) -> CellBox,
        reads: Parts,
        writes: Parts,
        guard: fn(HostCells) -> G,
    ) -> impl Future<Output = Result<G>> + use<G, T, D> {
        let device = self.state.grid.local_device.clone();
        let used = self.state.description.usage(reads, writes);
        let cells = Selection::Cells(cells(&self.state.description.layout));
        let site = Location::caller();
        async move { device.host_cells(used, Some(site), cells).await.map(guard) }
    }
}

/// Views, for loops of your own. On a GPU a view is a copy on the host, and a mutable view is copied back when it is
/// dropped.
///
/// The bound holds for every `D` that a grid can have.
impl<T: Element, const D: usize> Field<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    /// Returns a view of this rank's own cells. Index 0 is the start of [`Self::block`].
    #[track_caller]
    pub fn owned(&self) -> impl Future<Output = Result<View<T, D>>> + use<T, D> {
        self.view(FieldLayout::owned, OWNED, Parts::NONE, View::new)
    }

    /// Returns a view of this rank's own cells with their halo. [`Self::block`] starts after the lower
    /// [widths](Self::halo).
    #[track_caller]
    pub fn read(&self) -> impl Future<Output = Result<View<T, D>>> + use<T, D> {
        self.view(FieldLayout::with_halo, Parts::ALL, Parts::NONE, View::new)
    }

    /// Returns a mutable view of this rank's own cells. Index 0 is the start of [`Self::block`].
    #[track_caller]
    pub fn write(&self) -> impl Future<Output = Result<ViewMut<T, D>>> + use<T, D> {
        self.view(FieldLayout::owned, Parts::NONE, OWNED, ViewMut::new)
    }

    /// Returns a mutable view of the same cells as [`Self::read`]. Use it to write halo cells that are then
    /// [accumulated](Self::accumulate), or to set boundary conditions of your own.
    #[track_caller]
    pub fn write_all(&self) -> impl Future<Output = Result<ViewMut<T, D>>> + use<T, D> {
        self.view(FieldLayout::with_halo, Parts::NONE, Parts::ALL, ViewMut::new)
    }
}

impl<T, const D: usize> Operand<T, D> for Field<T, D> {}

sealed_operand!(impl[T, const D: usize] for Field<T, D>: buffer, state);
