//! Steps of a kernel on a GPU. The rim goes first, so its exchange for the next step runs beside the interior.
//!
//! Messages are packed from the rim alone, as far as the kernel reads them: a cell within its reach of another block
//! is within that reach of its own block's face. Whatever else is packed meanwhile lands in halo cells that it does not
//! read, and those may hold anything after a kernel.

use std::rc::Rc;
use std::sync::Arc;

use super::route::{GpuRoutes, Route};
use crate::actors::device::{BoxCopies, CudaStream, CudaSweep, Fence, Lane, Lease, Memory, passed};
use crate::actors::geometry::Cells;
use crate::actors::grid::stencil::StencilPlan;
use crate::base::{Error, Result, Site};

/// Returns when the last step has ended, with this rank's part of each reduction.
pub(crate) async fn run_on_gpu(routes: &GpuRoutes, lease: &Arc<Lease>, plan: &StencilPlan) -> Result<Vec<u64>> {
    let (gpu, StencilPlan { trace, tiling, .. }) = (&routes.gpu, plan);
    let mut sweep = CudaSweep::new(gpu, trace, tiling.boundary.iter().chain([&tiling.interior])).await?;
    let (mut exchanges, mut carries) = ([None, None], Vec::new());
    for (route, pattern) in exchanges.iter_mut().zip(&plan.exchanges) {
        if let Some(pattern) = pattern {
            *route = Some(routes.get(pattern).await?);
        }
    }
    for (field, copies) in &plan.carries {
        let copies = Vec::from_iter(copies.iter().map(|&copy| (copy, [0; 2])));
        carries.push((field.store.id, BoxCopies::new(gpu, &copies, Cells::Copied(field.element_size)).await?));
    }
    let carry = |stream: &mut CudaStream| {
        carries.iter().try_for_each(|(field, copies)| {
            let [from, to] = plan.carried(lease, *field);
            copies.run(stream, from.gpu(), to.gpu())
        })
    };
    let mut boundary = Vec::new();
    for step in 0..plan.steps {
        gpu.room(Lane::Compute).await?;
        let (route, operands) = (&exchanges[step.min(1)], plan.operands(lease, Memory::gpu));
        let halos = Vec::from_iter(exchange(route, lease, &boundary, plan.site).await?);
        sweep.begin(plan.moment(step));
        boundary = vec![gpu.run(lease, Lane::Compute, &halos, |stream| {
            route.iter().try_for_each(|route| route.copy_locally(stream, &route.fronts(lease, lease)))?;
            if step == 0 && plan.flips {
                carry(stream)?;
            }
            tiling.boundary.iter().try_for_each(|side| sweep.run(stream, &operands, side))
        })?];
        gpu.run(lease, Lane::Compute, &[], |stream| sweep.run(stream, &operands, &tiling.interior))?;
        if plan.flips {
            lease.flip();
        } else {
            boundary = vec![gpu.run(lease, Lane::Compute, &[], carry)?];
        }
    }
    if trace.reductions.is_empty() {
        return passed(lease.fences()).await.map(|()| Vec::new());
    }
    let totals = gpu.pinned(8 * trace.reductions.len()).await?;
    gpu.run(lease, Lane::Compute, &[], |stream| sweep.finish(stream, |number| (&totals, 8 * number)))?;
    passed(lease.fences()).await.map(|()| bytemuck::pod_collect_to_vec(&totals.on_host().freeze()))
}

/// The part that needs other ranks. It is a task of its own, since they count on it even if this future is dropped.
async fn exchange(route: &Option<Rc<Route>>, lease: &Arc<Lease>, after: &[Fence], site: Site) -> Result<Option<Fence>> {
    let Some(route) = route.clone() else { return Ok(None) };
    let (fronts, lease) = (route.fronts(lease, lease), lease.clone());
    let Some(packed) = route.pack(&lease, &fronts, after)? else { return Ok(None) };
    let task = actix::spawn(async move {
        packed.passed().await?;
        route.post(&lease, fronts, site).await
    });
    task.await.map_err(|_| Error::ended())?
}
