//! Runs kernels and passes over rows within an operation.

use std::ops::Range;

use super::copies::Endpoint;
use super::encoder::Encoder;
use super::operation::Operation;
use crate::actors::device::backend::{Memory, Queue, RowCode, RowMemory, RowPass, SweepOutcome, passed};
use crate::actors::kernel::BufferId;
use crate::base::Result;

/// A back end that blocks the thread computes this many rows before it lets the rank's actors run.
pub(crate) const ROWS_BETWEEN_YIELDS: usize = 1 << 14;

impl Operation {
    /// Runs a kernel over rows. Each operand of its trace is some first bytes of a store. The call waits for the kernel
    /// only if that reduces, or has indices that can fail.
    pub async fn sweep_rows(
        &self,
        kernel: RowCode<'_>,
        operands: &[(BufferId, usize)],
        rows: Range<usize>,
    ) -> Result<SweepOutcome> {
        let traced = &kernel.trace.operands;
        assert_written_once(operands.iter().zip(traced).map(|(operand, traced)| (operand.0, traced.is_written)));
        let mut sweep = self.backend().prepare_row_sweep(kernel, rows.len()).await?;
        let piece = if self.backend().properties().blocks_thread { ROWS_BETWEEN_YIELDS } else { usize::MAX };
        for start in rows.clone().step_by(piece) {
            if start > rows.start {
                self.yield_now().await;
            }
            let _room = self.room(Queue::Compute).await?;
            self.enqueue(Queue::Compute, &[], |encoder| {
                let memories = operands.iter().zip(traced).map(|(&(buffer, bytes), traced)| RowMemory {
                    memory: self.checked_start(encoder, buffer, bytes, traced.is_written),
                    bytes,
                });
                let memories = Vec::from_iter(memories);
                // SAFETY: all bytes of every operand are checked.
                unsafe { sweep.run(encoder.stream, &memories, start..rows.end.min(start.saturating_add(piece))) }
            })?;
        }
        if kernel.trace.reductions.is_empty() && !kernel.trace.has_indices() {
            return Ok(SweepOutcome { partials: Vec::new(), missed_table: None });
        }
        let mut read = None;
        self.enqueue(Queue::Compute, &[], |encoder| sweep.outcome(encoder.stream).map(|outcome| read = Some(outcome)))?;
        passed(self.fences()).await?;
        Ok(read.expect("the work has succeeded")())
    }

    /// Runs passes in their order. They are enqueued together, so a future that is dropped has run all or none.
    pub async fn run_passes(&self, passes: &[(&RowPass, Vec<BufferId>)]) -> Result<()> {
        let mut kernels = Vec::new();
        for (pass, _) in passes {
            kernels.push(self.backend().prepare_row_pass(pass).await?);
        }
        self.compute(&[], |encoder| {
            passes.iter().zip(kernels).try_for_each(|((pass, buffers), kernel)| {
                let sizes = pass.operands();
                assert_written_once(buffers.iter().zip(&sizes).map(|(&buffer, &(_, writes))| (buffer, writes)));
                let checked = |(&buffer, (bytes, writes))| self.checked_start(encoder, buffer, bytes, writes);
                let memories = Vec::from_iter(buffers.iter().zip(sizes).map(checked));
                // SAFETY: all bytes of every operand are checked.
                unsafe { kernel.run(encoder.stream, &memories) }
            })
        })
        .await
    }

    /// Checks an access to the first bytes of a store, and returns its memory.
    fn checked_start(&self, encoder: &Encoder, buffer: BufferId, bytes: usize, writes: bool) -> &Memory {
        encoder.checked_bytes(&Endpoint::Front(buffer), &(0..bytes), writes);
        self.memory(buffer, false)
    }
}

/// Panics if a buffer is written as one operand, and is also another.
fn assert_written_once(operands: impl Iterator<Item = (BufferId, bool)> + Clone) {
    for (written, _) in operands.clone().filter(|&(_, writes)| writes) {
        assert!(operands.clone().filter(|&(buffer, _)| buffer == written).count() == 1, "operands overlap");
    }
}
