//! Runs a kernel over a box of cells, a few lanes at a time.

use crate::actors::device::backend::interface::{KernelCode, Placed, Stream, Sweep};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::native::{COUNT, OperandPointer, Partials, Pointers, ReductionPartials, SweepBox};
use crate::actors::geometry::{CellBox, Strided};
use crate::actors::kernel::Reduced;
use crate::base::Result;
use crate::observe::Activity;
use crate::rank::RankHandle;

pub(super) struct HostSweep<'a> {
    handle: &'a RankHandle,
    kernel: KernelCode<'a>,
    pointers: Pointers,
    partials: Vec<ReductionPartials>,
    /// The result of each reduction, over the cells since the step began.
    totals: Vec<u64>,
}

impl<'a> HostSweep<'a> {
    pub fn new(handle: &'a RankHandle, kernel: KernelCode<'a>) -> Self {
        assert!(handle.job.settings.simd.is_supported(), "this processor has no {}", handle.job.settings.simd);
        let partials = vec![[Partials([0; COUNT]); 2]; kernel.trace.feeds.len()];
        Self { handle, kernel, pointers: Pointers::default(), partials, totals: Vec::new() }
    }

    /// # Safety
    ///
    /// The contract of [`NativeLoop::run`](crate::actors::device::backend::native::NativeLoop::run) applies, except
    /// that `new` has checked the instruction set.
    unsafe fn dispatch(&self, extent: SweepBox) {
        // SAFETY: the caller's promise, and `new` checked the instructions.
        unsafe { self.kernel.native.run(self.handle.job.settings.simd, &self.pointers, extent) }
    }

    /// Fields with different halos share only the stride within a row, so each pointer advances by its own strides.
    ///
    /// # Safety
    ///
    /// The contract of [`Sweep::run`] applies, and `set_pointers` was called for this box.
    unsafe fn row_by_row(&mut self, operands: &[Placed], extent: SweepBox) {
        let [planes, rows, length] = extent.shape;
        let moves = Vec::from_iter(self.kernel.trace.steps.iter().map(|&(index, _)| {
            let [plane, row, _] = operands[index].origin.strides;
            let size = self.kernel.trace.operands[index].element_size;
            [row, plane - (rows as isize - 1) * row].map(|elements| elements * size as isize)
        }));
        for (plane, row) in ndarray::indices((planes, rows)) {
            let first = extent.first.at([plane as isize, row as isize, 0]);
            // SAFETY: `set_pointers` checked every pointer for the box, and they have moved to this row of it.
            unsafe { self.dispatch(SweepBox { shape: [1, 1, length], first, ..extent }) };
            for (pointer, moves) in self.pointers.operands.iter_mut().zip(&moves) {
                pointer.start = pointer.start.wrapping_offset(moves[usize::from(row + 1 == rows)]);
            }
        }
    }

    fn set_pointers(&mut self, operands: &[Placed], cells: &CellBox) {
        self.pointers.operands.clear();
        self.pointers.operands.extend(self.kernel.trace.steps.iter().map(|&(index, step)| {
            let traced = &self.kernel.trace.operands[index];
            let placed = &operands[index];
            let memory = if step.is_write { placed.back } else { placed.front };
            let place = placed.origin.at(cells.start()).at(step.offset());
            let start = memory.elements(place.span(cells.shape()).end, traced.element_size);
            let first = (place.first as isize - step.offset()[2]) * traced.element_size as isize;
            OperandPointer { start: start.wrapping_offset(first), buffer: traced.buffer, usage: step }
        }));
        self.pointers.reductions.clear();
        for (&(index, operation), partials) in self.kernel.trace.feeds.iter().zip(&mut self.partials) {
            let Reduced { buffer, fold, .. } = self.kernel.trace.reductions[index];
            *partials = [Partials([fold.neutral; COUNT]); 2];
            let start = partials.as_mut_ptr().cast();
            self.pointers.reductions.push(OperandPointer { start, buffer, usage: operation });
        }
    }
}

impl Sweep for HostSweep<'_> {
    fn begin_step(&mut self) {
        self.totals.clear();
        self.totals.extend(self.kernel.trace.reductions.iter().map(|reduced| reduced.fold.neutral));
    }

    unsafe fn run(&mut self, _: &mut dyn Stream, operands: &[Placed], cells: &CellBox, step: usize) -> Result<()> {
        let start = self.handle.start_span();
        self.set_pointers(operands, cells);
        let strides = operands.first().map_or([0, 0, 1], |first| first.origin.strides);
        let repeatable = !self.kernel.trace.updates_in_place();
        let extent = SweepBox { shape: cells.shape(), strides, first: self.kernel.origin(cells, step), repeatable };
        if operands.iter().all(|operand| operand.origin.strides == strides) {
            let is_one_row = !self.kernel.trace.uses_index() && Strided::packed(0, extent.shape).strides == strides;
            let shape = if is_one_row { [1, 1, cells.count()] } else { extent.shape };
            // SAFETY: `set_pointers` checked every pointer for this box.
            unsafe { self.dispatch(SweepBox { shape, ..extent }) };
        } else {
            // SAFETY: as above.
            unsafe { self.row_by_row(operands, extent) };
        }
        for (&(index, _), partials) in self.kernel.trace.feeds.iter().zip(&self.partials) {
            let fold = self.kernel.trace.reductions[index].fold;
            let words = partials.iter().flat_map(|partials| partials.0);
            self.totals[index] = words.fold(self.totals[index], |total, word| fold.combine(total, word));
        }
        self.handle.end_span(start, Activity::Kernel, self.kernel.name);
        Ok(())
    }

    unsafe fn store_reduction(&self, _: &mut dyn Stream, number: usize, to: &Memory, offset: usize) -> Result<()> {
        let size = self.kernel.trace.reductions[number].fold.of.size;
        // SAFETY: the caller's promise.
        unsafe { to.slice_mut(offset..offset + size) }.copy_from_slice(&self.totals[number].to_le_bytes()[..size]);
        Ok(())
    }
}
