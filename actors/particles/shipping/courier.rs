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
use super::{End, Place, PlaceMut, Vigil};
use crate::actors::device::host::Memory;
use crate::actors::device::{Element, Extent, Merger, Rows, Slots};
use crate::bridge::{Claim, fingerprint};
use crate::error::{Error, Result, error};
use crate::observe::{Activity, Site};
use crate::runtime::Hold;
use crate::transport::Region;
use crate::{Buffer, Device, Event, View, ViewMut, Workspace, World};

#[derive(Clone, Copy)]
pub(crate) struct Trip<'a> {
    /// Completes "rank 3 ...", and says what is carried. All ranks have the same.
    pub deed: &'a str,
    pub site: Site,
    pub from: &'a End,
    pub to: &'a End,
}

pub(crate) struct Courier {
    /// In a scope of its own.
    pub world: World,
    /// As errors show it: `halo "mesh"`.
    pub label: String,
    pub vigil: Vigil,
    claim: Rc<Claim>,
    actor: Addr<ParticleActor>,
    /// It is away during a trip. So if that is dropped, its transfers end in memory that nobody looks at.
    on_host: Option<Memory>,
    on_device: Workspace,
}

/// What has arrived.
pub(crate) enum Landed<'a> {
    Host(&'a [u8]),
    Device(Buffer<u8>),
}

impl Courier {
    pub fn new(world: &World, label: String, traits: Vec<String>) -> Result<Self> {
        let claim = world.claim(label.clone(), traits)?;
        Ok(Self {
            world: world.own_scope(claim.fingerprint),
            on_device: Workspace::new(&Device::local(world), &label),
            vigil: Vigil::new(&label),
            label,
            claim,
            actor: ParticleActor::local(world.node()),
            on_host: None,
        })
    }

    /// One array's rows.
    pub async fn send<T: Element>(&mut self, trip: Trip<'_>, values: Place<'_, T>) -> Result<Landed<'_>> {
        self.vigil.check()?;
        let (deed, size) = (format!("{} with values of `{}`", trip.deed, type_name::<T>()), size_of::<T>());
        let (trip, rows, slots) = (Trip { deed: &deed, ..trip }, &trip.from.rows, Slots::packed(size));
        match values {
            Place::Host(values) => {
                let pack = |cargo: &mut [u8]| rows.pack(bytemuck::cast_slice(values), size, cargo, slots);
                self.carry_on_host(trip, size, pack).await.map(Landed::Host)
            }
            Place::Device(values) => self.carry_on_device(trip, &[(&values.extent, slots)]).await.map(Landed::Device),
        }
    }

    pub async fn carry_on_host(
        &mut self,
        trip: Trip<'_>,
        stride: usize,
        pack: impl FnOnce(&mut [u8]),
    ) -> Result<&[u8]> {
        let (received, home) = (trip.to.rows.len() * stride, &self.world.node().home);
        let bytes = received + trip.from.rows.len() * stride;
        let mut memory = match self.on_host.take().filter(|kept| kept.len() >= bytes) {
            Some(kept) => kept,
            None => Memory::new(bytes + bytes / 2)
                .map_err(|cause| error!(Memory, "out of memory for the messages of {}: {cause}", self.label))?,
        };
        let start = home.start_span();
        pack(&mut memory.as_mut_slice()[received..bytes]);
        home.end_span(start, Activity::Pack, &self.label);
        let hold = Arc::new(Hold::new(home));
        let (own, to) = self.transfer(trip, stride, |bytes| memory.region(bytes, hold.clone())).await?;
        memory.copy_from(to, &memory, own);
        Ok(&self.on_host.insert(memory).as_mut_slice()[..received])
    }

    /// There is at least one array.
    pub async fn carry_on_device(&mut self, trip: Trip<'_>, arrays: &[(&Extent, Slots)]) -> Result<Buffer<u8>> {
        let stride = arrays[0].1.stride;
        let received = trip.to.rows.len() * stride;
        let cargo = self.on_device.buffer::<u8>("cargo", received + trip.from.rows.len() * stride)?;
        let packed = Vec::from_iter(arrays.iter().map(|&(array, slots)| {
            array.pack(&trip.from.rows, &cargo.extent, Slots { first: received + slots.first, stride })
        }));
        Event::all(&packed).enqueued().await?;
        let loan = cargo.extent.lend(received).await?;
        let own = self.transfer(trip, stride, |bytes| loan.region(bytes)).await?;
        loan.end(own).map(|()| Buffer::new(cargo.extent.with_length(received)))
    }

    /// Gives the bytes that the rank sends to itself, and where they go.
    async fn transfer(
        &self,
        Trip { deed, site, from, to }: Trip<'_>,
        stride: usize,
        region: impl Fn(Range<usize>) -> Region,
    ) -> Result<(Range<usize>, usize)> {
        let (members, mut own) = (&self.world.team().seat.members, [0..0, 0..0]);
        let mut regions = |end: &End, start: usize, side: usize| {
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
            let (courier, (done, ended)) = (self.claim.fingerprint, oneshot::channel());
            let key = fingerprint((courier, deed));
            self.actor.do_send(Carry { courier, key, deed: deed.into(), site, sends, receives, done });
            ended.await.map_err(|_| Error::ended())??;
        }
        Ok((own[0].clone(), own[1].start))
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.actor.do_send(Forget(self.claim.fingerprint));
    }
}

fn replace<T>(old: &mut T, new: T) {
    *old = new;
}

impl Landed<'_> {
    /// Writes one array's values over these rows.
    pub async fn write<T: Element>(&self, values: PlaceMut<'_, T>, rows: &Rows) -> Result<()> {
        let (size, slots) = (size_of::<T>(), Slots::packed(size_of::<T>()));
        match (self, values) {
            (Self::Host(cargo), PlaceMut::Host(values)) => {
                rows.unpack(bytemuck::cast_slice_mut(values), size, cargo, slots);
                Ok(())
            }
            (_, PlaceMut::Device(values)) => {
                values.extent.unpack(rows, &self.beside(&values).extent, slots, None).enqueued().await
            }
            (_, values) => self.merge(values, rows, &replace).await,
        }
    }

    /// Merges one array's values into these rows, in the order of the cargo.
    pub async fn merge<T: Element>(&self, values: PlaceMut<'_, T>, rows: &Rows, how: &impl Merger<T>) -> Result<()> {
        let (slots, mut shown, mut view) = (Slots::packed(size_of::<T>()), None::<View<u8, 1>>, None);
        let values = match (values, how.on_device()) {
            (PlaceMut::Host(values), _) => values,
            (PlaceMut::Device(values), None) => view.insert(ViewMut::new(values.show(true, None).await?)).as_row_mut(),
            (PlaceMut::Device(values), merging) => {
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
