//! Steps of a kernel on a GPU. The rim goes first, so its exchange for the next step runs beside the interior.
//!
//! Messages are packed from the rim alone, as far as the kernel reads them: a cell within its reach of another block
//! is within that reach of its own block's face. Whatever else is packed meanwhile lands in halo cells that it does not
//! read, and those may hold anything after a kernel.

use std::rc::Rc;
use std::sync::Arc;

use crate::actors::device::cuda::{Gpu, Lane, Sweep, passed};
use crate::actors::device::{Lease, Memory, Trace};
use crate::actors::grid::field::Core;
use crate::actors::grid::iterate::Tiling;
use crate::error::{Error, Result};
use crate::observe::Site;

/// Returns when the last step has ended.
pub(in crate::actors::grid) async fn run(
    gpu: &Gpu,
    lease: &Arc<Lease>,
    (trace, fields): (&Trace, &[Rc<Core>]),
    tiling: &Tiling,
    steps: usize,
    site: Site,
) -> Result<()> {
    let (sweep, mut exchanged) = (Sweep::new(gpu, trace).await?, Vec::new());
    for (field, traced) in fields.iter().zip(&trace.operands).filter(|(_, traced)| traced.reads_neighbours()) {
        exchanged.push((traced, field.on_gpu.as_ref().expect("it is on this GPU").route(traced.reads_corners).await?));
    }
    let mut rim = Vec::new();
    for _ in 0..steps {
        gpu.room(Lane::Compute).await?;
        let cells = |buffer| lease.front(buffer).gpu();
        // Tasks of their own, since the neighbours count on them even if this future is dropped.
        let exchanges = Vec::from_iter(exchanged.iter().map(|(traced, route)| {
            let (route, lease, cells, after) =
                (route.clone(), lease.clone(), cells(traced.buffer).clone(), rim.clone());
            actix::spawn(async move { route.exchange(&lease, &cells, &after, site, &mut None).await })
        }));
        let mut halos = Vec::new();
        for exchange in exchanges {
            halos.extend(exchange.await.map_err(|_| Error::ended())??);
        }
        let place = |field: &Rc<Core>| lease.placed(field.description.store.id, field.layout.origin, Memory::gpu);
        let operands: Vec<_> = fields.iter().map(place).collect();
        rim = vec![gpu.run(lease, Lane::Compute, &halos, |stream| {
            exchanged.iter().try_for_each(|(traced, route)| route.copy_locally(stream, cells(traced.buffer)))?;
            tiling.rim.iter().try_for_each(|side| sweep.run(stream, &operands, side))
        })?];
        gpu.run(lease, Lane::Compute, &[], |stream| sweep.run(stream, &operands, &tiling.interior))?;
        lease.flip();
        exchanged.retain(|(traced, _)| traced.is_written);
    }
    passed(lease.fences()).await
}
