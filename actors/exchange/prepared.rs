//! A plan with its kernels, memory and channels, and the steps of running it.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::plan::{CommPlan, PlanMemory, PlannedCopy, PlannedMessage};
use crate::actors::device::{Endpoint, Fence, LocalDevice, Operation, PreparedCopy, Queue, Scratch};
use crate::base::{Error, Rank, Result, Site, fingerprint};
use crate::bridge::{Callback, TransferLabel};
use crate::observe::Activity;
use crate::rank::{Inlet, Outlet, RankState, label_transfer, transfer};

/// The channels of one key, by peer and message number. Each is opened on first use.
pub(super) struct PlanChannels {
    pub rank_state: Rc<RankState>,
    key: u64,
    inlets: RefCell<FxHashMap<(Rank, usize), Rc<Inlet>>>,
    outlets: RefCell<FxHashMap<(Rank, usize), Rc<Outlet>>>,
}

impl PlanChannels {
    pub fn new(rank_state: &Rc<RankState>, key: u64) -> Self {
        Self { rank_state: rank_state.clone(), key, inlets: RefCell::default(), outlets: RefCell::default() }
    }

    fn inlet(&self, &PlannedMessage { peer, number, .. }: &PlannedMessage) -> Result<Rc<Inlet>> {
        let open = || Inlet::open(&self.rank_state, peer, fingerprint((self.key, number)));
        Ok(match self.inlets.borrow_mut().entry((peer, number)) {
            Entry::Occupied(kept) => kept.get().clone(),
            Entry::Vacant(new) => new.insert(Rc::new(open()?)).clone(),
        })
    }

    fn outlet(&self, &PlannedMessage { peer, number, .. }: &PlannedMessage) -> Rc<Outlet> {
        let open = || Rc::new(Outlet::open(&self.rank_state, peer, fingerprint((self.key, number))));
        self.outlets.borrow_mut().entry((peer, number)).or_insert_with(open).clone()
    }
}

/// The device operations that allow a run to access its stores.
pub(crate) struct Permission {
    /// Allows the writes, and keeps two runs of one plan from overlapping.
    pub target: Arc<Operation>,
    /// Allows the reads, and ends as soon as everything is packed. If this is `None`, `target` allows the reads too,
    /// and messages can be sent in place.
    pub source: Option<Operation>,
    /// Set if the run is part of a stencil. The local copies then go into the same queue as the kernels.
    pub stencil: Option<StencilStep>,
}

#[derive(Clone, Copy)]
pub(crate) struct StencilStep {
    /// The previous step has filled the ends of the rows, so the run skips [`CommPlan::row_ends`].
    pub has_row_ends: bool,
    /// An earlier step has written the plan's constants to this memory, and no kernel has overwritten them.
    pub has_constants: bool,
}

pub(super) struct PreparedPlan {
    rank_state: Rc<RankState>,
    /// The plan without its copies, which have moved to the four lists below.
    plan: CommPlan,
    row_ends: Vec<PreparedCopy>,
    local: Vec<PreparedCopy>,
    /// Whether the local copies only write constants, which no other copy overwrites.
    only_fills: bool,
    pack: Vec<PreparedCopy>,
    unpack: Vec<PreparedCopy>,
    staging: Arc<Scratch>,
    inlets: Vec<Rc<Inlet>>,
    outlets: Vec<Rc<Outlet>>,
    label: Rc<TransferLabel>,
}

impl PreparedPlan {
    /// A plan with no copies needs no device, and does not start it.
    pub async fn new(channels: &PlanChannels, mut plan: CommPlan, staging: Arc<Scratch>) -> Result<Rc<Self>> {
        let rank_state = channels.rank_state.clone();
        let mut constants = None;
        if !plan.constants.is_empty() {
            constants = Some(Scratch::constants(&**LocalDevice::of(&rank_state)?.backend(), &plan.constants).await?);
        }
        let endpoint = |memory| match memory {
            PlanMemory::Store(buffer) => Endpoint::Front(buffer),
            PlanMemory::Staging => Endpoint::Scratch(staging.clone()),
            PlanMemory::Constants => Endpoint::Scratch(constants.clone().expect("the plan has constants")),
        };
        let prepare = async |copies: &mut Vec<PlannedCopy>| {
            let mut prepared = Vec::new();
            for PlannedCopy { from, to, moves } in copies.drain(..) {
                let device = LocalDevice::of(&rank_state)?;
                let copy = PreparedCopy::new(&**device.backend(), endpoint(from), endpoint(to), moves);
                prepared.push(device.naming_holders(copy).await?);
            }
            Ok::<_, Error>(prepared)
        };
        let only_fills = plan.row_ends.is_empty()
            && !plan.unpacks_after_local
            && plan.local.iter().all(|copy| matches!(copy.from, PlanMemory::Constants));
        let row_ends = prepare(&mut plan.row_ends).await?;
        let local = prepare(&mut plan.local).await?;
        let pack = prepare(&mut plan.pack).await?;
        let unpack = prepare(&mut plan.unpack).await?;

        // A peer is told of a channel only once, so everything else that can fail or be cancelled comes first.
        let inlets = plan.receives.iter().map(|message| channels.inlet(message)).collect::<Result<Vec<_>>>()?;
        let outlets = Vec::from_iter(plan.sends.iter().map(|message| channels.outlet(message)));
        let label = label_transfer(std::mem::take(&mut plan.action), &outlets, &inlets);
        Ok(Rc::new(Self {
            rank_state,
            plan,
            row_ends,
            local,
            only_fills,
            pack,
            unpack,
            staging,
            inlets,
            outlets,
            label,
        }))
    }

    pub fn has_messages(&self) -> bool {
        !(self.inlets.is_empty() && self.outlets.is_empty())
    }

    /// Enqueues the local copies and the packing. Returns the fence after which the messages can be posted and the
    /// source operation can end.
    pub fn pack(&self, Permission { target, source, stencil }: &Permission) -> Result<Option<Fence>> {
        let handle = &self.rank_state.handle;
        let start = handle.start_span();
        // The packing has to wait for a stencil's previous step, but not for the local copies enqueued below.
        let after = target.fences();
        let queue = if stencil.is_some() { Queue::Compute } else { Queue::Halo };
        let row_ends = self.row_ends.iter().filter(|_| !stencil.is_some_and(|step| step.has_row_ends));
        let local = self.local.iter().filter(|_| !(self.only_fills && stencil.is_some_and(|step| step.has_constants)));
        let mut fence = target.enqueue(queue, &[], |encoder| {
            let mut encoder = encoder.reading(source.as_ref());
            row_ends.chain(local).try_for_each(|copy| encoder.run(copy))
        })?;
        let after = if self.plan.unpacks_after_local { target.fences() } else { after };
        if self.has_messages() || !self.pack.is_empty() || self.plan.unpacks_after_local {
            // The previous run's unpacking is earlier in this queue, so after this fence the receives may reuse the
            // staging buffer too.
            fence = target.enqueue(Queue::Halo, &after, |encoder| {
                let mut encoder = encoder.reading(source.as_ref());
                self.pack.iter().try_for_each(|copy| encoder.run(copy))?;
                for PlannedMessage { staged, in_place, .. } in self.plan.sends.iter().filter(|_| source.is_some()) {
                    if let Some((buffer, bytes)) = in_place {
                        let staging = Endpoint::Scratch(self.staging.clone());
                        encoder.copy(&Endpoint::Front(*buffer), bytes.clone(), &staging, staged.start)?;
                    }
                }
                encoder.mirror(&self.staging, 0..self.plan.sent_bytes, true)
            })?;
        }
        handle.end_span(start, Activity::Pack, &self.plan.label);
        Ok(fence)
    }

    /// Starts all messages, and calls `done` when the last has ended. Sends are in place only if `sends_in_place`.
    pub fn post(&self, operation: Option<&Arc<Operation>>, sends_in_place: bool, site: Site, done: Callback) {
        let mut staged = None;
        let mut in_place = None;
        let region = RefCell::new(|message: &PlannedMessage, is_received: bool| {
            match message.in_place.clone().filter(|_| is_received || sends_in_place).zip(operation) {
                Some(((buffer, bytes), operation)) => {
                    in_place.get_or_insert_with(|| operation.lend())(buffer, bytes, is_received)
                }
                None => staged.get_or_insert_with(|| self.staging.lend(&self.rank_state))(message.staged.clone()),
            }
        });
        let sends = self.outlets.iter().zip(&self.plan.sends);
        let sends = sends.map(|(outlet, message)| (&**outlet, region.borrow_mut()(message, false)));
        let receives = self.inlets.iter().zip(&self.plan.receives);
        let receives = receives.map(|(inlet, message)| (&**inlet, region.borrow_mut()(message, true)));
        transfer(&self.rank_state, (self.label.clone(), site), receives, sends, done);
    }

    /// Enqueues the unpacking, and returns the fences that end the run.
    pub fn unpack(&self, operation: &Operation) -> Result<Vec<Fence>> {
        let handle = &self.rank_state.handle;
        let start = handle.start_span();
        if !self.unpack.is_empty() {
            operation.enqueue(Queue::Halo, &[], |encoder| {
                encoder.mirror(&self.staging, self.plan.sent_bytes..self.plan.staging_bytes, false)?;
                self.unpack.iter().try_for_each(|copy| encoder.run(copy))
            })?;
        }
        handle.end_span(start, Activity::Unpack, &self.plan.label);
        Ok(operation.fences())
    }
}
