//! Steps of a kernel on the host: exchange, interior, rim, and again. The interiors of several steps may be one wave.

use std::any::type_name;
use std::sync::Arc;

use super::actor::Leases;
use super::course::Course;
use super::edge::Wall;
use super::wavefront::Wavefront;
use super::{handle, transfer};
use crate::actors::device::host::{self, Placed, Sweep, copy};
use crate::actors::device::{BoxCopy, Cells, Cuboid, Kernel, Lease, Memory, Strided};
use crate::error::{Result, error};
use crate::observe::Activity;

/// Gives this rank's part of each reduction.
pub(super) async fn run<K: Kernel<D>, const D: usize>(
    grid: &handle::Core,
    lease: &Arc<Lease>,
    course: &Course,
    kernel: &K,
) -> Result<Vec<u64>> {
    let sweep = Sweep::new(kernel, &course.trace, grid.world.simd());
    let (mut run, mut step) = (Run { grid, lease, course, sweep, ends: Vec::new(), unrested: 0 }, 0);
    if let Some(wave) = course.wavefront(grid) {
        // The step whose reductions count goes by itself, so that their bits do not depend on the cache.
        let steps = course.steps - usize::from(!course.trace.reductions.is_empty());
        run.ends = if wave.ends_rows() { row_ends(grid, course)? } else { Vec::new() };
        while steps - step > 1 {
            let depth = (steps - step).div_ceil((steps - step).div_ceil(wave.depth));
            run.wave(&wave, step, depth).await?;
            step += depth;
        }
        run.ends.clear();
    }
    for step in step..course.steps {
        let (operands, arrival) = (course.operands(lease, Memory::host), run.begin(step).await?);
        run.compute(&operands, &course.tiling.interior).await;
        run.end(step, arrival, &course.tiling.rim).await?;
    }
    Ok(run.sweep.totals)
}

fn carry(lease: &Lease, course: &Course) {
    for (field, copies) in &course.carries {
        let [from, to] = course.carried(lease, field.store.id).map(|memory| (memory.host(), 0));
        copies.iter().for_each(|cells| copy(from, to, Cells::Copied(field.element_size), cells));
    }
}

/// A halo cell of each row of a doubled field, along a last axis that is not split.
struct RowEnd {
    operand: usize,
    cell: isize,
    /// A cell of that row, or a fixed value.
    source: Result<isize, host::Memory>,
}

fn row_ends(grid: &handle::Core, course: &Course) -> Result<Vec<RowEnd>> {
    let (length, mut ends) = (grid.block[2].len() as isize, Vec::new());
    let operands = course.fields.iter().zip(&course.trace.operands).enumerate();
    for (operand, (field, traced)) in operands.filter(|(_, (_, traced))| traced.is_doubled()) {
        let [below, above] = traced.reach[2].map(|reach| reach as isize);
        for cell in (-below..0).chain(length..length + above) {
            let source = match field.ends[2].resolve(cell, length as usize) {
                Ok(source) => Ok(source as isize),
                Err(side) if field.ends[2].is(Wall::User, side) => continue,
                Err(side) => {
                    let value = &field.fixed[(4 + side as usize) * field.element_size..][..field.element_size];
                    Err(host::Memory::holding(value).map_err(|cause| error!(Memory, "out of memory: {cause}"))?)
                }
            };
            ends.push(RowEnd { operand, cell, source });
        }
    }
    Ok(ends)
}

impl RowEnd {
    /// In these rows, which have just been written.
    fn fill(&self, course: &Course, operands: &[Placed], rows: &Cuboid) {
        let (&Placed { back, origin, .. }, [x, y, _], [planes, rows, _]) =
            (&operands[self.operand], rows.start(), rows.shape());
        let (memory, from) = match &self.source {
            Ok(source) => (back, origin.at([x, y, *source])),
            Err(fixed) => (fixed, Strided { first: 0, strides: [0; 3] }),
        };
        let column = BoxCopy { from, to: origin.at([x, y, self.cell]), shape: [planes, rows, 1] };
        copy((memory, 0), (back, 0), Cells::Copied(course.fields[self.operand].element_size), &column);
    }
}

struct Run<'a, K, const D: usize> {
    grid: &'a handle::Core,
    lease: &'a Arc<Lease>,
    course: &'a Course,
    sweep: Sweep<'a, K, D>,
    /// While there are any, each tile fills them. That spares the next exchange a pass over the whole block.
    ends: Vec<RowEnd>,
    /// Cells computed since the rank's actors last ran.
    unrested: usize,
}

impl<K: Kernel<D>, const D: usize> Run<'_, K, D> {
    /// Starts a step's exchange, and gives its arrival.
    async fn begin(&mut self, step: usize) -> Result<Option<impl Future<Output = Result<()>> + use<K, D>>> {
        let (Self { grid, lease, course, .. }, mut arrival) = (&*self, None);
        if let Some(pattern) = &course.exchanges[step.min(1)] {
            let has_row_ends = step > 0 && !self.ends.is_empty();
            let leases = Leases { has_row_ends, ..Leases::one(Arc::clone(lease)) };
            arrival = Some(transfer::start_under(grid, leases, pattern, course.site).await?);
        }
        if step == 0 && course.flips {
            carry(lease, course);
        }
        self.sweep.begin(self.course.moment(step));
        Ok(arrival)
    }

    async fn end(
        &mut self,
        step: usize,
        arrival: Option<impl Future<Output = Result<()>>>,
        rim: &[Cuboid],
    ) -> Result<()> {
        if let Some(arrival) = arrival {
            arrival.await?;
        }
        let operands = self.course.operands(self.lease, Memory::host);
        self.sweep.go_to(self.course.moment(step));
        for side in rim {
            self.compute(&operands, side).await;
        }
        if self.course.flips {
            self.lease.flip()
        } else {
            carry(self.lease, self.course)
        }
        Ok(())
    }

    async fn wave(&mut self, wave: &Wavefront, first: usize, depth: usize) -> Result<()> {
        let (course, lease, mut arrival) = (self.course, self.lease, self.begin(first).await?);
        let sides = [(); 2].map(|()| (course.operands(lease, Memory::host), lease.flip()).0);
        for (step, tile) in wave.tiles(depth) {
            self.rest().await;
            self.sweep.go_to(course.moment(first + step));
            self.tile(&sides[step % 2], tile);
        }
        for step in 0..depth {
            let arrival = if step == 0 { arrival.take() } else { self.begin(first + step).await? };
            self.end(first + step, arrival, &wave.rim(step)).await?;
        }
        Ok(())
    }

    async fn compute(&mut self, operands: &[Placed<'_>], cells: &Cuboid) {
        for tile in cells.clone().tiles(self.course.tiling.tile) {
            self.rest().await;
            self.tile(operands, tile);
        }
    }

    async fn rest(&mut self) {
        if self.unrested >= self.course.tiling.breath {
            self.unrested = 0;
            self.grid.world.node().breathe().await;
        }
    }

    fn tile(&mut self, operands: &[Placed<'_>], tile: Cuboid) {
        let home = &self.grid.world.node().home;
        let start = home.start_span();
        self.unrested += tile.count();
        self.sweep.run(operands, tile.clone());
        self.ends.iter().for_each(|end| end.fill(self.course, operands, &tile));
        home.end_span(start, Activity::Kernel, type_name::<K>());
    }
}
