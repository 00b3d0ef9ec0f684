//! A field's handle, and the ways to reach its cells from the host.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use actix::Addr;
use ndarray::{Dim, Dimension, s};

use super::actor::{Forget, GridActor};
use super::decomposition::Decomposition;
use super::edge::Ends;
use super::gpu::GpuHalo;
use super::layout::Layout;
use super::{Exchange, Grid, handle, own_axes};
use crate::World;
use crate::actors::device::host::Shown;
use crate::actors::device::{Access, Bound, BufferId, Cuboid, Element, Operand, Parts, Store, Use, View, ViewMut};
use crate::bridge::Claim;
use crate::error::Result;
use crate::observe::Site;
use crate::runtime::Seat;

/// The parts of a field's buffer.
pub(super) const OWNED: Parts = Parts(1);
pub(super) const HALO: Parts = Parts(2);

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
    pub description: Arc<Description>,
    pub layout: Layout,
    /// In the field's own scope of collectives.
    pub world: World,
    /// Only if the field lives on one.
    pub on_gpu: Option<Rc<GpuHalo>>,
    pub _claim: Rc<Claim>,
}

/// What the grid actor needs to know of a field.
pub(super) struct Description {
    pub actor: Addr<GridActor>,
    pub store: Arc<Store>,
    /// Stands for the field and its grid, on every rank that describes them alike.
    pub fingerprint: u64,
    pub seat: Seat,
    pub decomposition: Arc<Decomposition>,
    pub element_size: usize,
    pub halo: [usize; 3],
    pub ends: [Ends; 3],
    /// The fixed value of each of the six edges.
    pub fixed: Vec<u8>,
}

impl Core {
    pub fn label(&self) -> &str {
        &self.description.store.label
    }

    pub fn usage(&self, reads: Parts, writes: Parts) -> Use {
        Use { store: self.description.store.clone(), access: Access::to_parts(reads, writes), doubled: false }
    }

    fn show(&self, cells: Cuboid, used: Use, view: Option<Site>) -> impl Future<Output = Result<Shown>> + use<> {
        let (engine, size) = (self.grid.engine.clone(), self.description.element_size);
        let cells = (self.layout.place(&cells), cells.shape());
        async move { engine.show(used, view, cells, size).await }
    }
}

/// A queued exchange shares the description, so the grid actor forgets nothing that one still needs.
impl Drop for Description {
    fn drop(&mut self) {
        self.actor.do_send(Forget(self.store.id));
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

    /// The width of its halo.
    pub fn halo(&self) -> usize {
        self.core.description.halo[2]
    }

    /// Sets each of this rank's cells to what `value` gives for its index in the whole grid.
    pub async fn fill(&self, mut value: impl FnMut([usize; D]) -> T) -> Result<()> {
        let (mut cells, block) = (self.cells_to_write().await?, &self.core.grid.block);
        let length = block[2].len().clamp(1, CELLS_A_BREATH);
        let rows = block[1].len().clamp(1, CELLS_A_BREATH / length);
        for Cuboid([x, y, z]) in self.core.layout.owned().tiles([CELLS_A_BREATH / length / rows, rows, length]) {
            let first = [x.start, y.start, z.start];
            for (index, cell) in cells.slice_mut(s![x, y, z]).indexed_iter_mut() {
                let index: [usize; 3] = index.into();
                *cell = value(own_axes(&std::array::from_fn(|axis| {
                    block[axis].start + first[axis] as usize + index[axis]
                })));
            }
            self.core.world.node().breathe().await;
        }
        Ok(())
    }

    /// Fills the halo from the neighbours and the edges, in all directions.
    #[track_caller]
    pub fn exchange(&self) -> Exchange {
        Exchange { field: self.core.clone(), corners: true, site: Location::caller() }
    }

    /// The owned cells, for an operation of ranktor's own. Unlike a view, others wait for it.
    pub(super) async fn cells_to_write(&self) -> Result<ViewMut<T, 3>> {
        self.core.show(self.core.layout.owned(), self.core.usage(Parts::NONE, OWNED), None).await.map(ViewMut::new)
    }

    /// As [`Self::cells_to_write`].
    pub(super) async fn cells_to_read(&self) -> Result<View<T, 3>> {
        self.core.show(self.core.layout.owned(), self.core.usage(OWNED, Parts::NONE), None).await.map(View::new)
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

/// Views, for loops of your own. On a GPU a view is a copy, which `write` sends back when it is dropped.
///
/// The bound holds for every `D` that a grid can have.
impl<T: Element, const D: usize> Field<T, D>
where
    Dim<[usize; D]>: Dimension,
{
    /// This rank's own cells. Index 0 is the start of [`Grid::block`].
    #[track_caller]
    pub fn owned(&self) -> impl Future<Output = Result<View<T, D>>> + use<T, D> {
        self.view(self.core.layout.owned(), self.core.usage(OWNED, Parts::NONE), View::new)
    }

    /// This rank's own cells with their halo. Index [`Self::halo`] is the start of [`Grid::block`].
    #[track_caller]
    pub fn read(&self) -> impl Future<Output = Result<View<T, D>>> + use<T, D> {
        self.view(self.core.layout.with_halo(), self.core.usage(Parts::ALL, Parts::NONE), View::new)
    }

    /// This rank's own cells, to change. Index 0 is the start of [`Grid::block`].
    #[track_caller]
    pub fn write(&self) -> impl Future<Output = Result<ViewMut<T, D>>> + use<T, D> {
        self.view(self.core.layout.owned(), self.core.usage(Parts::NONE, OWNED), ViewMut::new)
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
