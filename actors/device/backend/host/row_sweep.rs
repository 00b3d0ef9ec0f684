//! Runs a kernel's loop over rows, and folds the terms of its reductions.
//!
//! The last rows, which do not fill a vector, are copied to padded memory, and the same loop runs on the copies.

use std::cell::Cell;
use std::ops::Range;
use std::time::Instant;

use super::terms::fold_terms;
use super::trial::{FEWEST_CELLS, Trial};
use crate::actors::device::backend::interface::{ReadOutcome, RowCode, RowMemory, RowSweep, Stream, SweepOutcome};
use crate::actors::device::backend::native::{LoopKind, OperandTable, RowSpan, TERMS, with_active_lanes};
use crate::actors::kernel::{Addressing, BufferId, Partial, RowOperand};
use crate::base::Result;
use crate::observe::Activity;
use crate::rank::RankHandle;

pub(super) struct HostRowSweep<'a> {
    handle: &'a RankHandle,
    kernel: RowCode<'a>,
    widest: LoopKind,
    table: OperandTable,
    terms: Vec<u64>,
    /// The memory of the operands that have none.
    spare: u64,
    partials: Vec<Partial>,
}

thread_local! {
    /// The memory for terms, while no sweep has it.
    static SPARE_TERMS: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

impl Drop for HostRowSweep<'_> {
    fn drop(&mut self) {
        let _the_thread_may_be_ending = SPARE_TERMS.try_with(|spare| spare.set(std::mem::take(&mut self.terms)));
    }
}

/// Returns the keys under which the loop looks for an operand.
fn keys(operand: &RowOperand) -> impl Iterator<Item = BufferId> {
    let key = |is_write| operand.access.key(operand.buffer, is_write);
    operand.is_read.then(|| key(false)).into_iter().chain(operand.is_written.then(|| key(true)))
}

impl<'a> HostRowSweep<'a> {
    pub fn new(handle: &'a RankHandle, kernel: RowCode<'a>, widest: LoopKind) -> Self {
        let trace = kernel.trace;
        let parameters = trace.parameters.iter().map(|&(key, _)| key);
        let mut table = OperandTable::new(trace.operands.iter().flat_map(keys).chain(parameters));
        for (key, numbers) in &trace.parameters {
            table.entry(*key).front = numbers.as_ptr().cast_mut().cast();
        }
        let partials = trace.reductions.iter().map(|reduced| reduced.fold.empty()).collect();
        let mut terms = SPARE_TERMS.take();
        terms.resize(terms.len().max(TERMS * trace.feeds.len()), 0);
        Self { handle, kernel, widest, table, terms, spare: 0, partials }
    }

    /// Runs whole vectors with the loop that suits the kernel, or times both kinds on halves of the rows.
    ///
    /// # Safety
    ///
    /// The table is set for these rows.
    unsafe fn run_or_time(&mut self, rows: Range<usize>) {
        let mut trial = Trial::of(self.kernel.name);
        if self.widest == LoopKind::BASELINE || !trial.is_open() || rows.len() < FEWEST_CELLS {
            let kind = if trial.prefers_baseline() { LoopKind::BASELINE } else { self.widest };
            // SAFETY: the caller's promise.
            return unsafe { self.run_loop(kind, rows) };
        }
        let middle = rows.start + FEWEST_CELLS / 2;
        let end = rows.start + FEWEST_CELLS;
        let order = if trial.baseline_goes_first() { [0, 1] } else { [1, 0] };
        let mut times = [0.0; 2];
        for (kind, half) in order.into_iter().zip([rows.start..middle, middle..end]) {
            let start = Instant::now();
            // SAFETY: the caller's promise.
            unsafe { self.run_loop([LoopKind::BASELINE, self.widest][kind], half) };
            times[kind] = start.elapsed().as_secs_f64();
        }
        trial.record(self.kernel.name, times[0], times[1]);
        // SAFETY: the caller's promise.
        unsafe { self.run_loop(self.widest, end..rows.end) }
    }

    /// # Safety
    ///
    /// The table is set for these rows, rounded up to whole vectors. There is at most one vector, or they are all
    /// whole.
    unsafe fn run_loop(&mut self, kind: LoopKind, rows: Range<usize>) {
        let RowCode { trace, native, .. } = self.kernel;
        for start in rows.clone().step_by(TERMS) {
            let count = TERMS.min(rows.end - start);
            let group_bits = self.widest.lanes.ilog2();
            let span = RowSpan { start, count, group_bits, terms: self.terms.as_mut_ptr(), feeds: trace.feeds.len() };
            // SAFETY: the caller's promise.
            with_active_lanes(count, || unsafe { native.run(kind, &self.table, span) });
            for (&(index, _), terms) in trace.feeds.iter().zip(self.terms.chunks_exact_mut(TERMS)) {
                fold_terms(&trace.reductions[index].fold, &mut self.partials[index], terms, count, &[]);
            }
        }
    }

    /// Runs fewer rows than a vector has. The other lanes repeat the last row.
    ///
    /// # Safety
    ///
    /// The table is set for these rows, and has to be set again afterwards.
    unsafe fn run_on_copies(&mut self, operands: &[RowMemory], rows: Range<usize>) {
        let lanes = self.widest.lanes;
        let traced = self.kernel.trace.operands.iter().zip(operands);
        let mut copies = Vec::new();
        for (traced, operand) in traced.filter(|(traced, _)| traced.access.addressing == Addressing::Row) {
            let size = traced.access.row_bytes();
            let original = operand.memory.pointer(rows.start * size..rows.end * size);
            let mut copy = vec![0_u64; (lanes * size).div_ceil(8)];
            let start = copy.as_mut_ptr().cast::<u8>();
            for lane in 0..lanes {
                // SAFETY: both rows are inside their memory.
                unsafe { start.add(lane * size).copy_from(original.add(lane.min(rows.len() - 1) * size), size) };
            }
            keys(traced).for_each(|key| self.table.entry(key).front = start.wrapping_sub(rows.start * size));
            copies.push((copy, original, if traced.is_written { rows.len() * size } else { 0 }));
        }
        // SAFETY: the table is now set for the copies.
        unsafe { self.run_loop(self.widest, rows) };
        for (copy, original, written) in copies {
            // SAFETY: as for the first copy.
            unsafe { original.copy_from(copy.as_ptr().cast(), written) };
        }
    }
}

impl RowSweep for HostRowSweep<'_> {
    unsafe fn run(&mut self, _: &mut dyn Stream, operands: &[RowMemory], rows: Range<usize>) -> Result<()> {
        let start = self.handle.start_span();
        let lengths = self.kernel.lengths(operands, &rows, self.widest.lanes);
        for ((traced, operand), length) in self.kernel.trace.operands.iter().zip(operands).zip(lengths) {
            for key in keys(traced) {
                let entry = self.table.entry(key);
                entry.front = if length == 0 { (&raw mut self.spare).cast() } else { operand.memory.pointer(0..0) };
                entry.table_length = length;
            }
        }
        let whole = rows.end - rows.len() % self.widest.lanes;
        // SAFETY: `lengths` has checked the rows, and the rest is the caller's promise.
        unsafe { self.run_or_time(rows.start..whole) };
        if whole < rows.end {
            // SAFETY: as above.
            unsafe { self.run_on_copies(operands, whole..rows.end) };
        }
        for partial in &mut self.partials {
            if let Partial::Exact(sum) = partial {
                sum.carry();
            }
        }
        self.handle.end_span(start, Activity::Kernel, self.kernel.name);
        Ok(())
    }

    fn outcome(&mut self, _: &mut dyn Stream) -> Result<ReadOutcome> {
        let has_missed = |operand| keys(operand).any(|key| self.table.has_missed(key));
        let missed_table = self.kernel.trace.operands.iter().position(has_missed);
        let outcome = SweepOutcome { partials: std::mem::take(&mut self.partials), missed_table };
        Ok(Box::new(|| outcome))
    }
}
