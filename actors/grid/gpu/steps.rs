//! Steps of a kernel on a GPU. The rim goes first, so its exchange for the next step runs beside the interior.
//!
//! Messages are packed from the rim alone, as far as the kernel reads them: a cell within its reach of another block
//! is within that reach of its own block's face. Whatever else is packed meanwhile lands in halo cells that it does not
//! read, and those may hold anything after a kernel.

use std::rc::Rc;
use std::sync::Arc;

use super::GpuRoutes;
use super::route::Route;
use crate::actors::device::cuda::{BoxCopies, Fence, Lane, Stream, Sweep, passed};
use crate::actors::device::{Cells, Lease, Memory};
use crate::actors::grid::course::Course;
use crate::error::{Error, Result};
use crate::observe::Site;

/// Returns when the last step has ended, with this rank's part of each reduction.
pub(in crate::actors::grid) async fn run(routes: &GpuRoutes, lease: &Arc<Lease>, course: &Course) -> Result<Vec<u64>> {
    let (gpu, Course { trace, tiling, .. }) = (&routes.gpu, course);
    let mut sweep = Sweep::new(gpu, trace, tiling.rim.iter().chain([&tiling.interior])).await?;
    let (mut exchanges, mut carries) = ([None, None], Vec::new());
    for (route, pattern) in exchanges.iter_mut().zip(&course.exchanges) {
        if let Some(pattern) = pattern {
            *route = Some(routes.get(pattern).await?);
        }
    }
    for (field, copies) in &course.carries {
        let copies = Vec::from_iter(copies.iter().map(|&copy| (copy, [0; 2])));
        carries.push((field.store.id, BoxCopies::new(gpu, &copies, Cells::Copied(field.element_size)).await?));
    }
    let carry = |stream: &mut Stream| {
        carries.iter().try_for_each(|(field, copies)| {
            let [from, to] = course.carried(lease, *field);
            copies.run(stream, from.gpu(), to.gpu())
        })
    };
    let mut rim = Vec::new();
    for step in 0..course.steps {
        gpu.room(Lane::Compute).await?;
        let (route, operands) = (&exchanges[step.min(1)], course.operands(lease, Memory::gpu));
        let halos = Vec::from_iter(exchange(route, lease, &rim, course.site).await?);
        sweep.begin(course.moment(step));
        rim = vec![gpu.run(lease, Lane::Compute, &halos, |stream| {
            route.iter().try_for_each(|route| route.copy_locally(stream, &route.fronts(lease, lease)))?;
            if step == 0 && course.flips {
                carry(stream)?;
            }
            tiling.rim.iter().try_for_each(|side| sweep.run(stream, &operands, side))
        })?];
        gpu.run(lease, Lane::Compute, &[], |stream| sweep.run(stream, &operands, &tiling.interior))?;
        if course.flips {
            lease.flip();
        } else {
            rim = vec![gpu.run(lease, Lane::Compute, &[], carry)?];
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
