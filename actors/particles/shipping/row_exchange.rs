//! Exchanges rows of arrays through a staging buffer that is kept from one transfer to the next.
//!
//! The staging buffer holds the rows to send, followed by the rows received. Messages have the same format for arrays
//! on the host and on the device, so ranks may differ in where they keep an array.

use std::any::type_name;
use std::cell::Cell;
use std::mem::replace;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use scopeguard::ScopeGuard;

use super::values::{RowSource, RowTarget};
use crate::actors::device::{
    Buffer, Device, Merger, Moves, RawBuffer, RowDirection, Rows, Scratch, Slots, View, ViewMut, Workspace,
};
use crate::actors::exchange::{
    CommPlan, ExchangeHandle, Permission, PlanMemory, PlanSource, PlannedCopy, PlannedMessage,
};
use crate::actors::kernel::Element;
use crate::base::{Error, Result, Site, error, fingerprint};
use crate::bridge::Claim;
use crate::observe::Activity;
use crate::rank::World;

/// The rows that a rank sends, or those that it receives. Peers are sorted by rank, and the rows are grouped by peer.
#[derive(Default)]
pub(crate) struct RowsByRank {
    /// Each peer's rank in the world, and its number of rows, which is at least 1.
    pub peers: Vec<(usize, usize)>,
    pub rows: Rows,
}

impl RowsByRank {
    /// Sets the rows from pairs of a rank and a row, which must be sorted by rank.
    pub fn refill(&mut self, rows: impl IntoIterator<Item = (usize, u32)>) {
        self.peers.clear();
        self.rows.refill(rows.into_iter().map(|(rank, row)| {
            match self.peers.last_mut() {
                Some((last, count)) if *last == rank => *count += 1,
                _ => self.peers.push((rank, 1)),
            }
            row
        }));
    }

    /// Plans to receive the rows of these peers contiguously, from row `start` on.
    pub fn receive(&mut self, peers: impl IntoIterator<Item = (usize, usize)>, start: usize) {
        self.peers.clear();
        self.peers.extend(peers);
        self.rows = Rows::Run(start..start + self.peers.iter().map(|&(_, count)| count).sum::<usize>());
    }

    /// Returns each peer's rank, with its range of indices into `rows`.
    pub fn spans(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.peers.iter().scan(0, |start, &(rank, count)| Some((rank, replace(start, *start + count)..*start)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RowTransfer<'a> {
    /// Completes the sentence "rank 3 ...", and says what is sent. All ranks must pass the same text.
    pub action: &'a str,
    pub site: Site,
    pub from: &'a RowsByRank,
    pub to: &'a RowsByRank,
}

/// Refuses all operations after the future of one was dropped before its end. Other ranks may have completed that
/// operation, so this rank's next one would be matched with the wrong one of theirs.
#[derive(Clone)]
pub(crate) struct CancelGuard(Rc<(String, Cell<bool>)>);

impl CancelGuard {
    pub fn check(&self) -> Result<()> {
        let (label, is_broken) = &*self.0;
        if is_broken.get() {
            return Err(error!(Invalid, "{label} cannot be used again, since an operation was dropped before its end"));
        }
        Ok(())
    }

    /// The work is a closure, since a future that is an argument would take its size twice in this one.
    pub async fn over<T>(self, work: impl AsyncFnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let unfinished = scopeguard::guard(&self.0.1, |is_broken| is_broken.set(true));
        let outcome = work().await;
        ScopeGuard::into_inner(unfinished);
        outcome
    }
}

pub(crate) struct RowExchange {
    /// The world, in a scope of its own.
    pub world: World,
    /// The owner as errors name it: `halo "mesh"`.
    pub label: String,
    pub cancel_guard: CancelGuard,
    claim: Rc<Claim>,
    exchange: ExchangeHandle,
    /// A staging buffer is taken out during a transfer. So if the transfer is cancelled, its remaining messages arrive
    /// in memory that is never read again.
    host_staging: Option<Arc<Scratch>>,
    device_staging: Option<Arc<Scratch>>,
    /// Holds what has arrived for an array on the device.
    on_device: Workspace,
}

/// The rows that a transfer has received, packed in the order of their source ranks.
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
            cancel_guard: CancelGuard(Rc::new((label.clone(), Cell::new(false)))),
            label,
            claim,
            exchange: ExchangeHandle::of(world.rank_state()),
            host_staging: None,
            device_staging: None,
        })
    }

    /// Exchanges the rows of one array.
    pub async fn send<T: Element>(
        &mut self,
        transfer: RowTransfer<'_>,
        values: RowSource<'_, T>,
    ) -> Result<ReceivedRows<'_>> {
        self.cancel_guard.check()?;
        let action = format!("{} with values of `{}`", transfer.action, type_name::<T>());
        let size = size_of::<T>();
        let transfer = RowTransfer { action: &action, ..transfer };
        let rows = &transfer.from.rows;
        let slots = Slots::packed(size);
        match values {
            RowSource::Host(values) => {
                let pack = |packed: &mut [u8]| rows.pack(bytemuck::cast_slice(values), size, packed, slots);
                self.exchange_on_host(transfer, size, pack).await.map(ReceivedRows::Host)
            }
            RowSource::Device(values) => {
                let received = self.on_device.buffer::<u8>("packed rows", transfer.to.rows.len() * size)?;
                self.exchange_on_device(transfer, &[(&values.raw, slots)], Some(&received.raw)).await?;
                Ok(ReceivedRows::Device(received))
            }
        }
    }

    /// Plans the messages for rows of `stride` bytes. Also returns the range of the staging buffer that the rank sends
    /// to itself, and the offset to copy it to.
    fn plan(&self, transfer: RowTransfer<'_>, stride: usize) -> (CommPlan, Range<usize>, usize) {
        let RowTransfer { action, from, to, .. } = transfer;
        let members = &self.world.communicator().membership.members;
        let messages = |end: &RowsByRank, start: usize| {
            let mut own = 0..0;
            let mut messages = Vec::new();
            for (rank, rows) in end.spans() {
                let staged = (start + rows.start) * stride..(start + rows.end) * stride;
                if rank == self.world.rank() {
                    own = staged;
                } else {
                    messages.push(PlannedMessage { peer: members.in_job(rank), number: 0, staged, in_place: None });
                }
            }
            (messages, own)
        };
        let (sends, sent_to_self) = messages(from, 0);
        let (receives, received_from_self) = messages(to, from.rows.len());
        let plan = CommPlan {
            label: self.label.clone(),
            action: action.into(),
            sends,
            receives,
            sent_bytes: from.rows.len() * stride,
            staging_bytes: (from.rows.len() + to.rows.len()) * stride,
            ..CommPlan::default()
        };
        (plan, sent_to_self, received_from_self.start)
    }

    /// Ranks whose actions differ use different channels, and so never exchange bytes.
    fn once(&self, plan: CommPlan, staging: &Arc<Scratch>) -> PlanSource {
        let owner = self.claim.fingerprint;
        let key = fingerprint((owner, &plan.action));
        PlanSource::Once { key, owner, plan: Box::new(plan), staging: staging.clone() }
    }

    /// Exchanges arrays on the host. `pack` fills the bytes to send, and the result is the bytes received.
    async fn exchange_on_host(
        &mut self,
        transfer: RowTransfer<'_>,
        stride: usize,
        pack: impl FnOnce(&mut [u8]),
    ) -> Result<&[u8]> {
        let (plan, own, own_target) = self.plan(transfer, stride);
        let received = plan.sent_bytes..plan.staging_bytes;
        let mut staging = match self.host_staging.take().filter(|kept| kept.len() >= received.end) {
            Some(kept) => kept,
            None => Scratch::on_host(received.end + received.end / 2)
                .map_err(|cause| error!(Memory, "out of memory for the messages of {}: {cause}", self.label))?,
        };
        let handle = &self.world.rank_state().handle;
        let start = handle.start_span();
        pack(&mut staging.as_mut_slice()[..received.start]);
        staging.as_mut_slice().copy_within(own, own_target);
        handle.end_span(start, Activity::Pack, &self.label);
        if !plan.sends.is_empty() || !plan.receives.is_empty() {
            self.exchange.run_and_wait(self.once(plan, &staging), None, transfer.site).await?;
        }
        Ok(&self.host_staging.insert(staging).as_mut_slice()[received])
    }

    /// Exchanges one or more arrays on the device. The received bytes are copied to `received` if that is given, and
    /// are otherwise unpacked into the arrays' rows.
    pub async fn exchange_on_device(
        &mut self,
        transfer: RowTransfer<'_>,
        arrays: &[(&RawBuffer, Slots)],
        received: Option<&RawBuffer>,
    ) -> Result<()> {
        let (mut plan, own, own_target) = self.plan(transfer, arrays[0].1.stride);
        let device = arrays[0].0.local_device()?;
        let mut uses = Vec::new();
        for &(array, slots) in arrays.iter().filter(|_| transfer.from.rows.len() > 0) {
            let (copy, used) = array.row_copy(&transfer.from.rows, slots, RowDirection::Pack);
            let from = PlanMemory::Store(array.id());
            plan.pack.push(PlannedCopy { from, to: PlanMemory::Staging, moves: Moves::Rows(copy) });
            uses.push(used);
        }
        let mut unpack = |to, moves| plan.unpack.push(PlannedCopy { from: PlanMemory::Staging, to, moves });
        unpack(PlanMemory::Staging, Moves::Bytes(own, own_target));
        if let Some(received) = received {
            unpack(PlanMemory::Store(received.id()), Moves::Bytes(plan.sent_bytes..plan.staging_bytes, 0));
            uses.push(received.usage(0..received.bytes(), false, true));
        }
        for &(array, slots) in arrays.iter().filter(|_| received.is_none() && transfer.to.rows.len() > 0) {
            let slots = Slots { first: plan.sent_bytes + slots.first, ..slots };
            let (copy, used) = array.row_copy(&transfer.to.rows, slots, RowDirection::Unpack(None));
            unpack(PlanMemory::Store(array.id()), Moves::Rows(copy));
            uses.push(used);
        }
        let operation = device.acquire(uses, None);
        let staging = match self.device_staging.take().filter(|kept| kept.len() >= plan.staging_bytes) {
            Some(kept) => kept,
            // Sizes change from step to step. Rounding them up keeps the back end's pool small.
            None => device.staging(plan.staging_bytes.next_power_of_two()).await?,
        };
        let target = Arc::new(operation.await.map_err(Error::awaited)?);
        let permission = Permission { target, source: None, stencil: None };
        let plan = self.once(plan, &staging);
        self.exchange.run_and_wait(plan, Some(permission), transfer.site).await.map_err(Error::awaited)?;
        self.device_staging = Some(staging);
        Ok(())
    }
}

impl Drop for RowExchange {
    fn drop(&mut self) {
        self.exchange.forget(self.claim.fingerprint);
    }
}

impl ReceivedRows<'_> {
    /// Overwrites these rows of an array with the received values.
    pub async fn write<T: Element>(&self, values: RowTarget<'_, T>, rows: &Rows) -> Result<()> {
        match (self, values) {
            (Self::Host(packed), RowTarget::Host(values)) => {
                rows.unpack(bytemuck::cast_slice_mut(values), size_of::<T>(), packed, Slots::packed(size_of::<T>()));
                Ok(())
            }
            (_, RowTarget::Device(values)) => self.unpack_on_device(values, rows, RowDirection::Unpack(None)).await,
            (_, values) => self.merge(values, rows, &|old: &mut T, new| *old = new).await,
        }
    }

    /// Merges the received values into these rows of an array, in the order of the received rows.
    pub async fn merge<T: Element>(&self, values: RowTarget<'_, T>, rows: &Rows, how: &impl Merger<T>) -> Result<()> {
        let slots = Slots::packed(size_of::<T>());
        let mut shown = None::<View<u8, 1>>;
        let mut view = None;
        let values = match (values, how.on_device()) {
            (RowTarget::Host(values), _) => values,
            (RowTarget::Device(values), None) => {
                view.insert(ViewMut::new(values.host_cells(true, None).await?)).as_row_mut()
            }
            (RowTarget::Device(values), merging) => {
                return self.unpack_on_device(values, rows, RowDirection::Unpack(merging)).await;
            }
        };
        let packed = match self {
            Self::Host(packed) => packed,
            Self::Device(packed) => shown.insert(View::new(packed.host_cells(false, None).await?)).as_row(),
        };
        rows.merge(
            values,
            packed,
            slots,
            #[inline(always)]
            |old, new| how.merge(old, new),
        );
        Ok(())
    }

    /// Uploads the received bytes first, unless they are on the device.
    async fn unpack_on_device<T: Element>(&self, values: &Buffer<T>, rows: &Rows, how: RowDirection) -> Result<()> {
        let packed = match self {
            Self::Device(packed) => packed.clone(),
            Self::Host(bytes) => {
                let packed = values.device().alloc(bytes.len());
                packed.write(0, *bytes);
                packed
            }
        };
        values.raw.move_rows(rows, &packed.raw, Slots::packed(size_of::<T>()), how).enqueued().await
    }
}
