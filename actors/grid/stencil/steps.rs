//! The public API for running a kernel over a grid.

use std::any::type_name;
use std::ops::Range;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::lattice::{Lattice, LatticeStart};
use super::options::StepOptions;
use super::other_grids::bind_other_grids;
use super::plan::StencilPlan;
use super::runner::run_steps;
use crate::actors::device::{Compiled, KernelCode, NativeLoop, SweepOrigin};
use crate::actors::geometry::three_axes;
use crate::actors::grid::field::Field;
use crate::actors::grid::handle::{Grid, GridState};
use crate::actors::kernel::{Kernel, Partial, SealedOperand, Total, Trace};
use crate::base::{Error, Result, Site};

impl<const D: usize> Grid<D> {
    /// Runs a kernel once over all cells, after exchanging the halos that it reads. Every rank awaits it.
    ///
    /// On a GPU the call returns once the kernel is enqueued, unless it reduces or looks numbers up. Later operations
    /// on its fields wait for it.
    #[track_caller]
    pub fn apply<'a, K: Kernel<D>>(&self, kernel: &'a K) -> Steps<'a, K, D> {
        let mut steps = self.iterate(kernel, 1);
        steps.options.is_single = true;
        steps
    }

    /// Runs a kernel `steps` times over all cells. Every rank awaits it, with the same kernel and steps.
    ///
    /// Before each step the halos that the kernel reads are exchanged, while the cells that need none of them are
    /// computed. The rank's actors keep running meanwhile. With 0 steps the call only checks the kernel and allocates
    /// the memory of its fields.
    #[track_caller]
    pub fn iterate<'a, K: Kernel<D>>(&self, kernel: &'a K, steps: usize) -> Steps<'a, K, D> {
        let kernel_name = type_name::<K>();
        let site = Location::caller();
        let options = StepOptions {
            kernel_name,
            axes: D,
            steps,
            first_step: 0,
            region: None,
            lattice: None,
            growth: 0,
            fresh: Vec::new(),
            is_single: false,
            site,
        };
        Steps { grid: self.clone(), kernel, options, strided: None }
    }
}

/// Steps of a kernel that have not started, from [`Grid::apply`] or [`Grid::iterate`].
#[must_use = "a kernel does nothing until this is awaited"]
pub struct Steps<'a, K, const D: usize> {
    grid: Grid<D>,
    kernel: &'a K,
    options: StepOptions,
    /// The loops over every second cell of a row. Only a program that asks for them has them compiled.
    strided: Option<Box<dyn NativeLoop + 'a>>,
}

impl<K: Kernel<D>, const D: usize> Steps<'_, K, D> {
    /// Restricts the kernel to these cells of the grid; the others keep their values. Each rank computes the cells that
    /// it owns, and may name a region of its own.
    pub fn region(mut self, cells: [Range<usize>; D]) -> Self {
        self.options.region = Some(three_axes(cells, 0..1));
        self
    }

    /// Restricts the kernel to the cells `first + n * every`; the others keep their values. `every` is 1 or 2 along
    /// each axis, and no lane of a vector is spent on a skipped cell.
    ///
    /// The kernel updates its fields in place, so it may read those that it sets only at offset zero and in skipped
    /// cells.
    pub fn every(self, first: [usize; D], every: [usize; D]) -> Self {
        self.on(Lattice { every: three_axes(every, 1), start: LatticeStart::Cell(three_axes(first, 0)) })
    }

    /// Restricts the kernel to one colour of a checkerboard, as [`Self::every`] does: the cells whose indices have an
    /// even sum for colour 0, or an odd one for colour 1. Later steps alternate, so two steps are a red-black sweep.
    pub fn colour(self, first: usize) -> Self {
        self.on(Lattice { every: three_axes([2; D], 1), start: LatticeStart::Colour(first) })
    }

    fn on(mut self, lattice: Lattice) -> Self {
        self.options.lattice = Some(lattice);
        self.strided = (lattice.every[2] == 2).then(|| Box::new(Compiled::<K, D, 2>(self.kernel)) as _);
        self
    }

    /// Also runs the kernel over this many layers of the halo, beyond walls too. The next kernel can then take the
    /// fields that this one writes as [fresh](Self::fresh), which saves their exchange.
    ///
    /// Each field needs a halo that is this much wider. The kernel can have no region and no reduction. On a periodic
    /// grid it can use neither [`index`](crate::Cell::index) nor random numbers, which would differ from the owner's.
    pub fn grow(mut self, layers: usize) -> Self {
        self.options.growth = layers;
        self
    }

    /// Declares that this field's halo is up to date wherever the first step reads it, so that step does not exchange
    /// it. Every rank names the same fields.
    pub fn fresh<T>(mut self, field: &Field<T, D>) -> Self {
        self.options.fresh.push(field.buffer());
        self
    }

    /// Sets what [`Cell::step`](crate::Cell::step) returns in the first step; 0 by default.
    pub fn first_step(mut self, step: usize) -> Self {
        self.options.first_step = step;
        self
    }

    pub(crate) fn called_at(mut self, site: Site) -> Self {
        self.options.site = site;
        self
    }
}

impl<'a, K: Kernel<D>, const D: usize> IntoFuture for Steps<'a, K, D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { grid: Grid(grid), kernel, options, strided } = self;
        Box::pin(async move {
            let consecutive = Compiled::<K, D>(kernel);
            boxed_run(grid, Trace::of(kernel), strided.as_deref().unwrap_or(&consecutive), options).await
        })
    }
}

/// The body of an `async fn` is compiled in the crate that polls it. Behind this box it is compiled once with ranktor,
/// and not again with every change to a program.
#[inline(never)]
fn boxed_run(
    grid: Rc<GridState>,
    trace: Trace,
    native: &dyn NativeLoop,
    options: StepOptions,
) -> LocalBoxFuture<'_, Result<()>> {
    Box::pin(run(grid, trace, native, options))
}

async fn run(grid: Rc<GridState>, mut trace: Trace, native: &dyn NativeLoop, options: StepOptions) -> Result<()> {
    let StepOptions { kernel_name, steps, first_step, site, is_single, .. } = options;
    let world = grid.solves.scope().unwrap_or(&grid.world);
    if !is_single {
        // Ranks that differ would deadlock, waiting for each other's halos.
        world.assert_same_call(format!("iterates `{kernel_name}` on {} for {steps} steps", grid.label), site);
    }
    let transfers = bind_other_grids(&grid, &mut trace, &options)?;
    options.lattice.map_or(Ok(()), |lattice| lattice.restrict(&mut trace, kernel_name, options.axes))?;
    let plan = StencilPlan::new(&grid, &trace, &options)?;
    let reductions = &plan.trace.reductions;
    // A lookup that fails on one rank fails the call on all.
    let is_merged = steps > 0 && !(reductions.is_empty() && plan.trace.tables.is_empty());
    let reserved = is_merged.then(|| world.reserve_call(plan.reducing(), site));
    let has_messages = !transfers.is_empty() || plan.halos.iter().any(|halos| !halos.is_empty());
    let computed = async {
        for transfer in transfers {
            transfer.whole().await?;
        }
        let operation = grid.local_device.acquire(plan.uses(), None).await?;
        let index = grid.block.each_ref().map(|cells| cells.start as i64);
        let first = SweepOrigin { index, step: first_step as i64 };
        let code = KernelCode { name: kernel_name, trace: &trace, native, first };
        run_steps(&grid, operation, &plan, code).await
    };
    let own = computed.await.map_err(Error::awaited);
    let Some(reserved) = reserved else { return own.map(drop) };
    let folds = Vec::from_iter(reductions.iter().map(|reduced| reduced.fold));
    let combine = move |lower: Vec<Partial>, higher: Vec<Partial>| {
        folds.iter().zip(lower).zip(higher).map(|((fold, a), b)| fold.merge(a, b)).collect()
    };
    // The neighbours of a rank that has failed may be waiting for its halos, and then never reach the merge.
    let failure = own.as_ref().err().filter(|_| has_messages).cloned();
    let merged = reserved.merge(own, combine);
    failure.map_or(Ok(()), Err)?;
    for (reduced, partial) in reductions.iter().zip(merged.await?) {
        reduced
            .owner
            .downcast_ref::<Total>()
            .expect("the stencil plan has checked it")
            .0
            .set(reduced.fold.round(partial));
    }
    Ok(())
}
