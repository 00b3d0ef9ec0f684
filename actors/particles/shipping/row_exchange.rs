//! Carries a cargo along a plan, in memory that is kept from one trip to the next.
//!
//! That memory has what is received first, and then what is sent. It is the host's for arrays on the host, and a buffer
//! for those on the device. The bytes are alike, so ranks may differ in where they keep an array.

use std::any::type_name;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use actix::Addr;
use tokio::sync::oneshot;

use super::actor::{Carry, Forget, ParticleActor};
use super::cancel_guard::CancelGuard;
use super::plan::RowsByRank;
use super::values::{RowSource, RowTarget};
use crate::actors::device::{
    Buffer, Device, Element, Event, HostMemory, Merger, RawBuffer, Rows, Slots, View, ViewMut, Workspace,
};
use crate::base::{Error, Result, Site, error, fingerprint};
use crate::bridge::Claim;
use crate::observe::Activity;
use crate::rank::{Hold, World};
use crate::transport::Region;

#[derive(Clone, Copy)]
pub(crate) struct RowTransfer<'a> {
    /// Completes "rank 3 ...", and says what is carried. All ranks have the same.
    pub action: &'a str,
    pub site: Site,
    pub from: &'a RowsByRank,
    pub to: &'a RowsByRank,
}

pub(crate) struct RowExchange {
    /// In a scope of its own.
    pub world: World,
    /// As errors show it: `halo "mesh"`.
    pub label: String,
    pub cancel_guard: CancelGuard,
    claim: Rc<Claim>,
    actor: Addr<ParticleActor>,
    /// It is away during a trip. So if that is dropped, its transfers end in memory that nobody looks at.
    on_host: Option<HostMemory>,
    on_device: Workspace,
}

/// What has arrived.
pub(crate) enum ReceivedRows<'a> {
    Host(&'a [u8]),
    Device(Buffer<u8>),
}

impl RowExchange {
    pub fn new(world: &World, label: String, traits: Vec<String>) -> Result<Self> {
        let claim = world.claim(label.clone(), traits)?;
        Ok(Self {
            world: world.own_scope(claim.fingerprint),
            on_device: Workspace::new(&Device::local(world), &label),
            cancel_guard: CancelGuard::new(&label),
            label,
            claim,
            actor: ParticleActor::local(world.rank_state()),
            on_host: None,
        })
    }

    /// One array's rows.
    pub async fn send<T: Element>(
        &mut self,
        transfer: RowTransfer<'_>,
        values: RowSource<'_, T>,
    ) -> Result<ReceivedRows<'_>> {
        self.cancel_guard.check()?;
        let (action, size) = (format!("{} with values of `{}`", transfer.action, type_name::<T>()), size_of::<T>());
        let (transfer, rows, slots) =
            (RowTransfer { action: &action, ..transfer }, &transfer.from.rows, Slots::packed(size));
        match values {
            RowSource::Host(values) => {
                let pack = |cargo: &mut [u8]| rows.pack(bytemuck::cast_slice(values), size, cargo, slots);
                self.carry_on_host(transfer, size, pack).await.map(ReceivedRows::Host)
            }
            RowSource::Device(values) => {
                self.carry_on_device(transfer, &[(&values.extent, slots)]).await.map(ReceivedRows::Device)
            }
        }
    }

    pub async fn carry_on_host(
        &mut self,
        transfer: RowTransfer<'_>,
        stride: usize,
        pack: impl FnOnce(&mut [u8]),
    ) -> Result<&[u8]> {
        let (received, handle) = (transfer.to.rows.len() * stride, &self.world.rank_state().handle);
        let bytes = received + transfer.from.rows.len() * stride;
        let mut memory = match self.on_host.take().filter(|kept| kept.len() >= bytes) {
            Some(kept) => kept,
            None => HostMemory::new(bytes + bytes / 2)
                .map_err(|cause| error!(Memory, "out of memory for the messages of {}: {cause}", self.label))?,
        };
        let start = handle.start_span();
        pack(&mut memory.as_mut_slice()[received..bytes]);
        handle.end_span(start, Activity::Pack, &self.label);
        let hold = Arc::new(Hold::new(handle));
        let (own, to) = self.transfer(transfer, stride, |bytes| memory.region(bytes, hold.clone())).await?;
        memory.copy_from(to, &memory, own);
        Ok(&self.on_host.insert(memory).as_mut_slice()[..received])
    }

    /// There is at least one array.
    pub async fn carry_on_device(
        &mut self,
        transfer: RowTransfer<'_>,
        arrays: &[(&RawBuffer, Slots)],
    ) -> Result<Buffer<u8>> {
        let stride = arrays[0].1.stride;
        let received = transfer.to.rows.len() * stride;
        let cargo = self.on_device.buffer::<u8>("cargo", received + transfer.from.rows.len() * stride)?;
        let packed = Vec::from_iter(arrays.iter().map(|&(array, slots)| {
            array.pack(&transfer.from.rows, &cargo.extent, Slots { first: received + slots.first, stride })
        }));
        Event::all(&packed).enqueued().await?;
        let loan = cargo.extent.lend(received).await?;
        let own = self.transfer(transfer, stride, |bytes| loan.region(bytes)).await?;
        loan.end(own).map(|()| Buffer::new(cargo.extent.with_length(received)))
    }

    /// Gives the bytes that the rank sends to itself, and where they go.
    async fn transfer(
        &self,
        RowTransfer { action, site, from, to }: RowTransfer<'_>,
        stride: usize,
        region: impl Fn(Range<usize>) -> Region,
    ) -> Result<(Range<usize>, usize)> {
        let (members, mut own) = (&self.world.communicator().membership.members, [0..0, 0..0]);
        let mut regions = |end: &RowsByRank, start: usize, side: usize| {
            Vec::from_iter(end.spans().filter_map(|(rank, rows)| {
                let bytes = (start + rows.start) * stride..(start + rows.end) * stride;
                if rank == self.world.rank() {
                    own[side] = bytes;
                    return None;
                }
                Some((members.in_job(rank), region(bytes)))
            }))
        };
        let (sends, receives) = (regions(from, to.rows.len(), 0), regions(to, 0, 1));
        if !sends.is_empty() || !receives.is_empty() {
            let (row_exchange, (done, ended)) = (self.claim.fingerprint, oneshot::channel());
            let key = fingerprint((row_exchange, action));
            self.actor.do_send(Carry { row_exchange, key, action: action.into(), site, sends, receives, done });
            ended.await.map_err(|_| Error::ended())??;
        }
        Ok((own[0].clone(), own[1].start))
    }
}

impl Drop for RowExchange {
    fn drop(&mut self) {
        self.actor.do_send(Forget(self.claim.fingerprint));
    }
}

fn replace<T>(old: &mut T, new: T) {
    *old = new;
}

impl ReceivedRows<'_> {
    /// Writes one array's values over these rows.
    pub async fn write<T: Element>(&self, values: RowTarget<'_, T>, rows: &Rows) -> Result<()> {
        let (size, slots) = (size_of::<T>(), Slots::packed(size_of::<T>()));
        match (self, values) {
            (Self::Host(cargo), RowTarget::Host(values)) => {
                rows.unpack(bytemuck::cast_slice_mut(values), size, cargo, slots);
                Ok(())
            }
            (_, RowTarget::Device(values)) => {
                values.extent.unpack(rows, &self.beside(&values).extent, slots, None).enqueued().await
            }
            (_, values) => self.merge(values, rows, &replace).await,
        }
    }

    /// Merges one array's values into these rows, in the order of the cargo.
    pub async fn merge<T: Element>(&self, values: RowTarget<'_, T>, rows: &Rows, how: &impl Merger<T>) -> Result<()> {
        let (slots, mut shown, mut view) = (Slots::packed(size_of::<T>()), None::<View<u8, 1>>, None);
        let values = match (values, how.on_device()) {
            (RowTarget::Host(values), _) => values,
            (RowTarget::Device(values), None) => view.insert(ViewMut::new(values.show(true, None).await?)).as_row_mut(),
            (RowTarget::Device(values), merging) => {
                return values.extent.unpack(rows, &self.beside(&values).extent, slots, merging).enqueued().await;
            }
        };
        let cargo = match self {
            Self::Host(cargo) => cargo,
            Self::Device(cargo) => shown.insert(View::new(cargo.show(false, None).await?)).as_row(),
        };
        rows.merge(values, cargo, slots, how);
        Ok(())
    }

    /// On the device of this buffer.
    fn beside<T: Element>(&self, values: &Buffer<T>) -> Buffer<u8> {
        match self {
            Self::Device(cargo) => cargo.clone(),
            Self::Host(bytes) => {
                let cargo = values.device().alloc(bytes.len());
                cargo.write(0, *bytes);
                cargo
            }
        }
    }
}
