//! Steps of a kernel on the host: exchange, interior, rim, and again.

use std::any::type_name;
use std::sync::Arc;

use super::course::Course;
use super::tiling::Tiling;
use super::{handle, transfer};
use crate::actors::device::host::{Placed, Sweep, copy};
use crate::actors::device::{Cells, Cuboid, Kernel, Lease, Memory};
use crate::error::Result;
use crate::observe::Activity;
use crate::runtime::Node;

/// Gives this rank's part of each reduction.
pub(super) async fn run<K: Kernel<D>, const D: usize>(
    grid: &handle::Core,
    lease: &Arc<Lease>,
    course: &Course,
    kernel: &K,
) -> Result<Vec<u64>> {
    let sweep = Sweep::new(kernel, &course.trace, grid.world.simd());
    let mut run = Run { node: grid.world.node(), sweep, tiling: &course.tiling, unrested: 0 };
    for step in 0..course.steps {
        let (operands, mut arrival) = (course.operands(lease, Memory::host), None);
        if let Some(pattern) = &course.exchanges[step.min(1)] {
            arrival = Some(transfer::start_under(grid, lease, pattern, course.site).await?);
        }
        if step == 0 && course.flips {
            carry(lease, course);
        }
        run.sweep.begin(course.moment(step));
        run.compute(&operands, &course.tiling.interior).await;
        if let Some(arrival) = arrival {
            arrival.await?;
        }
        for side in &course.tiling.rim {
            run.compute(&operands, side).await;
        }
        if course.flips { lease.flip() } else { carry(lease, course) }
    }
    Ok(run.sweep.totals)
}

fn carry(lease: &Lease, course: &Course) {
    for (field, copies) in &course.carries {
        let [from, to] = course.carried(lease, field.store.id).map(|memory| (memory.host(), 0));
        copies.iter().for_each(|cells| copy(from, to, Cells::Copied(field.element_size), cells));
    }
}

struct Run<'a, K, const D: usize> {
    node: &'a Node,
    sweep: Sweep<'a, K, D>,
    tiling: &'a Tiling,
    /// Cells computed since the rank's actors last ran.
    unrested: usize,
}

impl<K: Kernel<D>, const D: usize> Run<'_, K, D> {
    async fn compute(&mut self, operands: &[Placed<'_>], cells: &Cuboid) {
        for tile in cells.clone().tiles(self.tiling.tile) {
            if self.unrested >= self.tiling.breath {
                self.unrested = 0;
                self.node.breathe().await;
            }
            self.unrested += tile.count();
            let start = self.node.home.start_span();
            self.sweep.run(operands, tile);
            self.node.home.end_span(start, Activity::Kernel, type_name::<K>());
        }
    }
}
