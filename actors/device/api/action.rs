//! The operations on buffers that are not kernels. They count in bytes, which the caller has checked.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::buffer::RawBuffer;
use super::device::{Device, DeviceLocation};
use super::event::Event;
use super::operation::{Turn, submit};
use super::server::DeviceCommand;
use crate::actors::device::backend::HostMemory;
use crate::actors::device::local::LocalDevice;
use crate::actors::device::store::Use;
use crate::base::{Error, Result, SourceLine, error};
use crate::rank::RankState;
use crate::remote::Bulk;

#[derive(Serialize, Deserialize)]
pub(crate) enum BufferOperation {
    Write {
        to: RawBuffer,
        offset: usize,
        bytes: Bulk<u8>,
    },
    Copy {
        to: RawBuffer,
        offset: usize,
        from: RawBuffer,
        bytes: Range<usize>,
    },
    Clear {
        to: RawBuffer,
        bytes: Range<usize>,
    },
    /// Changes nothing, and counts as writing all of it.
    Touch(RawBuffer),
    /// Stands for an operation that could not be made, so that what depends on it fails.
    Poison {
        to: Vec<RawBuffer>,
        cause: Error,
    },
}

impl BufferOperation {
    pub fn enqueue(self, device: &Device, after: &Event, line: SourceLine) -> Event {
        match device.location() {
            Ok(DeviceLocation::Here(local_device)) => {
                submit(&device.rank_state, &local_device, self.uses(), (after.clone(), line), async |turn| {
                    self.run(turn).await
                })
            }
            Ok(DeviceLocation::There(agent)) => {
                let (after, _kept) = after.keys(device, agent);
                device.order(agent, |event| DeviceCommand::Act { event, after, action: self, line })
            }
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

    async fn run(self, turn: &Turn) -> Result<()> {
        let memory = |extent: &RawBuffer| turn.lease.front(extent.id());
        match (self, &turn.gpu) {
            (Self::Write { to, offset, bytes }, Some(gpu)) => {
                gpu.upload(&turn.rank_state, &turn.lease, &bytes.into_bytes(), memory(&to).gpu(), offset).await?;
            }
            (Self::Write { to, offset, bytes }, None) => {
                turn.in_stretches(bytes.len(), |part| memory(&to).host().write(offset + part.start, &bytes[part]))
                    .await;
            }
            (Self::Copy { to, offset, from, bytes }, Some(gpu)) => {
                turn.compute(gpu, |stream| stream.copy(memory(&from).gpu(), bytes, memory(&to).gpu(), offset)).await?;
            }
            (Self::Copy { to, offset, from, bytes }, None) => {
                copy_on_host(turn, memory(&from).host(), bytes, memory(&to).host(), offset).await;
            }
            (Self::Clear { to, bytes }, Some(gpu)) => {
                turn.compute(gpu, |stream| stream.clear(memory(&to).gpu(), bytes)).await?
            }
            (Self::Clear { to, bytes }, None) => {
                turn.in_stretches(bytes.len(), |part| memory(&to).host().clear(moved(part, bytes.start))).await;
            }
            (Self::Touch(_), _) => {
                turn.lease
                    .fences()
                    .into_iter()
                    .chain(turn.after.iter().cloned())
                    .for_each(|fence| turn.lease.leave(fence));
            }
            (Self::Poison { cause, .. }, _) => return Err(cause),
        }
        Ok(())
    }
}

fn moved(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

pub(crate) async fn copy_on_host(turn: &Turn, from: &HostMemory, bytes: Range<usize>, to: &HostMemory, offset: usize) {
    turn.in_stretches(bytes.len(), |part| to.copy_from(offset + part.start, from, moved(part, bytes.start))).await;
}

/// Takes its place in the order now.
pub(crate) fn read(
    rank_state: &Rc<RankState>,
    local_device: &LocalDevice,
    from: RawBuffer,
    bytes: Range<usize>,
    line: SourceLine,
) -> impl Future<Output = Result<Bytes>> + use<> {
    let ((tell, copy), uses) = (oneshot::channel(), vec![from.usage(bytes.clone(), true, false)]);
    let event = submit(rank_state, local_device, uses, (Event::all([]), line), async move |turn| {
        let memory = turn.lease.front(from.id());
        let copy = match &turn.gpu {
            Some(gpu) => gpu.download(&turn.lease, memory.gpu(), bytes).await?.on_host(),
            None => {
                let copy =
                    HostMemory::new(bytes.len()).map_err(|cause| error!(Memory, "no memory to read into: {cause}"))?;
                copy_on_host(turn, memory.host(), bytes, &copy, 0).await;
                copy
            }
        };
        let _may_have_left = tell.send(copy);
        Ok(())
    });
    async move {
        event.finished().await?;
        copy.await.map(HostMemory::freeze).map_err(|_| Error::ended())
    }
}
