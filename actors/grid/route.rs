//! An exchange on the host: local copies, packing, one round of messages, and unpacking.

use std::rc::Rc;
use std::sync::Arc;

use super::actor::{Arrived, Leases};
use super::pattern::Pattern;
use super::plan::{Message, Packed};
use super::wiring::{Share, Wiring};
use crate::actors::device::{HostMemory, Lease, copy};
use crate::actors::geometry::Cells;
use crate::base::{Result, Site, error};
use crate::observe::Activity;
use crate::rank::{RankHandle, RankState};

/// A pattern's plans with their channels and memory.
pub(crate) struct Route {
    handle: Arc<RankHandle>,
    label: String,
    /// Each with its fixed values.
    shares: Vec<(Share, HostMemory)>,
    wiring: Wiring,
    staging: HostMemory,
}

impl Route {
    pub fn new(rank_state: &Rc<RankState>, pattern: &Pattern) -> Result<Self> {
        let ((shares, packing), label) = (pattern.shares(false), pattern.label());
        let no_memory = |cause| error!(Memory, "out of memory for the messages of {label}: {cause}");
        let fixed = pattern.0.iter().map(|member| HostMemory::holding(&member.to.fixed).map_err(no_memory));
        Ok(Self {
            handle: rank_state.handle.clone(),
            shares: shares.into_iter().zip(fixed.collect::<Result<Vec<_>>>()?).collect(),
            staging: HostMemory::new(packing.staging).map_err(no_memory)?,
            wiring: Wiring::new(rank_state, pattern, packing)?,
            label,
        })
    }

    pub fn post(self: Rc<Self>, rank_state: &RankState, site: Site, leases: Leases, arrived: Arrived) {
        self.pack(&leases);
        let (lease, is_staged) = (&leases.target, leases.source.is_some());
        let region = |message: &Message, is_staged: bool| match message.direct.clone().filter(|_| !is_staged) {
            Some(bytes) => lease.front(self.shares[0].0.to).host().region(bytes, lease.clone()),
            None => self.staging.region(message.staged.clone(), lease.clone()),
        };
        let (route, turn) = (self.clone(), lease.clone());
        let done = Box::new(move || {
            route.unpack(&turn);
            // The waiting task runs only after the lease is released here. Waking it first lets the device take that
            // release and the task's next request in one go.
            let _may_have_left = arrived.send(Ok(Vec::new()));
        });
        self.wiring.post(rank_state, site, (|sent| region(sent, is_staged), |received| region(received, false)), done);
    }

    fn pack(&self, leases: &Leases) {
        let (packing, start) = (&self.wiring.packing, self.handle.start_span());
        for ((Share { from, to, cells, plan }, fixed), packs) in self.shares.iter().zip(&packing.packs) {
            let (from, to) = ((leases.source().front(*from).host(), 0), (leases.target.front(*to).host(), 0));
            plan.wraps[if leases.has_row_ends { plan.row_wraps } else { 0 }..]
                .iter()
                .for_each(|wrap| copy(to, to, *cells, wrap));
            plan.fills.iter().for_each(|fill| copy((fixed, 0), to, *cells, fill));
            plan.own_pieces.iter().for_each(|piece| copy(from, to, *cells, &piece.copy));
            for Packed { copy: pack, start, .. } in packs {
                copy(from, (&self.staging, *start), Cells::Copied(cells.size()), pack);
            }
        }
        for Message { staged, direct, .. } in packing.sends.iter().filter(|_| leases.source.is_some()) {
            let field = leases.target.front(self.shares[0].0.to).host();
            direct.iter().for_each(|bytes| self.staging.copy_from(staged.start, field, bytes.clone()));
        }
        self.handle.end_span(start, Activity::Pack, &self.label);
    }

    /// Only once all messages are here, so that the order of additions is the plan's.
    fn unpack(&self, lease: &Lease) {
        let start = self.handle.start_span();
        for ((share, _), unpacks) in self.shares.iter().zip(&self.wiring.packing.unpacks) {
            for Packed { copy: unpack, start, .. } in unpacks {
                copy((&self.staging, *start), (lease.front(share.to).host(), 0), share.cells, unpack);
            }
        }
        self.handle.end_span(start, Activity::Unpack, &self.label);
    }
}
