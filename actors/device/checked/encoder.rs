//! Checks an operation's work, and enqueues it on a stream.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::copies::{Endpoint, PreparedCopy};
use super::operation::{Operation, check_parts, overlap};
use super::scratch::Scratch;
use crate::actors::device::backend::{Fence, Memory, Queue, Stream};
use crate::actors::device::store::FieldShape;
use crate::actors::geometry::{BoxCopy, Parts, Strided};
use crate::actors::kernel::BufferId;
use crate::base::Result;

/// A back end that blocks the thread copies this many bytes before the rank's actors run.
const BYTES_BETWEEN_YIELDS: usize = 1 << 20;

pub(crate) struct Encoder<'a> {
    pub(super) operation: &'a Operation,
    /// A second operation whose uses also permit reads.
    source: Option<&'a Operation>,
    pub(super) stream: &'a mut dyn Stream,
}

impl Operation {
    /// Enqueues work after that of the earlier operations, and after these fences. Returns the fence that ends it.
    pub fn enqueue(
        &self,
        queue: Queue,
        after: &[Fence],
        work: impl FnOnce(&mut Encoder) -> Result<()>,
    ) -> Result<Option<Fence>> {
        assert!(self.device.handle.is_current(), "an operation runs on its rank's thread");
        self.with_stream(queue, after, |stream| work(&mut Encoder { operation: self, source: None, stream }))
    }

    /// Like [`Self::enqueue`] for the compute queue, but first waits until that queue has room.
    pub async fn compute(&self, after: &[Fence], work: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<()> {
        let _room = self.room(Queue::Compute).await?;
        self.enqueue(Queue::Compute, after, work).map(drop)
    }

    /// Enqueues work on a range of bytes, in pieces if it blocks the thread.
    pub async fn in_pieces(
        &self,
        queue: Queue,
        bytes: Range<usize>,
        mut work: impl FnMut(&mut Encoder, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let length = if self.backend().properties().blocks_thread { BYTES_BETWEEN_YIELDS } else { usize::MAX };
        for start in bytes.clone().step_by(length) {
            if start > bytes.start {
                self.yield_now().await;
            }
            let _room = self.room(queue).await?;
            self.enqueue(queue, &[], |encoder| work(encoder, start..bytes.end.min(start.saturating_add(length))))?;
        }
        Ok(())
    }

    pub async fn yield_now(&self) {
        self.device.handle.rank_state().expect("an operation runs on its rank's thread").yield_now().await;
    }
}

impl<'a> Encoder<'a> {
    /// Returns an encoder that may also read what `source` may read. The caller has to await [`Operation::settled`] on
    /// `source` first, and to keep `source` until the work has ended.
    pub fn reading<'b>(&'b mut self, source: Option<&'b Operation>) -> Encoder<'b> {
        Encoder { operation: self.operation, source, stream: self.stream }
    }

    /// Checks an access to these bytes, and returns the memory. `touches` narrows them down for checking loans.
    pub(super) fn checked(
        &self,
        endpoint: &'a Endpoint,
        bytes: &Range<usize>,
        writes: bool,
        needed: impl FnOnce(&FieldShape) -> Parts,
        touches: impl Fn(&Range<usize>) -> bool,
    ) -> &'a Memory {
        let (buffer, is_back) = match endpoint {
            Endpoint::Scratch(scratch) => return scratch.for_stream().0,
            Endpoint::Front(buffer) => (*buffer, false),
            Endpoint::Back(buffer) => (*buffer, true),
        };
        let source = self.source.filter(|_| !writes);
        let holder = source.filter(|_| self.operation.grant(buffer).is_none()).unwrap_or(self.operation);
        let memory = holder.memory(buffer, is_back);
        if !bytes.is_empty() {
            let allowed = self.operation.allowed(buffer, bytes, writes);
            let allowed = allowed | source.map_or(Parts::NONE, |source| source.allowed(buffer, bytes, false));
            check_parts(holder.store(buffer), allowed, needed);
            holder.check_loans(memory, writes, |lent| overlap(bytes, lent) && touches(lent));
        }
        memory
    }

    pub(super) fn checked_bytes(&self, endpoint: &'a Endpoint, bytes: &Range<usize>, writes: bool) -> &'a Memory {
        self.checked(endpoint, bytes, writes, |shape| shape.parts_of_range(bytes, writes), |_| true)
    }

    pub fn copy(&mut self, from: &Endpoint, bytes: Range<usize>, to: &Endpoint, offset: usize) -> Result<()> {
        let from = self.checked_bytes(from, &bytes, false);
        let to = self.checked_bytes(to, &(offset..offset + bytes.len()), true);
        // SAFETY: both ranges are checked.
        unsafe { self.stream.copy(from, bytes, to, offset) }
    }

    /// Copies bytes of the host to a store. The back end has to be [able to
    /// read](crate::actors::device::backend::Backend::can_read) them in place.
    pub(super) fn write(&mut self, bytes: Bytes, to: BufferId, offset: usize) -> Result<()> {
        let to = Endpoint::Front(to);
        let to = self.checked_bytes(&to, &(offset..offset + bytes.len()), true);
        // SAFETY: the target is checked, and the source is immutable.
        unsafe { self.stream.copy(&Memory::of_bytes(bytes.clone()), 0..bytes.len(), to, offset) }
    }

    pub fn clear(&mut self, buffer: BufferId, bytes: Range<usize>) -> Result<()> {
        let front = Endpoint::Front(buffer);
        let memory = self.checked_bytes(&front, &bytes, true);
        // SAFETY: the range is checked.
        unsafe { self.stream.clear(memory, bytes) }
    }

    pub fn run(&mut self, copy: &PreparedCopy) -> Result<()> {
        let [from, to] = [0, 1].map(|side| {
            self.checked(&copy.endpoints[side], &copy.spans[side], side == 1, |shape| copy.parts(side, shape), |_| true)
        });
        // SAFETY: all that the copy reads and writes is checked.
        unsafe {
            match &copy.kernel {
                Some(kernel) => kernel.run(self.stream, from, to),
                None => self.stream.copy(from, copy.spans[0].clone(), to, copy.spans[1].start),
            }
        }
    }

    /// See [`Stream::copy_box`].
    pub fn copy_box(&mut self, from: &Endpoint, to: &Endpoint, size: usize, copy: &BoxCopy) -> Result<()> {
        let [from, to] = [(from, copy.from, false), (to, copy.to, true)].map(|(endpoint, place, writes)| {
            let needed = |shape: &FieldShape| match shape.element_size == size {
                true => shape.parts_of_strided(place, copy.shape, writes),
                false => Parts::ALL,
            };
            let touches = |bytes: &_| box_touches(place, copy.shape, size, bytes);
            self.checked(endpoint, &in_bytes(place.span(copy.shape), size), writes, needed, touches)
        });
        // SAFETY: both boxes are checked.
        unsafe { self.stream.copy_box(from, to, size, copy) }
    }

    /// Copies bytes of staging memory to its mirror on the host, or back. Does nothing if it has no mirror.
    pub fn mirror(&mut self, staging: &Scratch, bytes: Range<usize>, to_host: bool) -> Result<()> {
        let (memory, Some(mirror)) = staging.for_stream() else { return Ok(()) };
        let [from, to] = if to_host { [memory, mirror] } else { [mirror, memory] };
        // SAFETY: no transfer has either, and no slice of them can be taken while the stream keeps them.
        unsafe { self.stream.copy(from, bytes.clone(), to, bytes.start) }
    }

    /// Keeps the operation's memory and these tables alive for work that is not checked, and returns the stream to put
    /// that work in.
    pub fn for_foreign_code(&mut self, tables: &[Arc<Scratch>]) -> &mut dyn Stream {
        self.operation.grants.iter().for_each(|grant| self.stream.keep(&grant.first));
        tables.iter().for_each(|table| self.stream.keep(table.for_stream().0));
        self.stream
    }
}

pub(super) fn in_bytes(elements: Range<usize>, size: usize) -> Range<usize> {
    elements.start * size..elements.end * size
}

/// Whether any row of a box reaches into these bytes.
pub(super) fn box_touches(place: Strided, shape: [usize; 3], size: usize, bytes: &Range<usize>) -> bool {
    let [planes, rows, length] = shape;
    let reaches = |place: Strided, shape| overlap(&in_bytes(place.span(shape), size), bytes);
    let mut planes = (0..planes as isize).filter(|&x| reaches(place.at([x, 0, 0]), [1, rows, length]));
    planes.any(|x| (0..rows as isize).any(|y| reaches(place.at([x, y, 0]), [1, 1, length])))
}
