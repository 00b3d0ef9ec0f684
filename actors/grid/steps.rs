//! Running a kernel over a grid: what users ask for.

use std::any::type_name;
use std::ops::Range;
use std::panic::Location;
use std::pin::Pin;

use super::course::{Course, Wishes};
use super::{Field, Grid, gpu, host_steps, three_axes};
use crate::actors::device::{Bound, Kernel, Total, Trace};
use crate::error::{Error, Result};
use crate::observe::Site;

impl<const D: usize> Grid<D> {
    /// Runs a kernel once over all cells, after exchanging the halos that it reads. Every rank awaits it.
    #[track_caller]
    pub fn apply<'a, K: Kernel<D>>(&self, kernel: &'a K) -> Steps<'a, K, D> {
        Steps { is_checked: false, ..self.iterate(kernel, 1) }
    }

    /// Runs a kernel `steps` times over all cells. Every rank awaits it, with the same kernel and steps.
    ///
    /// Before each step the halos that the kernel reads are exchanged, while the cells that need none of them are
    /// computed. The rank's actors go on meanwhile. With 0 steps it only checks the kernel and takes its memory.
    #[track_caller]
    pub fn iterate<'a, K: Kernel<D>>(&self, kernel: &'a K, steps: usize) -> Steps<'a, K, D> {
        let (kernel_name, site) = (type_name::<K>(), Location::caller());
        let wishes = Wishes { kernel_name, axes: D, steps, first_step: 0, region: None, fresh: Vec::new(), site };
        Steps { grid: self.clone(), kernel, wishes, is_checked: true }
    }
}

/// Steps of a kernel that have not started, from [`Grid::apply`] or [`Grid::iterate`].
#[must_use = "a kernel does nothing until this is awaited"]
pub struct Steps<'a, K, const D: usize> {
    grid: Grid<D>,
    kernel: &'a K,
    wishes: Wishes,
    /// The ranks compare their numbers of steps.
    is_checked: bool,
}

impl<K: Kernel<D>, const D: usize> Steps<'_, K, D> {
    /// Only these cells of the grid; the others keep their values. Each rank computes those that it owns, and may name
    /// a region of its own.
    pub fn region(mut self, cells: [Range<usize>; D]) -> Self {
        self.wishes.region = Some(three_axes(cells, 0..1));
        self
    }

    /// This field's halo is up to date wherever the first step reads it, and is not exchanged for that step. Every
    /// rank names the same fields.
    pub fn fresh<T>(mut self, field: &Field<T, D>) -> Self {
        self.wishes.fresh.push(field.buffer());
        self
    }

    /// What [`Cell::step`](crate::Cell::step) tells in the first step; 0 by default.
    pub fn first_step(mut self, step: usize) -> Self {
        self.wishes.first_step = step;
        self
    }

    pub(super) fn called_at(mut self, site: Site) -> Self {
        self.wishes.site = site;
        self
    }

    async fn run(self) -> Result<()> {
        let Self { grid: Grid(grid), kernel, wishes, is_checked } = self;
        let Wishes { kernel_name, steps, site, .. } = wishes;
        if is_checked {
            // Ranks that differ would wait for each other's halos for good.
            grid.world.insist(format!("iterates `{kernel_name}` on {} for {steps} steps", grid.label), site);
        }
        let course = Course::new(&grid, Trace::of(kernel), &wishes)?;
        let reductions = &course.trace.reductions;
        let booking =
            (steps > 0 && !reductions.is_empty()).then(|| grid.world.book(course.reducing(kernel_name), site));
        let computed = async {
            let lease = grid.engine.operate(course.uses(), None).await?;
            match &grid.on_gpu {
                Some(routes) => gpu::run(routes, &lease, &course).await,
                None => host_steps::run(&grid, &lease, &course, kernel).await,
            }
        };
        let own = async { computed.await.map_err(Error::awaited) };
        let Some(booking) = booking else { return own.await.map(drop) };
        let folds = Vec::from_iter(reductions.iter().map(|reduced| reduced.fold));
        let combine = move |lower: Vec<u64>, higher: Vec<u64>| {
            folds.iter().zip(lower).zip(higher).map(|((fold, a), b)| fold.combine(a, b)).collect()
        };
        for (reduced, word) in reductions.iter().zip(booking.merge(own.await, combine).await?) {
            reduced.owner.downcast_ref::<Total>().expect("the course has checked it").0.set(word);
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
