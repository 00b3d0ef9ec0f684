//! A pattern's plans with their channels, which both back ends make once and run many times.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::pattern::Pattern;
use super::plan::{BoxPlan, Message, Packing};
use crate::actors::device::BufferId;
use crate::actors::geometry::Cells;
use crate::base::{Result, Site, fingerprint};
use crate::bridge::TransferLabel;
use crate::rank::{Inlet, Outlet, RankState, label_transfer, transfer};
use crate::transport::Region;

/// One member's part.
pub(crate) struct Share {
    pub from: BufferId,
    pub to: BufferId,
    pub cells: Cells,
    pub plan: BoxPlan,
}

impl Pattern {
    pub fn shares(&self, is_flat: bool) -> (Vec<Share>, Packing) {
        let shares = Vec::from_iter(self.0.iter().map(|member| Share {
            from: member.from.store.id,
            to: member.to.store.id,
            cells: member.cells(),
            plan: member.plan(is_flat),
        }));
        let packing = Packing::new(&Vec::from_iter(shares.iter().map(|share| (&share.plan, share.cells.size()))));
        (shares, packing)
    }
}

pub(crate) struct Wiring {
    pub packing: Packing,
    purpose: Rc<TransferLabel>,
    inlets: Vec<Inlet>,
    outlets: Vec<Outlet>,
}

impl Wiring {
    /// The peers hear of it once, so whatever else can fail or be dropped has to come first.
    pub fn new(rank_state: &Rc<RankState>, pattern: &Pattern, packing: Packing) -> Result<Self> {
        let (peer, key) =
            (|message: &Message| pattern.first().membership.members.in_job(message.peer.0), pattern.key());
        let key = |message: &Message| fingerprint((key, message.number));
        let inlets = packing.receives.iter().map(|message| Inlet::open(rank_state, peer(message), key(message)));
        let inlets = inlets.collect::<Result<Vec<_>>>()?;
        let outlets: Vec<_> =
            packing.sends.iter().map(|message| Outlet::open(rank_state, peer(message), key(message))).collect();
        Ok(Self { purpose: label_transfer(pattern.action(), &outlets, &inlets), packing, inlets, outlets })
    }

    /// Starts all messages. `done` keeps this alive, and is called when the last has ended.
    pub fn post(
        &self,
        rank_state: &RankState,
        site: Site,
        (outgoing, incoming): (impl Fn(&Message) -> Region, impl Fn(&Message) -> Region),
        done: Box<dyn FnOnce()>,
    ) {
        let receives = self.inlets.iter().zip(self.packing.receives.iter().map(incoming));
        let sends = self.outlets.iter().zip(self.packing.sends.iter().map(outgoing));
        transfer(rank_state, (self.purpose.clone(), site), receives, sends, done);
    }
}

/// Something for each pattern that has been used, until one of its fields is gone.
pub(crate) struct ByPattern<T> {
    known: FxHashMap<u64, T>,
    keys: FxHashMap<BufferId, Vec<u64>>,
}

impl<T> Default for ByPattern<T> {
    fn default() -> Self {
        Self { known: FxHashMap::default(), keys: FxHashMap::default() }
    }
}

impl<T: Clone> ByPattern<T> {
    pub fn get(&mut self, pattern: &Pattern, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let new = match self.known.entry(pattern.key()) {
            Entry::Occupied(known) => return Ok(known.get().clone()),
            Entry::Vacant(new) => new,
        };
        let made = make()?;
        for field in pattern.0.iter().flat_map(|member| [&member.from, &member.to]) {
            self.keys.entry(field.store.id).or_default().push(*new.key());
        }
        Ok(new.insert(made).clone())
    }

    pub fn forget(&mut self, field: BufferId) {
        self.keys.remove(&field).into_iter().flatten().for_each(|key| drop(self.known.remove(&key)));
    }
}
