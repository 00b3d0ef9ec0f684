//! Runs a user's kernel within an operation.

use super::copies::Endpoint;
use super::encoder::{Encoder, box_touches, in_bytes};
use super::operation::{Operation, check_parts, overlap};
use crate::actors::device::backend::{KernelCode, Placed, Sweep};
use crate::actors::geometry::{CellBox, Parts, Strided};
use crate::actors::kernel::{Trace, Traced};
use crate::base::Result;

pub(crate) struct CheckedSweep<'a> {
    operation: &'a Operation,
    trace: &'a Trace,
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
        boxes: Vec<CellBox>,
    ) -> Result<CheckedSweep<'a>> {
        let origin = |traced: &Traced| match &self.store(traced.buffer).shape {
            Some(shape) => shape.layout.origin,
            None => Strided { first: 0, strides: [0, 0, 1] },
        };
        for traced in kernel.trace.operands.iter().filter(|_| !region.is_empty()) {
            for (cells, writes) in accesses(traced, &region) {
                let bytes = in_bytes(origin(traced).at(cells.start()).span(cells.shape()), traced.element_size);
                check_parts(self.store(traced.buffer), self.allowed(traced.buffer, &bytes, writes), |shape| {
                    let is_inside = cells.intersection(&shape.layout.with_halo()) == cells;
                    let is_in_cells = is_inside && shape.element_size == traced.element_size;
                    if is_in_cells { shape.parts(&cells, writes) } else { Parts::ALL }
                });
            }
        }
        let operands = [self.is_flipped(), !self.is_flipped()].map(|front| {
            Vec::from_iter(kernel.trace.operands.iter().map(|traced| Placed {
                front: self.memory(traced.buffer, front),
                back: self.memory(traced.buffer, !front),
                origin: origin(traced),
            }))
        });
        let sweep = self.backend().prepare_sweep(kernel, boxes).await?;
        Ok(CheckedSweep { operation: self, trace: kernel.trace, region, operands, sweep })
    }
}

/// Returns the cells of an operand that a kernel accesses when it runs over a box, each with whether it writes them.
fn accesses(traced: &Traced, cells: &CellBox) -> impl Iterator<Item = (CellBox, bool)> {
    let read = traced.is_read.then(|| (cells.grown(traced.reach), false));
    read.into_iter().chain(traced.is_written.then(|| (cells.clone(), true)))
}

impl CheckedSweep<'_> {
    pub fn begin_step(&mut self) {
        self.sweep.begin_step();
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

    pub fn store_reduction(&self, encoder: &mut Encoder, number: usize, to: &Endpoint, offset: usize) -> Result<()> {
        let size = self.trace.reductions[number].fold.of.size;
        let memory = encoder.checked_bytes(to, &(offset..offset + size), true);
        // SAFETY: the target is checked.
        unsafe { self.sweep.store_reduction(encoder.stream, number, memory, offset) }
    }
}
