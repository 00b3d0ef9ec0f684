//! Runs the time steps of a stencil, on any back end.
//!
//! Each step starts its halo exchange, computes the interior meanwhile, and computes the boundary layers once the halos
//! have arrived. With temporal blocking the interior advances several steps at once.
//!
//! All steps run within one device operation, which their exchanges share. They submit no operations of their own.

use std::cell::Cell;
use std::future::ready;
use std::sync::Arc;

use futures_util::FutureExt;
use scopeguard::ScopeGuard;

use super::options::StepOptions;
use super::plan::StencilPlan;
use super::streaming::Streamed;
use super::tile_halos::{RowEnd, copy_constant_faces, row_ends};
use crate::actors::device::{
    BoxCopies, Cells, CheckedSweep, Encoder, Endpoint, Fence, KernelCode, Moves, Operation, PreparedCopy, Queue,
    Scratch, passed,
};
use crate::actors::exchange::{Permission, StencilStep};
use crate::actors::geometry::{CellBox, Directions, TemporalBlock};
use crate::actors::grid::handle::GridState;
use crate::actors::grid::plan::ConditionPass;
use crate::actors::grid::transfer::start_under;
use crate::actors::kernel::Partial;
use crate::base::{Result, SourceLine, error};

/// From this step on, the same exchange has run on both copies of each field, so both hold the values of fixed edges.
const FILLED_FROM: usize = 3;

/// Returns this rank's part of each reduction. A single step with no reductions and no tables may only be enqueued by
/// then; any other run has ended.
pub(crate) async fn run_steps(
    grid: &GridState,
    mut operation: Operation,
    plan: &StencilPlan<'_>,
    kernel: KernelCode<'_>,
) -> Result<Vec<Partial>> {
    for &Streamed { operand, partner, displacement } in plan.streamed.iter().filter(|_| plan.steps_in_place > 0) {
        operation.stream_into(plan.fields[operand].store.id, plan.fields[partner].store.id, displacement);
    }
    let operation = &Arc::new(operation);
    let has_begun = &Cell::new(false);
    let unfinished = scopeguard::guard((), |()| poison_written(operation, plan, has_begun.get()));
    let prepared = operation.prepare_sweep(kernel, plan.region.clone(), &plan.swept);
    let sweep = grid.local_device.naming_holders(prepared).await?;
    let mut buffer_copies = Vec::new();
    for (field, _) in plan.doubled() {
        let boxes = Vec::from_iter(plan.carried(field).into_iter().map(|copy| (copy, [0; 2])));
        if boxes.is_empty() {
            continue;
        }
        let [front, back] = [Endpoint::Front(field.store.id), Endpoint::Back(field.store.id)];
        let [from, to] = if plan.swaps_buffers { [front, back] } else { [back, front] };
        let moves = Moves::Boxes(BoxCopies { boxes, cells: Cells::Copied(field.element_size) });
        buffer_copies.push(Box::pin(PreparedCopy::new(operation.backend(), from, to, moves)).await?);
    }
    // The rare futures are boxed, since every call would otherwise copy their states.
    let has_wall_faces = plan.fields.iter().any(|field| field.sets_wall_faces());
    let wall_faces = if has_wall_faces { Box::pin(wall_faces(operation, plan)).await? } else { Vec::new() };
    let row_ends = Vec::new();
    let mut runner =
        Runner { grid, operation, plan, sweep, buffer_copies, wall_faces, row_ends, since_yield: 0, has_begun };
    if plan.swaps_buffers && plan.options.steps > 0 {
        runner.copy(&runner.buffer_copies)?;
    }
    let next = match plan.temporal_block {
        Some(block) => Box::pin(runner.run_blocks(block)).await?,
        None => 0,
    };
    let (interior, boundary) = plan.tiling.interior_and_boundary();
    for step in next..plan.options.steps {
        let arrival = runner.begin_step(step).await?;
        runner.compute(step, &[], interior.clone().tiles(plan.tiling.tile).map(|tile| (0, tile))).await?;
        runner.end_step(step, &arrival.await?, boundary).await?;
        if step + 1 == plan.steps_in_place {
            runner.sweep.end_streaming();
        }
    }
    runner.finish().await.inspect(|_| ScopeGuard::into_inner(unfinished))
}

/// A run that ends early leaves cells of different steps in the fields that it writes, so nothing may read those. A
/// field that was poisoned before stays so, even if the run has not begun.
#[cold]
fn poison_written(operation: &Operation, plan: &StencilPlan<'_>, has_begun: bool) {
    let kernel = plan.options.kernel_name;
    for (field, traced) in plan.fields.iter().zip(&plan.trace.operands) {
        if traced.is_written && has_begun || operation.has_cleared_poison(field.store.id) {
            let cause = error!(
                Invalid,
                "{} has no valid cells, since an `apply` or `iterate` of `{kernel}` was dropped or has failed halfway; \
                 `fill`, `load` or `clear` it",
                field.store.label
            );
            operation.poison(field.store.id, &cause);
        }
    }
}

/// Prepares the copies that set the faces on Dirichlet walls, in the fields that the kernel writes.
async fn wall_faces(operation: &Operation, plan: &StencilPlan<'_>) -> Result<Vec<PreparedCopy>> {
    let mut prepared = Vec::new();
    for (field, _) in
        plan.fields.iter().zip(&plan.trace.operands).filter(|(it, traced)| traced.is_written && it.sets_wall_faces())
    {
        let conditions = field.conditions.expect("the field has a Dirichlet edge");
        let geometry = field.geometry(if plan.overhangs { Directions::ALL } else { Directions::from_iter([]) }, true);
        for ConditionPass { constant, cells, copies } in conditions.wall_faces(&geometry, field.membership.number) {
            let from = Endpoint::Scratch(Scratch::constants(operation.backend(), &constant.unwrap_or_default()).await?);
            let moves = Moves::Boxes(BoxCopies { boxes: copies.into_iter().map(|it| (it, [0; 2])).collect(), cells });
            prepared.push(PreparedCopy::new(operation.backend(), from, Endpoint::Front(field.store.id), moves).await?);
        }
    }
    Ok(prepared)
}

/// The number of steps by which a tile is ahead of the current step, and its cells.
type Tile = (usize, CellBox);

struct Runner<'a> {
    grid: &'a GridState,
    operation: &'a Arc<Operation>,
    plan: &'a StencilPlan<'a>,
    sweep: CheckedSweep<'a>,
    /// The copies between the front and the back of each doubled field; see [`StencilPlan::swaps_buffers`].
    buffer_copies: Vec<PreparedCopy>,
    wall_faces: Vec<PreparedCopy>,
    /// The halo cells that each tile fills in its own rows, during temporal blocking only. That saves the next exchange
    /// a pass over the whole block.
    row_ends: Vec<RowEnd<'a>>,
    /// The number of cells computed since the last yield to the rank's actors.
    since_yield: usize,
    /// Whether any tile has been computed.
    has_begun: &'a Cell<bool>,
}

impl Runner<'_> {
    fn copy(&self, copies: &[PreparedCopy]) -> Result<()> {
        if !copies.is_empty() {
            self.operation
                .enqueue(Queue::Compute, &[], |encoder| copies.iter().try_for_each(|copy| encoder.run(copy)))?;
        }
        Ok(())
    }

    /// Resets the reductions and starts the step's exchange, if it has one. Returns a future for the arrival of the
    /// halos.
    async fn begin_step(&mut self, step: usize) -> Result<impl Future<Output = Result<Vec<Fence>>> + use<>> {
        self.sweep.begin_step();
        let Some(pattern) = self.plan.exchange(step) else { return Ok(ready(Ok(Vec::new())).left_future()) };
        let stencil = Some(StencilStep {
            has_row_ends: step > 0 && !self.row_ends.is_empty(),
            has_constants: step >= FILLED_FROM && !self.plan.overhangs && self.plan.steps_in_place == 0,
        });
        let permission = Permission { target: self.operation.clone(), source: None, stencil };
        Ok(start_under(self.grid, permission, pattern, self.plan.options.site).await?.right_future())
    }

    /// Computes the boundary layers once the halos are in place, and makes the new values the current ones.
    async fn end_step(&mut self, step: usize, halos: &[Fence], boundary: &[CellBox]) -> Result<()> {
        let tiles = boundary.iter().flat_map(|side| side.clone().tiles(self.plan.tiling.tile));
        self.compute(step, halos, tiles.map(|tile| (0, tile))).await?;
        if self.plan.swaps_buffers {
            self.operation.flip();
        } else {
            self.copy(&self.buffer_copies)?;
        }
        self.copy(&self.wall_faces)
    }

    /// Takes steps in temporal blocks, and returns how many.
    async fn run_blocks(&mut self, block: TemporalBlock) -> Result<usize> {
        // Only the last step's reductions count, so that step runs outside any temporal block.
        let steps = self.plan.options.steps - usize::from(!self.plan.trace.reductions.is_empty());
        if block.fills_row_ends() {
            self.row_ends = row_ends(self.grid, self.plan, &block).await?;
        }
        let mut next = 0;
        while steps - next > 1 {
            let depth = (steps - next).div_ceil((steps - next).div_ceil(block.depth));
            self.run_block(&block, next, depth).await?;
            next += depth;
        }
        self.row_ends.clear();
        Ok(next)
    }

    /// Advances the interior by `depth` steps during the first exchange, and then the boundary layers step by step.
    async fn run_block(&mut self, block: &TemporalBlock, first: usize, depth: usize) -> Result<()> {
        let arrival = self.begin_step(first).await?;
        if first == 0 {
            self.operation.enqueue(Queue::Compute, &[], |encoder| copy_constant_faces(encoder, self.plan, block))?;
        }
        self.compute(first, &[], block.tiles(depth)).await?;
        self.end_step(first, &arrival.await?, &block.boundary(0)).await?;
        for ahead in 1..depth {
            let arrival = self.begin_step(first + ahead).await?;
            self.end_step(first + ahead, &arrival.await?, &block.boundary(ahead)).await?;
        }
        Ok(())
    }

    /// Computes tiles after these fences.
    async fn compute(&mut self, step: usize, after: &[Fence], tiles: impl Iterator<Item = Tile>) -> Result<()> {
        let Self { grid, operation, plan, sweep, row_ends, since_yield, has_begun, .. } = self;
        let mut tiles = tiles.peekable();
        // Later steps must come after the fences too, so those are waited for even with no tiles.
        let mut must_wait = !after.is_empty();
        while std::mem::take(&mut must_wait) | tiles.peek().is_some() {
            if *since_yield >= plan.tiling.cells_between_yields {
                *since_yield = 0;
                operation.yield_now().await;
            }
            let work = |encoder: &mut Encoder| {
                while let Some((ahead, tile)) = tiles.next_if(|_| *since_yield < plan.tiling.cells_between_yields) {
                    *since_yield += tile.count();
                    has_begun.set(true);
                    match plan.options.lattice {
                        Some(lattice) => lattice
                            .boxes(&grid.block, &tile, step)
                            .try_for_each(|cells| sweep.run(encoder, &cells, step, 0))?,
                        None => sweep.run(encoder, &tile, step + ahead, ahead)?,
                    }
                    row_ends.iter().try_for_each(|end| end.fill(encoder, &tile, ahead))?;
                }
                Ok(())
            };
            operation.compute(after, work).await?;
        }
        Ok(())
    }

    async fn finish(self) -> Result<Vec<Partial>> {
        let StepOptions { steps, is_single, .. } = *self.plan.options;
        let partials = self.sweep.finish(steps > 0).await?;
        if is_single {
            self.operation.set_line(&SourceLine::of(self.plan.options.site));
        } else {
            passed(self.operation.fences()).await?;
        }
        Ok(partials)
    }
}
