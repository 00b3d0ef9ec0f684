//! What particles and checkpoints do with buffers of this rank: packing rows, merging them, and lending bytes to transfers.

use std::ops::Range;
use std::sync::Arc;

use super::buffer::RawBuffer;
use super::device::{Device, DeviceLocation};
use super::event::Event;
use super::operation::{Turn, submit};
use crate::actors::device::backend::{Block, Gpu, HostCells, HostMemory, Lane, Motion, RowMove, View, ViewMut, passed};
use crate::actors::device::lease::{Lease, Memory};
use crate::actors::device::local::LocalDevice;
use crate::actors::device::merge::Merging;
use crate::actors::device::rows::{Rows, Slots};
use crate::actors::geometry::Strided;
use crate::base::{Result, SourceLine, error};
use crate::transport::Region;

impl RawBuffer {
    /// An error unless it is on this rank's device.
    pub fn local_device(&self) -> Result<LocalDevice> {
        match self.device().location()? {
            DeviceLocation::Here(local_device) => Ok(local_device),
            DeviceLocation::There(_) => {
                let (label, own) = (&self.description().label, Device::of(&self.device().rank_state));
                Err(error!(Invalid, "{label} is on {:?}, and only one on {own:?} can be used here", self.device()))
            }
        }
    }

    /// Its bytes on the host, for an operation of ranktor's own.
    pub async fn show_bytes(&self, writes: bool) -> Result<HostCells> {
        let shape = [1, 1, self.bytes()];
        self.local_device()?
            .show(self.usage(0..self.bytes(), true, writes), None, (Strided::packed(0, shape), shape), 1)
            .await
    }

    /// Copies these rows into a cargo. Both are long enough.
    pub fn pack(&self, rows: &Rows, cargo: &Self, slots: Slots) -> Event {
        self.move_rows(rows, cargo, slots, Motion::Pack)
    }

    /// The reverse. Where a row is listed many times, its values are merged in the order of the cargo.
    pub fn unpack(&self, rows: &Rows, cargo: &Self, slots: Slots, merging: Option<Merging>) -> Event {
        self.move_rows(rows, cargo, slots, Motion::Unpack(merging))
    }

    fn move_rows(&self, rows: &Rows, cargo: &Self, slots: Slots, motion: Motion) -> Event {
        let local_device = match self.local_device() {
            Ok(_) if rows.len() == 0 => return Event::all([]),
            Ok(local_device) => local_device,
            Err(error) => return Event::failed(&self.device().rank_state, error, &SourceLine::caller()),
        };
        let (size, packs) = (self.description().element_size, matches!(motion, Motion::Pack));
        let (own, carried) = (rows.end() * size, slots.first + (rows.len() - 1) * slots.stride + size);
        // On the host each is one slice from its start, so the turn has to cover that.
        let uses = vec![self.usage(0..own, true, !packs), cargo.usage(0..carried, !packs, packs)];
        let (rows, ids) = (rows.clone(), [self.id(), cargo.id()]);
        submit(
            &self.device().rank_state,
            &local_device,
            uses,
            (Event::all([]), SourceLine::caller()),
            async move |turn| {
                let [values, cargo] = ids.map(|id| turn.lease.front(id));
                if let Some(gpu) = &turn.gpu {
                    let launch = RowMove::new(gpu, &rows, size, slots, motion).await?;
                    return turn.compute(gpu, |stream| launch.run(stream, values.gpu(), cargo.gpu())).await;
                }
                let (values, cargo) = (shown(turn, values, own), shown(turn, cargo, carried));
                match motion {
                    Motion::Pack => {
                        rows.pack(View::new(values).as_row(), size, ViewMut::new(cargo).as_row_mut(), slots);
                    }
                    Motion::Unpack(None) => {
                        rows.unpack(ViewMut::new(values).as_row_mut(), size, View::new(cargo).as_row(), slots);
                    }
                    Motion::Unpack(Some(Merging { how, on_host, .. })) => {
                        on_host(how, ViewMut::new(values).as_row_mut(), &rows, View::new(cargo).as_row(), slots);
                    }
                }
                Ok(())
            },
        )
    }

    /// Lends its bytes to transfers, which send those from `received` on and overwrite those before. The caller has
    /// seen that the packing succeeded.
    pub async fn lend(&self, received: usize) -> Result<Loan> {
        let (local_device, bytes) = (self.local_device()?, self.bytes());
        let lease = local_device.operate(vec![self.usage(0..bytes, false, true)], None).await?;
        lease.settled().await?;
        let memory = lease.front(self.id()).clone();
        let mut pinned = None;
        if let Some(gpu) = local_device.gpu.as_ref().filter(|_| !local_device.info.is_direct) {
            // Sizes change from step to step, and few of them keep the pool small.
            let block = gpu.pinned(bytes.next_power_of_two()).await?;
            gpu.run(&lease, Lane::Halo, &[], |stream| stream.copy(memory.gpu(), received..bytes, &block, received))?;
            passed(lease.fences()).await?;
            pinned = Some(block);
        }
        Ok(Loan { gpu: local_device.gpu, lease, memory, pinned, received })
    }
}

fn shown(turn: &Turn, memory: &Memory, bytes: usize) -> HostCells {
    let shape = [1, 1, bytes];
    HostCells { memory: memory.host().clone(), place: Strided::packed(0, shape), shape, turn: turn.lease.clone() }
}

/// A buffer's turn with the transport.
pub(crate) struct Loan {
    gpu: Option<Arc<Gpu>>,
    lease: Arc<Lease>,
    memory: Memory,
    /// Stands in for a GPU's memory, unless the transport takes that.
    pinned: Option<Arc<Block>>,
    received: usize,
}

impl Loan {
    fn on_host(&self) -> Option<HostMemory> {
        match &self.memory {
            Memory::Host(memory) => Some(memory.clone()),
            Memory::Gpu(_) => self.pinned.as_ref().map(Block::on_host),
        }
    }

    pub fn region(&self, bytes: Range<usize>) -> Region {
        match (self.on_host(), &self.gpu) {
            (Some(memory), _) => memory.region(bytes, self.lease.clone()),
            (None, gpu) => {
                gpu.as_ref().expect("it is not on the host").region(self.memory.gpu(), bytes, self.lease.clone())
            }
        }
    }

    /// Once the transfers have ended. `own` are bytes that the rank sends to itself, and where they go.
    pub fn end(self, (own, to): (Range<usize>, usize)) -> Result<()> {
        let Some(gpu) = &self.gpu else {
            self.memory.host().copy_from(to, self.memory.host(), own);
            return Ok(());
        };
        let block = self.memory.gpu();
        let landed = gpu.run(&self.lease, Lane::Halo, &[], |stream| {
            self.pinned.iter().try_for_each(|pinned| stream.copy(pinned, 0..self.received, block, 0))?;
            stream.copy(block, own, block, to)
        });
        landed.map(drop)
    }
}
