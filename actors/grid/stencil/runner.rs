//! Steps of a kernel on the host: exchange, interior, rim, and again. The interiors of several steps may be one wave.

use std::any::type_name;
use std::sync::Arc;

use super::plan::StencilPlan;
use crate::actors::device::{HostMemory, HostSweep, Lease, Memory, Placed, copy};
use crate::actors::geometry::{BoxCopy, CellBox, Cells, Strided, TemporalBlock};
use crate::actors::grid::actor::Leases;
use crate::actors::grid::edge::BoundaryKind;
use crate::actors::grid::handle::GridState;
use crate::actors::grid::transfer;
use crate::actors::kernel::Kernel;
use crate::base::{Result, error};
use crate::observe::Activity;

/// Gives this rank's part of each reduction.
pub(crate) async fn run<K: Kernel<D>, const D: usize>(
    grid: &GridState,
    lease: &Arc<Lease>,
    plan: &StencilPlan,
    kernel: &K,
) -> Result<Vec<u64>> {
    let sweep = HostSweep::new(kernel, &plan.trace, grid.world.simd());
    let (mut run, mut step) = (Run { grid, lease, plan, sweep, ends: Vec::new(), since_yield: 0 }, 0);
    if let Some(wave) = plan.temporal_block(grid) {
        // The step whose reductions count goes by itself, so that their bits do not depend on the cache.
        let steps = plan.steps - usize::from(!plan.trace.reductions.is_empty());
        run.ends = if wave.ends_rows() { row_ends(grid, plan)? } else { Vec::new() };
        while steps - step > 1 {
            let depth = (steps - step).div_ceil((steps - step).div_ceil(wave.depth));
            run.wave(&wave, step, depth).await?;
            step += depth;
        }
        run.ends.clear();
    }
    for step in step..plan.steps {
        let (operands, arrival) = (plan.operands(lease, Memory::host), run.begin(step).await?);
        run.compute(&operands, &plan.tiling.interior).await;
        run.end(step, arrival, &plan.tiling.boundary).await?;
    }
    Ok(run.sweep.totals)
}

fn carry(lease: &Lease, plan: &StencilPlan) {
    for (field, copies) in &plan.carries {
        let [from, to] = plan.carried(lease, field.store.id).map(|memory| (memory.host(), 0));
        copies.iter().for_each(|cells| copy(from, to, Cells::Copied(field.element_size), cells));
    }
}

/// A halo cell of each row of a doubled field, along a last axis that is not split.
struct RowEnd {
    operand: usize,
    cell: isize,
    /// A cell of that row, or a fixed value.
    source: Result<isize, HostMemory>,
}

fn row_ends(grid: &GridState, plan: &StencilPlan) -> Result<Vec<RowEnd>> {
    let (length, mut ends) = (grid.block[2].len() as isize, Vec::new());
    let operands = plan.fields.iter().zip(&plan.trace.operands).enumerate();
    for (operand, (field, traced)) in operands.filter(|(_, (_, traced))| traced.is_doubled()) {
        let [below, above] = traced.reach[2].map(|reach| reach as isize);
        for cell in (-below..0).chain(length..length + above) {
            let source = match field.ends[2].resolve(cell, length as usize) {
                Ok(source) => Ok(source as isize),
                Err(side) if field.ends[2].is(BoundaryKind::User, side) => continue,
                Err(side) => {
                    let value = &field.fixed[(4 + side as usize) * field.element_size..][..field.element_size];
                    Err(HostMemory::holding(value).map_err(|cause| error!(Memory, "out of memory: {cause}"))?)
                }
            };
            ends.push(RowEnd { operand, cell, source });
        }
    }
    Ok(ends)
}

impl RowEnd {
    /// In these rows, which have just been written.
    fn fill(&self, plan: &StencilPlan, operands: &[Placed], rows: &CellBox) {
        let (&Placed { back, origin, .. }, [x, y, _], [planes, rows, _]) =
            (&operands[self.operand], rows.start(), rows.shape());
        let (memory, from) = match &self.source {
            Ok(source) => (back, origin.at([x, y, *source])),
            Err(fixed) => (fixed, Strided { first: 0, strides: [0; 3] }),
        };
        let column = BoxCopy { from, to: origin.at([x, y, self.cell]), shape: [planes, rows, 1] };
        copy((memory, 0), (back, 0), Cells::Copied(plan.fields[self.operand].element_size), &column);
    }
}

struct Run<'a, K, const D: usize> {
    grid: &'a GridState,
    lease: &'a Arc<Lease>,
    plan: &'a StencilPlan,
    sweep: HostSweep<'a, K, D>,
    /// While there are any, each tile fills them. That spares the next exchange a pass over the whole block.
    ends: Vec<RowEnd>,
    /// Cells computed since the rank's actors last ran.
    since_yield: usize,
}

impl<K: Kernel<D>, const D: usize> Run<'_, K, D> {
    /// Starts a step's exchange, and gives its arrival.
    async fn begin(&mut self, step: usize) -> Result<Option<impl Future<Output = Result<()>> + use<K, D>>> {
        let (Self { grid, lease, plan, .. }, mut arrival) = (&*self, None);
        if let Some(pattern) = &plan.exchanges[step.min(1)] {
            let has_row_ends = step > 0 && !self.ends.is_empty();
            let leases = Leases { has_row_ends, ..Leases::one(Arc::clone(lease)) };
            arrival = Some(transfer::start_under(grid, leases, pattern, plan.site).await?);
        }
        if step == 0 && plan.flips {
            carry(lease, plan);
        }
        self.sweep.begin(self.plan.moment(step));
        Ok(arrival)
    }

    async fn end(
        &mut self,
        step: usize,
        arrival: Option<impl Future<Output = Result<()>>>,
        boundary: &[CellBox],
    ) -> Result<()> {
        if let Some(arrival) = arrival {
            arrival.await?;
        }
        let operands = self.plan.operands(self.lease, Memory::host);
        self.sweep.go_to(self.plan.moment(step));
        for side in boundary {
            self.compute(&operands, side).await;
        }
        if self.plan.flips {
            self.lease.flip()
        } else {
            carry(self.lease, self.plan)
        }
        Ok(())
    }

    async fn wave(&mut self, wave: &TemporalBlock, first: usize, depth: usize) -> Result<()> {
        let (plan, lease, mut arrival) = (self.plan, self.lease, self.begin(first).await?);
        let sides = [(); 2].map(|()| (plan.operands(lease, Memory::host), lease.flip()).0);
        for (step, tile) in wave.tiles(depth) {
            self.rest().await;
            self.sweep.go_to(plan.moment(first + step));
            self.tile(&sides[step % 2], tile);
        }
        for step in 0..depth {
            let arrival = if step == 0 { arrival.take() } else { self.begin(first + step).await? };
            self.end(first + step, arrival, &wave.boundary(step)).await?;
        }
        Ok(())
    }

    async fn compute(&mut self, operands: &[Placed<'_>], cells: &CellBox) {
        for tile in cells.clone().tiles(self.plan.tiling.tile) {
            self.rest().await;
            self.tile(operands, tile);
        }
    }

    async fn rest(&mut self) {
        if self.since_yield >= self.plan.tiling.cells_between_yields {
            self.since_yield = 0;
            self.grid.world.rank_state().yield_now().await;
        }
    }

    fn tile(&mut self, operands: &[Placed<'_>], tile: CellBox) {
        let handle = &self.grid.world.rank_state().handle;
        let start = handle.start_span();
        self.since_yield += tile.count();
        self.sweep.run(operands, tile.clone());
        self.ends.iter().for_each(|end| end.fill(self.plan, operands, &tile));
        handle.end_span(start, Activity::Kernel, type_name::<K>());
    }
}
