//! Runs a user's kernel within an operation.

use super::copies::Endpoint;
use super::encoder::{Encoder, box_touches, in_bytes};
use super::operation::{Operation, check_parts, overlap};
use crate::actors::device::backend::{KernelCode, Placed, Queue, Sweep, SweepOutcome, passed};
use crate::actors::device::store::Store;
use crate::actors::geometry::{CellBox, OWNED, Parts, Strided};
use crate::actors::kernel::{Partial, Trace, Traced};
use crate::base::{Result, error};

pub(crate) struct CheckedSweep<'a> {
    operation: &'a Operation,
    trace: &'a Trace,
    name: &'static str,
    region: CellBox,
    /// The operands before and after a flip.
    operands: [Vec<Placed<'a>>; 2],
    sweep: Box<dyn Sweep + 'a>,
}

impl Operation {
    /// Checks that the kernel may run over `region`. For `boxes`, see
    /// [`Backend::prepare_sweep`](crate::actors::device::backend::Backend::prepare_sweep).
    pub async fn prepare_sweep<'a>(
        &'a self,
        kernel: KernelCode<'a>,
        region: CellBox,
        boxes: &'a [CellBox],
    ) -> Result<CheckedSweep<'a>> {
        for traced in kernel.trace.operands.iter().filter(|_| !region.is_empty()) {
            let store = self.store(traced.store);
            for (cells, writes) in accesses(traced, &region) {
                // The uses of a field limit its parts, and not its bytes.
                let span = || in_bytes(origin(store).at(cells.start()).span(cells.shape()), traced.element_size);
                let bytes = if store.shape.is_some() { 0..store.bytes } else { span() };
                let allowed = self.allowed(traced.store, &bytes, writes);
                check_parts(store, allowed, |shape| {
                    if allowed.contains(OWNED) && shape.element_size == traced.element_size && shape.layout.owns(&cells)
                    {
                        return OWNED;
                    }
                    let is_inside = cells.intersection(&shape.layout.with_halo()) == cells;
                    let is_in_cells = is_inside && shape.element_size == traced.element_size;
                    if is_in_cells { shape.parts(&cells, writes) } else { Parts::ALL }
                });
            }
        }
        for table in kernel.trace.tables.iter().filter(|table| table.length > 0) {
            let allowed = self.allowed(table.buffer, &(0..table.length * table.of.size), false);
            check_parts(self.store(table.buffer), allowed, |_| Parts::ALL);
        }
        let operands = self.place(kernel.trace);
        let lengths =
            operands[0].iter().zip(&kernel.trace.operands).map(|(it, traced)| it.front.len() / traced.element_size);
        let elements = lengths.max().unwrap_or(0);
        let sweep = self.backend().prepare_sweep(kernel, elements, boxes).await?;
        Ok(CheckedSweep { operation: self, trace: kernel.trace, name: kernel.name, region, operands, sweep })
    }

    /// Returns a kernel's operands and tables, before and after a flip.
    fn place(&self, trace: &Trace) -> [Vec<Placed<'_>>; 2] {
        let buffers = trace.operands.iter().map(|traced| traced.store);
        let buffers = buffers.chain(trace.tables.iter().map(|table| table.buffer));
        let placed = |buffer| {
            let [front, back] = self.memories(buffer);
            Placed { front, back, origin: origin(self.store(buffer)) }
        };
        let unflipped = Vec::from_iter(buffers.map(placed));
        let flipped = Vec::from_iter(unflipped.iter().map(|it| Placed { front: it.back, back: it.front, ..*it }));
        [unflipped, flipped]
    }
}

fn origin(store: &Store) -> Strided {
    match &store.shape {
        Some(shape) => shape.layout.origin,
        None => Strided { first: 0, strides: [0, 0, 1] },
    }
}

/// Returns the cells of an operand that a kernel accesses when it runs over a box, each with whether it writes them.
fn accesses(traced: &Traced, cells: &CellBox) -> impl Iterator<Item = (CellBox, bool)> {
    let read = traced.is_read.then(|| (traced.reached(cells), false));
    read.into_iter().chain(traced.is_written.then(|| (cells.clone(), true)))
}

impl CheckedSweep<'_> {
    pub fn begin_step(&mut self) {
        self.sweep.begin_step();
    }

    /// Ends what [`Operation::stream_into`] began. Later steps write to the stores' second copies.
    pub fn end_streaming(&mut self) {
        self.operation.end_streaming();
        self.operands = self.operation.place(self.trace);
    }

    /// Runs the kernel over a box of its region, as if the operation had been flipped `flips` more times.
    pub fn run(&mut self, encoder: &mut Encoder, cells: &CellBox, step: usize, flips: usize) -> Result<()> {
        if cells.is_empty() {
            return Ok(());
        }
        assert!(std::ptr::eq(encoder.operation, self.operation) && cells.intersection(&self.region) == *cells);
        let operands = &self.operands[(usize::from(self.operation.is_flipped()) + flips) % 2];
        for (traced, placed) in self.trace.operands.iter().zip(operands).filter(|_| self.operation.has_loans()) {
            for (cells, writes) in accesses(traced, cells) {
                let memory = if writes { placed.back } else { placed.front };
                let place = placed.origin.at(cells.start());
                let bytes = in_bytes(place.span(cells.shape()), traced.element_size);
                let touches = |lent: &_| box_touches(place, cells.shape(), traced.element_size, lent);
                self.operation.check_loans(memory, writes, |lent| overlap(&bytes, lent) && touches(lent));
            }
        }
        // SAFETY: the region is checked against the uses, and the box against the loans.
        unsafe { self.sweep.run(encoder.stream, operands, cells, step) }
    }

    /// Writes the result of a reduction to the buffer that the kernel reduces into.
    pub fn store_reduction(&mut self, encoder: &mut Encoder, number: usize) -> Result<()> {
        let reduced = &self.trace.reductions[number];
        let target = Endpoint::Front(reduced.buffer);
        let memory = encoder.checked_bytes(&target, &(0..reduced.fold.of.size), true);
        // SAFETY: the target is checked.
        unsafe { self.sweep.store_reduction(encoder.stream, number, memory) }
    }

    /// Fails if a lookup has been outside its table. If `reduces` is set, returns the results of the
    /// last step's reductions. This waits for the kernel only if there is anything to find out.
    pub async fn finish(mut self, reduces: bool) -> Result<Vec<Partial>> {
        if self.trace.tables.is_empty() && (!reduces || self.trace.reductions.is_empty()) {
            return Ok(Vec::new());
        }
        let mut read = None;
        self.operation.enqueue(Queue::Compute, &[], |encoder| {
            self.sweep.outcome(encoder.stream, reduces).map(|outcome| read = Some(outcome))
        })?;
        passed(self.operation.fences()).await?;
        let SweepOutcome { partials, missed_table } = read.expect("the work has succeeded")();
        let Some(table) = missed_table else { return Ok(partials) };
        let kernel = self.name;
        let length = self.trace.tables[table].length;
        let label = &self.operation.store(self.trace.tables[table].buffer).label;
        Err(error!(Invalid, "the kernel `{kernel}` has looked up an index outside 0..{length} in {label}"))
    }
}
