//! The operations on buffers that are not kernels. Their offsets and ranges are in bytes, and the caller checks them.

use std::ops::{Range, RangeBounds};

use actix::Message;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::client::ServerMessage;
use super::device::{Device, DeviceLocation};
use super::event::{Event, Order};
use super::raw_buffer::RawBuffer;
use crate::actors::device::backend::{Pending, Queue, RowCopy, RowDirection};
use crate::actors::device::checked::{
    Encoder, Endpoint, HostCells, Moves, Operation, PreparedCopy, Scratch, Selection,
};
use crate::actors::device::rows::{Rows, Slots};
use crate::actors::device::store::Use;
use crate::base::{Error, Result, Site, SourceLine, ensure};
use crate::remote::Bulk;

#[derive(Serialize, Deserialize)]
pub(crate) enum BufferOperation {
    /// Uploads bytes from the host.
    Write { to: RawBuffer, offset: usize, bytes: Bulk<u8> },
    /// Copies within one device. `offset` is in the target, and `bytes` are in the source.
    Copy { to: RawBuffer, offset: usize, from: RawBuffer, bytes: Range<usize> },
    /// Sets bytes to zero.
    Clear { to: RawBuffer, bytes: Range<usize> },
    /// Changes nothing, but is ordered as a write of the whole buffer.
    Touch(RawBuffer),
    /// Stands for an operation that could not be made, so that what depends on it fails.
    Poison { to: Vec<RawBuffer>, cause: Error },
}

impl ServerMessage for Order<BufferOperation> {
    const METHOD: u16 = 3;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Result<Bulk<u8>>")]
pub(crate) struct Read {
    pub from: RawBuffer,
    pub bytes: Range<usize>,
}

impl ServerMessage for Read {
    const METHOD: u16 = 4;
}

impl BufferOperation {
    pub fn enqueue(self, device: &Device, after: &Event, line: SourceLine) -> Event {
        match device.location() {
            Ok(DeviceLocation::Here(local)) => {
                local.spawn(self.uses(), after.clone(), line, async |operation| self.run(operation).await)
            }
            Ok(DeviceLocation::There(server)) => after.order(&device.rank_state, server, self, line),
            Err(error) => Event::failed(&device.rank_state, error, &line),
        }
    }

    fn uses(&self) -> Vec<Use> {
        match self {
            Self::Write { to, offset, bytes } => vec![to.usage(*offset..offset + bytes.len(), false, true)],
            Self::Copy { to, offset, from, bytes } => {
                vec![from.usage(bytes.clone(), true, false), to.usage(*offset..offset + bytes.len(), false, true)]
            }
            Self::Clear { to, bytes } => vec![to.usage(bytes.clone(), false, true)],
            Self::Touch(to) => vec![to.usage(0..to.bytes(), true, true)],
            Self::Poison { to, .. } => to.iter().map(|to| to.usage(0..to.bytes(), false, true)).collect(),
        }
    }

    async fn run(self, operation: &Operation) -> Result<()> {
        match self {
            Self::Write { to, offset, bytes } => operation.upload(bytes.into_bytes(), to.id(), offset).await,
            Self::Copy { to, offset, from, bytes } => {
                let [from, to] = [from.id(), to.id()].map(Endpoint::Front);
                let start = bytes.start;
                let copy = |encoder: &mut Encoder, piece: Range<usize>| {
                    encoder.copy(&from, piece.clone(), &to, offset + piece.start - start)
                };
                operation.in_pieces(Queue::Compute, bytes, copy).await
            }
            Self::Clear { to, bytes } => {
                operation.in_pieces(Queue::Compute, bytes, |encoder, piece| encoder.clear(to.id(), piece)).await
            }
            Self::Touch(_) => {
                operation.pass_fences_on();
                Ok(())
            }
            Self::Poison { cause, .. } => Err(cause),
        }
    }
}

impl RawBuffer {
    /// Enqueues an operation that writes to this buffer. If `action` is an error, the buffer is poisoned instead.
    #[track_caller]
    pub(crate) fn act(&self, action: Result<BufferOperation>) -> Event {
        let action = action.unwrap_or_else(|cause| BufferOperation::Poison { to: vec![self.clone()], cause });
        action.enqueue(self.device(), &Event::all([]), SourceLine::caller())
    }

    #[track_caller]
    pub fn clear(&self, elements: impl RangeBounds<usize>) -> Event {
        self.act(self.locate(elements).map(|bytes| BufferOperation::Clear { to: self.clone(), bytes }))
    }

    #[track_caller]
    pub fn copy_from(&self, offset: usize, from: &Self, elements: impl RangeBounds<usize>) -> Event {
        self.act(from.check_device(self.device()).and_then(|()| from.locate(elements)).and_then(|bytes| {
            let target = self.locate(offset..offset.saturating_add(bytes.len() / self.description().element_size))?;
            let overlaps = from.id() == self.id() && target.start.max(bytes.start) < target.end.min(bytes.end);
            ensure!(!overlaps, Invalid, "a copy within {self} overlaps itself");
            Ok(BufferOperation::Copy { to: self.clone(), offset: target.start, from: from.clone(), bytes })
        }))
    }

    /// Copies all bytes of another buffer of this rank, which has as many, whatever the types of their elements.
    #[track_caller]
    pub fn copy_bytes_from(&self, from: &Self) -> Event {
        self.act(Ok(BufferOperation::Copy { to: self.clone(), offset: 0, from: from.clone(), bytes: 0..self.bytes() }))
    }

    /// The read is submitted by this call, and not when the future is first polled.
    #[track_caller]
    pub fn read(&self, bytes: Result<Range<usize>>) -> Pending<'static, Bytes> {
        match self.device().location().and_then(|location| Ok((location, bytes?))) {
            Ok((DeviceLocation::Here(local_device), bytes)) => {
                let (sender, copy) = oneshot::channel();
                let from = self.clone();
                let uses = vec![from.usage(bytes.clone(), true, false)];
                let event = local_device.spawn(uses, Event::all([]), SourceLine::caller(), async move |operation| {
                    let _may_have_left = sender.send(operation.download(from.id(), bytes).await?);
                    Ok(())
                });
                Box::pin(async move {
                    event.finished().await?;
                    copy.await.map(Scratch::freeze).map_err(|_| Error::ended())
                })
            }
            Ok((DeviceLocation::There(server), bytes)) => {
                let reply = server.request(Read { from: self.clone(), bytes });
                Box::pin(async { reply.await?.map(Bulk::into_bytes) })
            }
            Err(error) => Box::pin(std::future::ready(Err(error))),
        }
    }

    /// Lets the host access the buffer as elements of this size. Conflicting operations wait until the result is
    /// dropped, or fail if it is for a `view`.
    pub async fn host_cells(&self, size: usize, writes: bool, view: Option<Site>) -> Result<HostCells> {
        let selection = Selection::Elements { count: self.bytes() / size, size };
        let cells = self.local_device()?.host_cells(self.usage(0..self.bytes(), true, writes), view, selection).await?;
        self.views().extend(view.map(|site| (cells.watch(), site)));
        Ok(cells)
    }

    /// Describes a copy between rows of this buffer and packed memory, with its use of this buffer.
    pub fn row_copy(&self, rows: &Rows, slots: Slots, direction: RowDirection) -> (RowCopy, Use) {
        let size = self.description().element_size;
        let writes = matches!(direction, RowDirection::Unpack(_));
        (RowCopy { rows: rows.clone(), size, slots, direction }, self.usage(0..rows.end() * size, true, writes))
    }

    /// Packs these rows into another buffer of this rank, or unpacks them from it. Both buffers are long enough.
    pub fn move_rows(&self, rows: &Rows, packed: &Self, slots: Slots, direction: RowDirection) -> Event {
        let device = match self.local_device() {
            Ok(_) if rows.len() == 0 => return Event::all([]),
            Ok(device) => device,
            Err(error) => return Event::failed(&self.device().rank_state, error, &SourceLine::caller()),
        };
        let packs = matches!(direction, RowDirection::Pack);
        let (copy, own) = self.row_copy(rows, slots, direction);
        let uses = vec![own, packed.usage(0..copy.ends()[usize::from(packs)], !packs, packs)];
        let [from, to] = if packs { [self.id(), packed.id()] } else { [packed.id(), self.id()] }.map(Endpoint::Front);
        device.spawn(uses, Event::all([]), SourceLine::caller(), async move |operation| {
            let copy = PreparedCopy::new(operation.backend(), from, to, Moves::Rows(copy)).await?;
            operation.compute(&[], |encoder| encoder.run(&copy)).await
        })
    }
}

/// Returns the event of an operation that cannot be made, and poisons what it would have written.
pub(crate) fn poison<'a>(
    device: &Device,
    written: impl IntoIterator<Item = &'a RawBuffer>,
    cause: Error,
    line: &SourceLine,
) -> Event {
    let mut written = Vec::from_iter(written.into_iter().cloned());
    if written.is_empty() {
        return Event::failed(&device.rank_state, cause, line);
    }
    written.sort_by_key(|buffer| buffer.device().rank());
    let events = written.chunk_by(|one, other| one.device().rank() == other.device().rank()).map(|to| {
        let poison = BufferOperation::Poison { to: to.into(), cause: cause.clone() };
        poison.enqueue(to[0].device(), &Event::all([]), line.clone())
    });
    Event::all(&Vec::from_iter(events))
}
