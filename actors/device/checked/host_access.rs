//! Copies bytes between a store and the host, and lets the host view a store's cells.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::copies::Endpoint;
use super::encoder::{Encoder, in_bytes};
use super::operation::{Operation, check_parts};
use super::scratch::Scratch;
use crate::actors::device::backend::{BoxCopies, Cells, Memory, Queue, Stream, passed};
use crate::actors::device::store::FieldShape;
use crate::actors::geometry::{BoxCopy, CellBox, Parts, Strided};
use crate::actors::kernel::BufferId;
use crate::base::Result;

/// Bytes that a back end cannot read in place go through staging buffers of this size, with `PIECES` of them in flight.
const PIECE: usize = 2 << 20;
const PIECES: usize = 4;

/// What a view shows of a store.
pub(crate) enum Selection {
    /// Cells of a field.
    Cells(CellBox),
    /// The first elements of a buffer.
    Elements { count: usize, size: usize },
}

/// A box of cells that the host may read, and perhaps write.
pub(crate) struct HostCells {
    pub(super) memory: Memory,
    /// The strides are positive, and no two cells are the same element.
    pub(super) place: Strided,
    pub(super) shape: [usize; 3],
    pub(super) element_size: usize,
    pub(super) is_writable: bool,
    /// Keeps the memory alive, and keeps conflicting operations from starting.
    pub(super) guard: Arc<dyn Send + Sync>,
}

impl HostCells {
    /// Returns a reference that is alive as long as the cells, or a view of them, are.
    pub fn watch(&self) -> std::sync::Weak<dyn Send + Sync> {
        Arc::downgrade(&self.guard)
    }
}

impl Operation {
    /// Returns when the last of the bytes is enqueued.
    pub async fn upload(&self, bytes: Bytes, to: BufferId, offset: usize) -> Result<()> {
        if self.backend().can_read(&bytes) {
            let write = |encoder: &mut Encoder, piece: Range<usize>| {
                encoder.write(bytes.slice(piece.clone()), to, offset + piece.start)
            };
            return self.in_pieces(Queue::Upload, 0..bytes.len(), write).await;
        }
        let mut under_way = VecDeque::new();
        for (piece, offset) in bytes.chunks(PIECE).zip((offset..).step_by(PIECE)) {
            if under_way.len() == PIECES {
                passed(under_way.pop_front()).await?;
            }
            let _room = self.room(Queue::Upload).await?;
            let mut staged = Scratch::shared_with_host(self.backend(), piece.len()).await?;
            staged.as_mut_slice().copy_from_slice(piece);
            let copy = |encoder: &mut Encoder| {
                encoder.copy(&Endpoint::Scratch(staged), 0..piece.len(), &Endpoint::Front(to), offset)
            };
            under_way.extend(self.enqueue(Queue::Upload, &[], copy)?);
            if piece.len() == PIECE {
                self.yield_now().await;
            }
        }
        Ok(())
    }

    /// The result holds the bytes once the operation's fences are passed.
    pub async fn download(&self, from: BufferId, bytes: Range<usize>) -> Result<Arc<Scratch>> {
        self.settled().await?;
        let copy = Scratch::shared_with_host(self.backend(), bytes.len()).await?;
        let target = Endpoint::Scratch(copy.clone());
        self.in_pieces(Queue::Download, bytes.clone(), |encoder, piece| {
            encoder.copy(&Endpoint::Front(from), piece.clone(), &target, piece.start - bytes.start)
        })
        .await?;
        Ok(copy)
    }

    /// Waits for the operation's fences, and returns these cells for the host to access. If the host cannot address the
    /// memory it gets a copy. A writable copy is written back when it is dropped.
    pub async fn into_host_cells(self, buffer: BufferId, selection: Selection, is_writable: bool) -> Result<HostCells> {
        let store = self.store(buffer);
        let (place, shape, element_size) = match (&selection, &store.shape) {
            (Selection::Cells(cells), Some(FieldShape { layout, element_size, .. })) => {
                let is_inside = cells.is_empty() || cells.intersection(&layout.with_halo()) == *cells;
                assert!(is_inside, "cells beyond the field");
                (layout.place(cells), cells.shape(), *element_size)
            }
            (&Selection::Elements { count, size }, None) => (Strided::packed(0, [1, 1, count]), [1, 1, count], size),
            _ => panic!("a field is viewed by its cells, and a buffer by its elements"),
        };
        let elements = if shape.contains(&0) { 0..0 } else { place.span(shape) };
        let bytes = in_bytes(elements.clone(), element_size);
        if !bytes.is_empty() {
            check_parts(store, self.allowed(buffer, &bytes, is_writable), |field| match &selection {
                Selection::Cells(cells) => field.parts(cells, is_writable),
                Selection::Elements { .. } => Parts::ALL,
            });
        }
        let memory = self.memory(buffer, false).clone();
        if memory.is_on_host() {
            passed(self.fences()).await?;
            return Ok(HostCells { memory, place, shape, element_size, is_writable, guard: Arc::new(self) });
        }
        self.settled().await?;
        let room = self.room(Queue::Download).await?;
        let copy = self.backend().host_scratch(bytes.len()).await?;
        // SAFETY: the cells are checked. What is copied from between their rows may be torn, and is never looked at.
        self.with_stream(Queue::Download, &[], |stream| unsafe { stream.copy(&memory, bytes.clone(), &copy, 0) })?;
        drop(room);
        passed(self.fences()).await?;
        let own = Strided { first: place.first - elements.start, ..place };
        // What lies between the rows belongs to other operations, which may write it meanwhile.
        let boxes = vec![(BoxCopy { from: own, to: place, shape }, [0; 2])];
        let rows = match is_writable && elements.len() > shape.iter().product() {
            true => Some(self.backend().prepare_boxes(&BoxCopies { boxes, cells: Cells::Copied(element_size) }).await?),
            false => None,
        };
        let cells = copy.clone();
        let write_back = move |operation: Self| {
            // SAFETY: the operation may write these cells, and the last view of the copy is gone.
            let upload = |stream: &mut dyn Stream| unsafe {
                match &rows {
                    Some(rows) => rows.run(stream, &copy, &memory),
                    None => stream.copy(&copy, 0..bytes.len(), &memory, bytes.start),
                }
            };
            if is_writable && let Err(lost) = operation.with_stream(Queue::Upload, &[], upload) {
                operation.device.handle.fail(lost);
            }
        };
        // The guard keeps the copy alive too, since `write_back` owns it.
        let guard = Arc::new(scopeguard::guard(self, write_back));
        Ok(HostCells { memory: cells, place: own, shape, element_size, is_writable, guard })
    }
}
