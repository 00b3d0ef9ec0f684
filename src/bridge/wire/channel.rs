//! Channels: standing links to one peer, whose data lands where it belongs. The lower door, for the built-in actors.
//!
//! Both ends name a channel by the same key. The receiving end picks the tag and tells the sender, whose first
//! transfers wait for that word. Neither end waits when it is opened.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::frame::PieceKind;
use crate::base::{Rank, Result, error};
use crate::bridge::state::Bridge;
use crate::observe::{Site, Stamp, Wait, list_ranks};
use crate::rank::RankState;
use crate::transport::{Region, Tag, TransferId};

/// The receiving end.
pub(crate) struct Inlet {
    rank_state: Rc<RankState>,
    from: Rank,
    tag: Tag,
}

/// The sending end.
pub(crate) struct Outlet {
    rank_state: Rc<RankState>,
    to: Rank,
    key: u64,
}

#[derive(Default)]
struct Tags {
    used: usize,
    free: Vec<Tag>,
}

enum OutletState {
    Untagged(Vec<(Region, TransferId)>),
    Tagged(Tag),
}

/// Runs on the progress loop, once the bridge is free.
pub(crate) type Completion = Box<dyn FnOnce()>;

/// What some transfers are for, as a stall report tells it.
pub(crate) struct TransferLabel {
    /// Completes "rank 3 ...".
    action: String,
    /// Of each send, and then of each receive.
    peers: Vec<Rank>,
}

impl TransferLabel {
    pub fn new(action: String, outlets: &[impl Borrow<Outlet>], inlets: &[impl Borrow<Inlet>]) -> Rc<Self> {
        let receivers = outlets.iter().map(|outlet| outlet.borrow().to);
        let peers = receivers.chain(inlets.iter().map(|inlet| inlet.borrow().from)).collect();
        Rc::new(Self { action, peers })
    }
}

/// Transfers that end together.
struct Batch {
    remaining: usize,
    /// Which of the first transfers have ended.
    ended: u128,
    purpose: Rc<TransferLabel>,
    stamp: Stamp,
    done: Completion,
}

#[derive(Default)]
pub(crate) struct Channels {
    tags: FxHashMap<Rank, Tags>,
    routes: FxHashMap<(Rank, u64), OutletState>,
    batches: Slab<Batch>,
    finished: Vec<TransferId>,
}

impl Channels {
    pub fn abandon(&mut self) -> impl Sized + use<> {
        std::mem::take(&mut self.batches)
    }

    pub fn waits(&self, latest: u64) -> impl Iterator<Item = Wait> {
        self.batches.iter().filter(move |(_, batch)| batch.stamp.since <= latest).map(|(_, batch)| {
            let peers = batch.purpose.peers.iter().enumerate();
            let late: BTreeSet<_> =
                peers.filter(|&(index, _)| batch.ended & bit(index) == 0).map(|(_, &peer)| peer).collect();
            Wait::new(&batch.purpose.action, batch.stamp, list_ranks(&Vec::from_iter(late)))
        })
    }
}

fn bit(index: usize) -> u128 {
    if index < 128 { 1 << index } else { 0 }
}

impl Inlet {
    pub fn open(rank_state: &Rc<RankState>, from: Rank, key: u64) -> Result<Self> {
        let mut bridge = rank_state.bridge();
        let tags = bridge.channels.tags.entry(from).or_default();
        let tag = match tags.free.pop() {
            Some(tag) => tag,
            None if tags.used < Tag::COUNT => {
                tags.used += 1;
                Tag(tags.used as u16 - 1)
            }
            None => {
                return Err(error!(
                    Limit,
                    "{} channels from rank {from} are open; drop some fields, halos or particles",
                    Tag::COUNT
                ));
            }
        };
        bridge.send_control(from, PieceKind::Channel, key, &tag);
        Ok(Self { rank_state: rank_state.clone(), from, tag })
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.rank_state.bridge().channels.tags.entry(self.from).or_default().free.push(self.tag);
    }
}

impl Outlet {
    pub fn open(rank_state: &Rc<RankState>, to: Rank, key: u64) -> Self {
        Self { rank_state: rank_state.clone(), to, key }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.rank_state.bridge().channels.routes.remove(&(self.to, self.key));
    }
}

/// Starts all these transfers, and calls `done` when the last is complete. The channels must stay open until then.
pub(crate) fn transfer<'a>(
    rank_state: &RankState,
    (purpose, site): (Rc<TransferLabel>, Site),
    receives: impl ExactSizeIterator<Item = (&'a Inlet, Region)>,
    sends: impl ExactSizeIterator<Item = (&'a Outlet, Region)>,
    done: Completion,
) {
    let bridge = &mut *rank_state.bridge();
    let count = receives.len() + sends.len();
    let (remaining, stamp) = (count.max(1), rank_state.handle.clock.stamp(site));
    let batch = bridge.channels.batches.insert(Batch { remaining, ended: 0, purpose, stamp, done });
    let mut ids = (0..).map(|index| TransferId { batch, index });
    for ((outlet, region), id) in sends.zip(&mut ids) {
        match bridge.channels.routes.entry((outlet.to, outlet.key)).or_insert(OutletState::Untagged(Vec::new())) {
            OutletState::Tagged(tag) => bridge.links.send_region(outlet.to, *tag, region, id),
            OutletState::Untagged(waiting) => waiting.push((region, id)),
        }
    }
    for ((inlet, region), id) in receives.zip(&mut ids) {
        bridge.links.transport().receive_region(inlet.from, inlet.tag, region, id);
    }
    // A batch with no transfers ends in the next turn.
    bridge.channels.finished.extend(ids.next().filter(|_| count == 0));
    bridge.wake();
}

impl Bridge {
    pub(crate) fn receive_tag(&mut self, to: Rank, key: u64, tag: Tag) {
        if let Some(OutletState::Untagged(waiting)) = self.channels.routes.insert((to, key), OutletState::Tagged(tag)) {
            waiting.into_iter().for_each(|(region, id)| self.links.send_region(to, tag, region, id));
        }
    }

    /// True if any transfer ended.
    #[inline(always)]
    pub(crate) fn finish_transfers(&mut self) -> bool {
        self.links.transport().progress(&mut self.channels.finished);
        let any = !self.channels.finished.is_empty();
        if any {
            self.count_finished();
        }
        any
    }

    fn count_finished(&mut self) {
        let Channels { batches, finished, .. } = &mut self.channels;
        while let Some(TransferId { batch: key, index }) = finished.pop() {
            let batch = &mut batches[key];
            batch.remaining -= 1;
            batch.ended |= bit(index);
            if batch.remaining == 0 {
                self.due.completions.push(batches.remove(key).done);
            }
        }
    }
}
