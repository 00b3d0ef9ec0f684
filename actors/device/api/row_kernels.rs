//! Submits kernels and passes over the rows of this rank's buffers.

use std::any::type_name;
use std::ops::Range;

use super::raw_buffer::RawBuffer;
use crate::actors::device::backend::{RowCode, RowPass, SweepOutcome};
use crate::actors::device::local::LocalDevice;
use crate::actors::device::store::Use;
use crate::actors::kernel::{RowKernel, RowOperand, RowTrace, Total};
use crate::base::{Error, Result};

/// The memory behind an operand of a kernel over rows: a use of a store, and how many of its first bytes that covers.
pub(crate) struct BoundOperand {
    pub used: Use,
    pub bytes: usize,
}

impl BoundOperand {
    pub fn of_whole(used: &Use) -> Self {
        Self { used: used.clone(), bytes: used.store.bytes }
    }

    pub fn of_buffer(buffer: &RawBuffer, traced: &RowOperand) -> Self {
        Self { used: buffer.usage(0..buffer.bytes(), traced.is_read, traced.is_written), bytes: buffer.bytes() }
    }
}

impl LocalDevice {
    /// Runs a kernel on the memory that the caller has found for each operand of its trace.
    pub async fn sweep_rows(
        &self,
        kernel: RowCode<'_>,
        operands: Vec<BoundOperand>,
        rows: Range<usize>,
    ) -> Result<SweepOutcome> {
        let sizes = Vec::from_iter(operands.iter().map(|operand| (operand.used.store.id, operand.bytes)));
        let operation = self.acquire(operands.into_iter().map(|operand| operand.used).collect(), None);
        operation.await.map_err(Error::awaited)?.sweep_rows(kernel, &sizes, rows).await.map_err(Error::awaited)
    }

    /// Runs a built-in kernel, whose operands are buffers. Its [reductions](crate::Reduction) get this rank's results.
    /// Returns whether all its indices were inside their operands.
    pub async fn run_rows<K: RowKernel>(&self, kernel: &K, rows: Range<usize>) -> Result<bool> {
        let trace = &RowTrace::of(kernel);
        let bound = |traced: &RowOperand| match traced.owner.downcast_ref::<RawBuffer>() {
            Some(buffer) => BoundOperand::of_buffer(buffer, traced),
            None => traced.owner.downcast_ref::<Use>().map(BoundOperand::of_whole).expect("a buffer or a whole store"),
        };
        let code = RowCode { name: type_name::<K>(), trace, native: kernel };
        let outcome = self.sweep_rows(code, trace.operands.iter().map(bound).collect(), rows).await?;
        for (reduced, partial) in trace.reductions.iter().zip(outcome.partials) {
            reduced.owner.downcast_ref::<Total>().expect("a `Reduction`").0.set(reduced.fold.round(partial));
        }
        Ok(outcome.missed_table.is_none())
    }

    /// Runs passes as one operation. Each comes with its operands.
    pub async fn run_passes(&self, passes: &[(RowPass, Vec<&RawBuffer>)]) -> Result<()> {
        let uses = passes.iter().flat_map(|(pass, buffers)| {
            buffers.iter().zip(pass.operands()).map(|(buffer, (bytes, writes))| buffer.usage(0..bytes, true, writes))
        });
        let operation = self.acquire(uses.collect(), None).await.map_err(Error::awaited)?;
        let passes = passes.iter().map(|(pass, buffers)| (pass, buffers.iter().map(|buffer| buffer.id()).collect()));
        operation.run_passes(&Vec::from_iter(passes)).await.map_err(Error::awaited)
    }
}
