//! The public API for running a kernel over a grid.

use std::any::type_name;
use std::ops::Range;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;

use super::plan::{StencilPlan, StepOptions};
use super::runner::run_steps;
use crate::actors::device::{Compiled, KernelCode, SweepOrigin};
use crate::actors::geometry::three_axes;
use crate::actors::grid::field::Field;
use crate::actors::grid::handle::Grid;
use crate::actors::kernel::{Kernel, SealedOperand, Total, Trace};
use crate::base::{Error, Result, Site};

impl<const D: usize> Grid<D> {
    /// Runs a kernel once over all cells, after exchanging the halos that it reads. Every rank awaits it.
    #[track_caller]
    pub fn apply<'a, K: Kernel<D>>(&self, kernel: &'a K) -> Steps<'a, K, D> {
        Steps { is_checked: false, ..self.iterate(kernel, 1) }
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
        let options = StepOptions { kernel_name, axes: D, steps, first_step: 0, region: None, fresh: Vec::new(), site };
        Steps { grid: self.clone(), kernel, options, is_checked: true }
    }
}

/// Steps of a kernel that have not started, from [`Grid::apply`] or [`Grid::iterate`].
#[must_use = "a kernel does nothing until this is awaited"]
pub struct Steps<'a, K, const D: usize> {
    grid: Grid<D>,
    kernel: &'a K,
    options: StepOptions,
    /// Whether the ranks check that they all run the same number of steps.
    is_checked: bool,
}

impl<K: Kernel<D>, const D: usize> Steps<'_, K, D> {
    /// Restricts the kernel to these cells of the grid; the others keep their values. Each rank computes the cells that
    /// it owns, and may name a region of its own.
    pub fn region(mut self, cells: [Range<usize>; D]) -> Self {
        self.options.region = Some(three_axes(cells, 0..1));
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

    async fn run(self) -> Result<()> {
        let Self { grid: Grid(grid), kernel, options, is_checked } = self;
        let StepOptions { kernel_name, steps, first_step, site, .. } = options;
        if is_checked {
            // Ranks that differ would deadlock, waiting for each other's halos.
            grid.world.assert_same_call(format!("iterates `{kernel_name}` on {} for {steps} steps", grid.label), site);
        }
        let plan = StencilPlan::new(&grid, Trace::of(kernel), options)?;
        let reductions = &plan.trace.reductions;
        let reserved = (steps > 0 && !reductions.is_empty()).then(|| grid.world.reserve_call(plan.reducing(), site));
        let computed = async {
            let operation = Arc::new(grid.local_device.acquire(plan.uses(), None).await?);
            let index = grid.block.each_ref().map(|cells| cells.start as i64);
            let first = SweepOrigin { index, step: first_step as i64 };
            let code = KernelCode { name: kernel_name, trace: &plan.trace, native: &Compiled::<K, D>(kernel), first };
            run_steps(&grid, &operation, &plan, code).await
        };
        let own = async { computed.await.map_err(Error::awaited) };
        let Some(reserved) = reserved else { return own.await.map(drop) };
        let folds = Vec::from_iter(reductions.iter().map(|reduced| reduced.fold));
        let combine = move |lower: Vec<u64>, higher: Vec<u64>| {
            folds.iter().zip(lower).zip(higher).map(|((fold, a), b)| fold.combine(a, b)).collect()
        };
        for (reduced, bits) in reductions.iter().zip(reserved.merge(own.await, combine).await?) {
            reduced.owner.downcast_ref::<Total>().expect("the stencil plan has checked it").0.set(bits);
        }
        Ok(())
    }
}

impl<'a, K: Kernel<D>, const D: usize> IntoFuture for Steps<'a, K, D> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
