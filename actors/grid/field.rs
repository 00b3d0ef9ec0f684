//! A field's handle, and the ways to reach its cells from the host.

use std::any::Any;
use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use ndarray::{Dim, Dimension, s};

use super::description::Description;
use super::edge::{Ends, Wall};
use super::layout::OWNED;
use super::{Exchange, Grid, Side, handle, own_axes};
use crate::World;
use crate::actors::device::host::Shown;
use crate::actors::device::{Bound, BufferId, Cuboid, Element, Number, Operand, Parts, Use, View, ViewMut};
use crate::bridge::Claim;
use crate::error::Result;
use crate::observe::Site;

/// ranktor's own loops over cells let the rank's actors run after about this many.
pub(super) const CELLS_A_BREATH: usize = 1 << 17;

/// One `T` for every cell of a [`Grid`]. Clones are cheap, and share the cells.
///
/// Each rank holds its own block and a halo round it. The halo is as the last [exchange](Self::exchange) left it, and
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
pub struct Field<T, const D: usize> {
    buffer: BufferId,
    pub(super) core: Rc<Core>,
    element: PhantomData<T>,
}

/// A field with its type forgotten.
pub(super) struct Core {
    pub grid: Rc<handle::Core>,
    pub name: String,
    pub description: Arc<Description>,
    /// In the field's own scope of collectives.
    pub world: World,
    pub _claim: Rc<Claim>,
}

impl Core {
    pub fn label(&self) -> &str {
        &self.description.store.label
    }

    pub fn show(&self, cells: Cuboid, used: Use, view: Option<Site>) -> impl Future<Output = Result<Shown>> + use<> {
        let (engine, size) = (self.grid.engine.clone(), self.description.element_size);
        let cells = (self.description.layout.place(&cells), cells.shape());
        async move { engine.show(used, view, cells, size).await }
    }
}

impl<T: Element, const D: usize> Field<T, D> {
    pub(super) fn new(core: Core) -> Self {
        Self { buffer: core.description.store.id, core: Rc::new(core), element: PhantomData }
    }

    /// The grid that it is on.
    pub fn grid(&self) -> Grid<D> {
        Grid(self.core.grid.clone())
    }

    /// The widths of its halo, below and above along each axis.
    pub fn halo(&self) -> [[usize; 2]; D] {
        own_axes(&self.core.description.halo)
    }

    /// Which ends of each axis are mirrors.
    pub(crate) fn mirrors(&self) -> [[bool; 2]; D] {
        own_axes(
            &self.core.description.ends.map(|ends| [Side::Low, Side::High].map(|side| ends.is(Wall::Mirror, side))),
        )
    }

    /// Sets each of this rank's cells to what `value` gives for its index in the whole grid.
    pub async fn fill(&self, mut value: impl FnMut([usize; D]) -> T) -> Result<()> {
        let (mut cells, block) = (self.cells_to_write().await?, &self.core.grid.block);
        let length = block[2].len().clamp(1, CELLS_A_BREATH);
        let rows = block[1].len().clamp(1, CELLS_A_BREATH / length);
        for Cuboid([x, y, z]) in
            self.core.description.layout.owned().tiles([CELLS_A_BREATH / length / rows, rows, length])
        {
            let first = [x.start, y.start, z.start];
            for (index, cell) in cells.slice_mut(s![x, y, z]).indexed_iter_mut() {
                let index: [usize; 3] = index.into();
                *cell = value(own_axes(&from_fn(|axis| block[axis].start + first[axis] as usize + index[axis])));
            }
            self.core.world.node().breathe().await;
        }
        Ok(())
    }

    /// Sets each of this rank's halo cells beyond an [`Edge::User`](crate::Edge::User) to what `value` gives for its
    /// index. That is negative below the grid. Along a periodic axis it is wrapped.
    pub async fn fill_edges(&self, mut value: impl FnMut([isize; D]) -> T) -> Result<()> {
        let (block, field) = (&self.core.grid.block, &self.core.description);
        let wrapped = |axis: usize, index: isize| match field.ends[axis] {
            Ends::Periodic => index.rem_euclid(field.decomposition.size()[axis] as isize),
            Ends::Walls(_) => index,
        };
        for cells in self.core.description.user_cells() {
            let (first, used) = (cells.start(), self.core.description.usage(Parts::NONE, Parts::ALL));
            for (index, cell) in ViewMut::<T, 3>::new(self.core.show(cells, used, None).await?).indexed_iter_mut() {
                let index: [usize; 3] = index.into();
                *cell = value(own_axes(&from_fn(|axis| {
                    wrapped(axis, first[axis] + (block[axis].start + index[axis]) as isize)
                })));
            }
        }
        Ok(())
    }

    /// Fills the halo from the neighbours and the edges, in all directions.
    #[track_caller]
    pub fn exchange(&self) -> Exchange<D> {
        Exchange::<D>::new(self, Location::caller())
    }

    /// The reverse of an exchange: adds each halo cell into the cell that it stands for, on whichever rank. Cells
    /// beyond a fixed edge or the user's stand for none. The halo itself stays as it is, until [`Self::clear`].
    ///
    /// The order of the additions depends only on the split.
    #[track_caller]
    pub fn accumulate(&self) -> Exchange<D, true>
    where
        T: Number,
    {
        Exchange::<D, true>::new(self, Location::caller())
    }

    /// The owned cells, for an operation of ranktor's own that sets them all. Unlike a view, others wait for it.
    pub(super) async fn cells_to_write(&self) -> Result<ViewMut<T, 3>> {
        self.core
            .show(self.core.description.layout.owned(), self.core.description.replacement(), None)
            .await
            .map(ViewMut::new)
    }

    /// As [`Self::cells_to_write`].
    pub(super) async fn cells_to_read(&self) -> Result<View<T, 3>> {
        self.core
            .show(self.core.description.layout.owned(), self.core.description.usage(OWNED, Parts::NONE), None)
            .await
            .map(View::new)
    }

    #[track_caller]
    fn view<G>(
        &self,
        cells: Cuboid,
        used: Use,
        guard: fn(Shown) -> G,
    ) -> impl Future<Output = Result<G>> + use<G, T, D> {
        let shown = self.core.show(cells, used, Some(Location::caller()));
        async move { shown.await.map(guard) }
    }
}

/// Views, for loops of your own. On a GPU a view is a copy, which goes back when it is dropped, if it may be written.
///
/// The bound holds for every `D` that a grid can have.
impl<T: Element, const D: usize> Field<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    /// This rank's own cells. Index 0 is the start of [`Grid::block`].
    #[track_caller]
    pub fn owned(&self) -> impl Future<Output = Result<View<T, D>>> + use<T, D> {
        self.view(self.core.description.layout.owned(), self.core.description.usage(OWNED, Parts::NONE), View::new)
    }

    /// This rank's own cells with their halo. [`Grid::block`] starts after the lower [widths](Self::halo).
    #[track_caller]
    pub fn read(&self) -> impl Future<Output = Result<View<T, D>>> + use<T, D> {
        self.view(
            self.core.description.layout.with_halo(),
            self.core.description.usage(Parts::ALL, Parts::NONE),
            View::new,
        )
    }

    /// This rank's own cells, to change. Index 0 is the start of [`Grid::block`].
    #[track_caller]
    pub fn write(&self) -> impl Future<Output = Result<ViewMut<T, D>>> + use<T, D> {
        self.view(self.core.description.layout.owned(), self.core.description.usage(Parts::NONE, OWNED), ViewMut::new)
    }

    /// The cells of [`Self::read`], to change: for what is [accumulated](Self::accumulate), and for edges of your own.
    #[track_caller]
    pub fn write_all(&self) -> impl Future<Output = Result<ViewMut<T, D>>> + use<T, D> {
        self.view(
            self.core.description.layout.with_halo(),
            self.core.description.usage(Parts::NONE, Parts::ALL),
            ViewMut::new,
        )
    }
}

impl<T, const D: usize> Clone for Field<T, D> {
    fn clone(&self) -> Self {
        Self { buffer: self.buffer, core: self.core.clone(), element: PhantomData }
    }
}

impl<T, const D: usize> fmt::Debug for Field<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.core.label())
    }
}

impl<T, const D: usize> Operand<T, D> for Field<T, D> {}

impl<T, const D: usize> Bound for Field<T, D> {
    #[inline(always)]
    fn buffer(&self) -> BufferId {
        self.buffer
    }

    fn owner(&self) -> Rc<dyn Any> {
        self.core.clone()
    }
}
