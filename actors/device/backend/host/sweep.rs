//! Divides a box of cells among a kernel's loops, and folds the terms of its reductions.
//!
//! A loop takes rows of at least one vector. If the kernel updates nothing in place, the last vector of a row overlaps
//! the one before it. Otherwise, and in narrow boxes, the last few cells of each row are copied to rows that are one
//! vector long, and the same loop runs on the copies.
//!
//! If the kernel skips cells, the boxes in this file leave those out: they are contracted towards the first cell.

use std::array::from_fn;
use std::time::Instant;

use super::copy::copy_elements;
use super::terms::{fold_terms, neutral_term};
use super::trial::{FEWEST_CELLS, Trial};
use crate::actors::device::backend::interface::{KernelCode, Placed, ReadOutcome, Stream, Sweep, SweepOutcome};
use crate::actors::device::backend::memory::Memory;
use crate::actors::device::backend::native::{
    LoopKind, OperandEntry, OperandTable, SweepBox, SweepOrigin, TERMS, with_active_lanes,
};
use crate::actors::geometry::{BoxCopy, CellBox, Strided};
use crate::actors::kernel::{Binary, Instruction, Partial, Traced};
use crate::base::Result;
use crate::observe::Activity;
use crate::rank::RankHandle;

/// A kernel with more operations on 64-bit numbers has too many values at once for two registers each.
const CROWDED: usize = 64;

/// The number of operands that are prefetched while the terms of a sum are folded.
const PREFETCHED: usize = 2;

pub(super) struct HostSweep<'a> {
    handle: &'a RankHandle,
    kernel: KernelCode<'a>,
    /// The loop of four lanes, and the widest one.
    loops: [LoopKind; 2],
    trial: Option<Trial>,
    /// Whether the box that is being run overwrites cells that it reads.
    updates_in_place: bool,
    uses_index: bool,
    table: OperandTable,
    /// The first cell of the box that is being run.
    first: [isize; 3],
    /// The terms of each `reduce`, from the first word that starts a cache line.
    terms: Vec<u64>,
    /// How many terms of each minimum and maximum have been combined in place, and are not folded yet.
    unfolded: usize,
    /// The copies of the ends of rows.
    staging: Vec<u64>,
    /// The result of each reduction, over the cells since the step began.
    partials: Vec<Partial>,
}

impl<'a> HostSweep<'a> {
    pub fn new(handle: &'a RankHandle, kernel: KernelCode<'a>) -> Self {
        let trace = kernel.trace;
        let instructions = trace.program.instructions.iter();
        let wide = instructions.filter(|(of, instruction)| of.size == 8 && *instruction != Instruction::Constant);
        let loops = LoopKind::choose(handle.job.settings.simd, wide.count() > CROWDED);
        let buffers = trace.operands.iter().map(|traced| traced.buffer);
        Self {
            handle,
            kernel,
            loops,
            trial: (loops[0] != LoopKind::BASELINE).then(|| Trial::of(kernel.name)),
            updates_in_place: false,
            uses_index: trace.uses_index(),
            table: OperandTable::new(buffers.chain(trace.tables.iter().map(|table| table.buffer))),
            first: [0; 3],
            terms: if trace.feeds.is_empty() { Vec::new() } else { vec![0; TERMS * trace.feeds.len() + 8] },
            unfolded: 0,
            staging: Vec::new(),
            partials: Vec::new(),
        }
    }

    /// Checks the bounds of all accesses from these cells, and makes the table allow them.
    fn set_table(&mut self, operands: &[Placed], cells: &CellBox) {
        let trace = self.kernel.trace;
        for (traced, placed) in trace.operands.iter().zip(operands) {
            let first = |memory: &Memory, cells: &CellBox| {
                let span = placed.origin.at(cells.start()).span(cells.shape());
                memory.elements(span, traced.element_size).wrapping_add(placed.origin.first * traced.element_size)
            };
            let entry = self.table.entry(traced.buffer);
            entry.front = first(placed.front, &traced.reached(cells));
            entry.back = if traced.is_written { first(placed.back, cells) } else { entry.front };
            entry.strides = [placed.origin.strides[0], placed.origin.strides[1]];
            let counted = |reach: [[usize; 2]; 3]| reach.map(|[below, above]| [below, below + 1 + above]);
            match &traced.mapped {
                Some(mapped) => (entry.map, entry.mapped_reach) = (mapped.map.axes, counted(mapped.map.reach)),
                None => entry.reach = counted(traced.reach),
            }
            entry.is_written = traced.is_written;
        }
        for (table, placed) in trace.tables.iter().zip(&operands[trace.operands.len()..]) {
            let entry = self.table.entry(table.buffer);
            entry.table = placed.front.elements(0..table.length, table.of.size);
            entry.table_length = table.length;
        }
    }

    /// Returns the cell of the grid that a cell of a contracted box stands for.
    fn expanded(&self, cell: [isize; 3]) -> [isize; 3] {
        let strides = self.kernel.trace.strides();
        from_fn(|axis| self.first[axis] + (cell[axis] - self.first[axis]) * strides[axis] as isize)
    }

    /// Returns the box of the grid from the first to the last cell of a contracted box.
    fn spanned(&self, cells: &CellBox) -> CellBox {
        let [first, last] = [cells.start(), from_fn(|axis| cells.0[axis].end - 1)].map(|cell| self.expanded(cell));
        CellBox(from_fn(|axis| first[axis]..last[axis] + 1))
    }

    /// Runs the box with the loops that suit the kernel, or times both kinds on its halves.
    ///
    /// # Safety
    ///
    /// The table is set for these cells, and the contract of [`Sweep::run`] applies.
    unsafe fn run_or_time(&mut self, cells: &CellBox, origin: SweepOrigin) {
        let baseline = [LoopKind::BASELINE; 2];
        let Some(mut trial) = self.trial.filter(|trial| trial.is_open() && cells.count() >= FEWEST_CELLS) else {
            let loops = if self.trial.is_some_and(Trial::prefers_baseline) { baseline } else { self.loops };
            // SAFETY: the caller's promise.
            return unsafe { self.run_box(loops, cells, origin) };
        };
        let axis = (0..3).find(|&axis| cells.0[axis].len() > 1).expect("the box has many cells");
        let range = cells.0[axis].clone();
        let middle = range.start.midpoint(range.end);
        let order = if trial.baseline_goes_first() { [0, 1] } else { [1, 0] };
        let mut times = [0.0; 2];
        for (kind, half) in order.into_iter().zip([range.start..middle, middle..range.end]) {
            let half = cells.with(axis, half);
            let start = Instant::now();
            // SAFETY: the caller's promise.
            unsafe { self.run_box([baseline, self.loops][kind], &half, origin) };
            times[kind] = start.elapsed().as_secs_f64() / half.count() as f64;
        }
        trial.record(self.kernel.name, times[0], times[1]);
        self.trial = Some(trial);
    }

    /// # Safety
    ///
    /// The contract of [`Self::run_or_time`] applies.
    unsafe fn run_box(&mut self, [narrow, wide]: [LoopKind; 2], cells: &CellBox, origin: SweepOrigin) {
        let [planes, rows, length] = cells.shape();
        let most = match (self.terms.is_empty(), length >= narrow.lanes && !self.updates_in_place) {
            (true, true) => usize::MAX,
            _ if self.terms.is_empty() && length.is_multiple_of(narrow.lanes) => usize::MAX,
            _ => TERMS,
        };
        // The rows of a tile bound the staging memory, and the cells of one bound the terms.
        let columns = if self.terms.is_empty() { length } else { length.min(most) };
        let most_rows = most / if self.terms.is_empty() { narrow.lanes } else { columns.max(narrow.lanes) };
        let tile = [(most_rows / rows).clamp(1, planes), rows.min(most_rows), columns];
        // The tiles go in row-major order, as the cells lie in memory.
        for strip in
            cells.clone().tiles([tile[0], rows, length]).flat_map(|slab| slab.tiles([tile[0], tile[1], length]))
        {
            for mut rest in strip.tiles(tile) {
                for kind in [wide, narrow] {
                    let length = rest.0[2].len();
                    if length >= kind.lanes {
                        let taken = if self.updates_in_place { length - length % kind.lanes } else { length };
                        let [planes, rows, _] = rest.shape();
                        // SAFETY: the caller's promise.
                        unsafe { self.run_loop(kind, rest.start(), [planes, rows, taken], taken, origin) };
                        rest.0[2].start += taken as isize;
                    }
                }
                if !rest.is_empty() {
                    // SAFETY: the caller's promise.
                    unsafe { self.run_on_copies(narrow, &rest, origin) };
                }
            }
        }
    }

    /// Runs a loop, and folds the terms of the first `columns` cells of each row.
    ///
    /// # Safety
    ///
    /// The table is set for the box, which has at most [`TERMS`] cells if the kernel reduces.
    unsafe fn run_loop(
        &mut self,
        kind: LoopKind,
        start: [isize; 3],
        shape: [usize; 3],
        columns: usize,
        origin: SweepOrigin,
    ) {
        let KernelCode { trace, native, .. } = self.kernel;
        let start = self.expanded(start);
        let rows = shape[0] * shape[1];
        // The terms of the lanes that stand for no cell must not be combined with others.
        let is_padded = columns < shape[2];
        if is_padded {
            self.fold_extremes();
        }
        let terms = aligned(&mut self.terms);
        for (&(index, _), terms) in trace.feeds.iter().zip(terms.chunks_exact_mut(TERMS)) {
            let fold = &trace.reductions[index].fold;
            if fold.operation != Binary::Add && self.unfolded < rows * shape[2] {
                terms[self.unfolded..rows * shape[2]].fill(neutral_term(fold));
            }
        }
        let cells = SweepBox { start, shape, strides: trace.strides(), origin, terms: terms.as_mut_ptr() };
        // SAFETY: the caller's promise.
        with_active_lanes(columns, || unsafe { native.run(kind, trace, &self.table, cells) });
        if trace.feeds.is_empty() {
            return;
        }
        let mut upcoming = [(std::ptr::null(), 0); PREFETCHED];
        let prefetched = trace.operands.iter().take(PREFETCHED);
        let count = prefetched.len();
        for (upcoming, traced) in upcoming.iter_mut().zip(prefetched) {
            let OperandEntry { front, strides: [plane, row], .. } = *self.table.entry(traced.buffer);
            let [x, y, z] = from_fn(|axis| start[axis] + shape[axis] as isize - 1);
            let next = (x * plane + y * row + z + 1) * traced.element_size as isize;
            *upcoming = (front.wrapping_offset(next).cast_const(), traced.element_size);
        }
        for (&(index, operation), terms) in trace.feeds.iter().zip(terms.chunks_exact_mut(TERMS)) {
            for row in (1..rows).take_while(|_| is_padded) {
                terms.copy_within(row * shape[2]..row * shape[2] + columns, row * columns);
            }
            if operation == Binary::Add {
                let fold = &trace.reductions[index].fold;
                fold_terms(fold, &mut self.partials[index], terms, rows * columns, &upcoming[..count]);
            }
        }
        self.unfolded = self.unfolded.max(rows * columns);
    }

    fn fold_extremes(&mut self) {
        let trace = self.kernel.trace;
        let count = std::mem::take(&mut self.unfolded);
        for (&(index, operation), terms) in trace.feeds.iter().zip(aligned(&mut self.terms).chunks_exact_mut(TERMS)) {
            if operation != Binary::Add && count > 0 {
                fold_terms(&trace.reductions[index].fold, &mut self.partials[index], terms, count, &[]);
            }
        }
    }

    /// Runs a box whose rows are shorter than a vector.
    ///
    /// # Safety
    ///
    /// The contract of [`Self::run_loop`] applies, with the rows counted as one vector each.
    unsafe fn run_on_copies(&mut self, kind: LoopKind, cells: &CellBox, origin: SweepOrigin) {
        let operands = &self.kernel.trace.operands;
        let widened = cells.with(2, cells.0[2].start..cells.0[2].start + kind.lanes as isize);
        let [spanned, wide_span] = [cells, &widened].map(|cells| self.spanned(cells));
        let words = |traced: &Traced| traced.reached(&wide_span).count();
        self.staging.resize(self.staging.len().max(2 * operands.iter().map(words).sum::<usize>()), 0);
        let mut free = self.staging.as_mut_ptr();
        let mut originals = Vec::with_capacity(operands.len());
        for traced in operands {
            let entry = self.table.entry(traced.buffer);
            let read = traced.reached(&wide_span);
            let [plane, row, _] = Strided::packed(0, read.shape()).strides;
            let [x, y, z] = read.start();
            let front = free.cast::<u8>().wrapping_offset(-(x * plane + y * row + z) * traced.element_size as isize);
            let back = front.wrapping_add(size_of::<u64>() * words(traced));
            free = free.wrapping_add(2 * words(traced));
            let copy = OperandEntry { front, back, strides: [plane, row], ..*entry };
            if traced.is_read {
                // SAFETY: the table was set for these cells, and the staging memory has room for them.
                unsafe {
                    copy_cells([(entry.front, entry), (front, &copy)], &traced.reached(&spanned), [1; 3], traced)
                };
            }
            originals.push(std::mem::replace(entry, copy));
        }
        // SAFETY: the table is now set for the copies of the widened box.
        unsafe { self.run_loop(kind, cells.start(), widened.shape(), cells.0[2].len(), origin) };
        let strides = self.kernel.trace.strides();
        for (traced, original) in operands.iter().zip(originals) {
            let entry = self.table.entry(traced.buffer);
            if traced.is_written {
                // SAFETY: as for the first copy.
                unsafe { copy_cells([(entry.back, entry), (original.back, &original)], &spanned, strides, traced) };
            }
            *entry = original;
        }
    }
}

/// Returns the words from the first that starts a cache line.
fn aligned(words: &mut [u64]) -> &mut [u64] {
    let first = words.as_ptr().align_offset(64).min(words.len());
    &mut words[first..]
}

/// Copies the cells of a box that are `every` apart, from the first place to the second. A place is the address of cell
/// `[0, 0, 0]`, with an entry's strides.
///
/// # Safety
///
/// The box may be read at the first place, and written at the second.
unsafe fn copy_cells(places: [(*mut u8, &OperandEntry); 2], cells: &CellBox, every: [usize; 3], traced: &Traced) {
    let [x, y, z] = cells.start();
    let [(source, from), (target, to)] = places.map(|(address, &OperandEntry { strides: [plane, row], .. })| {
        let first = address.wrapping_offset((x * plane + y * row + z) * traced.element_size as isize);
        (first, Strided { first: 0, strides: from_fn(|axis| [plane, row, 1][axis] * every[axis] as isize) })
    });
    // SAFETY: the caller's promise.
    unsafe {
        copy_elements(source, target, traced.element_size, &BoxCopy { from, to, shape: cells.strided_shape(every) })
    }
}

impl Sweep for HostSweep<'_> {
    fn begin_step(&mut self) {
        self.partials.clear();
        self.partials.extend(self.kernel.trace.reductions.iter().map(|reduced| reduced.fold.empty()));
    }

    unsafe fn run(&mut self, _: &mut dyn Stream, operands: &[Placed], cells: &CellBox, step: usize) -> Result<()> {
        let start = self.handle.start_span();
        self.set_table(operands, cells);
        let packed = Strided::packed(0, cells.shape()).strides;
        let fields = &operands[..self.kernel.trace.operands.len()];
        let trace = self.kernel.trace;
        self.updates_in_place =
            trace.updates_in_place() || fields.iter().any(|it| it.front.is_displaced() || it.back.is_displaced());
        let is_one_row = !self.uses_index && trace.is_plain() && fields.iter().all(|it| it.origin.strides == packed);
        let shape = if is_one_row { [1, 1, cells.count()] } else { cells.strided_shape(trace.strides()) };
        self.first = cells.start();
        let contracted = CellBox(from_fn(|axis| self.first[axis]..self.first[axis] + shape[axis] as isize));
        // SAFETY: `set_table` has checked every access from this box, and a single row has the same elements.
        unsafe { self.run_or_time(&contracted, self.kernel.origin(step)) };
        self.fold_extremes();
        for partial in &mut self.partials {
            if let Partial::Exact(sum) = partial {
                sum.carry();
            }
        }
        self.handle.end_span(start, Activity::Kernel, self.kernel.name);
        Ok(())
    }

    unsafe fn store_reduction(&mut self, _: &mut dyn Stream, number: usize, to: &Memory) -> Result<()> {
        let fold = self.kernel.trace.reductions[number].fold;
        let bytes = fold.round(self.partials[number].clone()).to_le_bytes();
        // SAFETY: the caller's promise.
        unsafe { to.slice_mut(0..fold.of.size) }.copy_from_slice(&bytes[..fold.of.size]);
        Ok(())
    }

    fn outcome(&mut self, _: &mut dyn Stream, _: bool) -> Result<ReadOutcome> {
        let missed_table = self.kernel.trace.tables.iter().position(|table| self.table.has_missed(table.buffer));
        let outcome = SweepOutcome { partials: std::mem::take(&mut self.partials), missed_table };
        Ok(Box::new(|| outcome))
    }
}
