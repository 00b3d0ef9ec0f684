//! Channels: persistent links to one peer, whose data is received straight into its destination. Built-in actors use
//! them to bypass encoding, frames and credit.
//!
//! Both ends name a channel by the same key. The receiving end (the *inlet*) picks the tag and sends it to the sending
//! end (the *outlet*), whose first transfers wait for that control message. Opening either end never waits.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::frame::PieceKind;
use super::port::{Callback, Port};
use crate::base::{Rank, Result, Site, ensure};
use crate::observe::{Stamp, Wait, list_ranks};
use crate::transport::{Region, Tag, TransferId};

enum OutletState {
    Untagged(Vec<(Region, TransferId)>),
    Tagged(Tag),
}

/// Describes a batch of transfers for stall reports.
pub(crate) struct TransferLabel {
    /// Completes the sentence "rank 3 ...".
    pub action: String,
    /// The peer of each send, and then of each receive.
    pub peers: Vec<Rank>,
}

/// Transfers that share one completion callback.
struct Batch {
    remaining: usize,
    /// A bit for each of the first 128 transfers that has ended, for stall reports.
    ended: u128,
    label: Rc<TransferLabel>,
    stamp: Stamp,
    done: Callback,
}

#[derive(Default)]
pub(crate) struct Channels {
    /// The keys of each slab are the tags of the open inlets from that rank.
    tags: FxHashMap<Rank, Slab<()>>,
    outlets: FxHashMap<(Rank, u64), OutletState>,
    batches: Slab<Batch>,
    finished: Vec<TransferId>,
}

impl Channels {
    /// Opens the receiving end, and tells the sender its tag.
    pub fn open_inlet(&mut self, port: &mut Port, from: Rank, key: u64) -> Result<Tag> {
        let tags = self.tags.entry(from).or_default();
        let count = tags.len();
        let has_room = count < Tag::COUNT;
        ensure!(has_room, Limit, "{count} channels from rank {from} are open; drop some fields, halos or particles");
        let tag = Tag(tags.insert(()) as u16);
        port.send_control(from, PieceKind::Channel, key, &tag);
        Ok(tag)
    }

    pub fn close_inlet(&mut self, from: Rank, tag: Tag) {
        self.tags.entry(from).or_default().remove(tag.0.into());
    }

    pub fn close_outlet(&mut self, to: Rank, key: u64) {
        self.outlets.remove(&(to, key));
    }

    /// Starts all these transfers, and calls `done` when the last is complete. The channels must stay open until then.
    pub fn transfer(
        &mut self,
        port: &mut Port,
        label: Rc<TransferLabel>,
        site: Site,
        receives: impl ExactSizeIterator<Item = ((Rank, Tag), Region)>,
        sends: impl ExactSizeIterator<Item = ((Rank, u64), Region)>,
        done: Callback,
    ) {
        let remaining = receives.len() + sends.len();
        if remaining == 0 {
            return port.defer(done);
        }
        let batch =
            self.batches.insert(Batch { remaining, ended: 0, label, stamp: port.status.clock.stamp(site), done });
        let mut ids = (0..).map(|index| TransferId { batch, index });
        for (((to, key), region), id) in sends.zip(&mut ids) {
            match self.outlets.entry((to, key)).or_insert(OutletState::Untagged(Vec::new())) {
                OutletState::Tagged(tag) => port.links.send_region(to, *tag, region, id),
                OutletState::Untagged(waiting) => waiting.push((region, id)),
            }
        }
        for (((from, tag), region), id) in receives.zip(&mut ids) {
            port.links.transport().receive_region(from, tag, region, id);
        }
        port.wake();
    }

    pub fn receive_tag(&mut self, port: &mut Port, to: Rank, key: u64, tag: Tag) {
        if let Some(OutletState::Untagged(waiting)) = self.outlets.insert((to, key), OutletState::Tagged(tag)) {
            waiting.into_iter().for_each(|(region, id)| port.links.send_region(to, tag, region, id));
        }
    }

    /// Returns true if any transfer ended.
    #[inline(always)]
    pub fn poll(&mut self, port: &mut Port) -> bool {
        port.links.transport().progress(&mut self.finished);
        let any = !self.finished.is_empty();
        if any {
            self.count_finished(port);
        }
        any
    }

    fn count_finished(&mut self, port: &mut Port) {
        while let Some(TransferId { batch: key, index }) = self.finished.pop() {
            let batch = &mut self.batches[key];
            batch.remaining -= 1;
            batch.ended |= bit(index);
            if batch.remaining == 0 {
                port.callbacks.push(self.batches.remove(key).done);
            }
        }
    }

    pub fn abandon(&mut self) -> impl Sized + use<> {
        std::mem::take(&mut self.batches)
    }

    pub fn waits(&self, latest: u64) -> impl Iterator<Item = Wait> {
        self.batches.iter().filter(move |(_, batch)| batch.stamp.since <= latest).map(|(_, batch)| {
            let peers = batch.label.peers.iter().enumerate();
            let late: BTreeSet<_> =
                peers.filter(|&(index, _)| batch.ended & bit(index) == 0).map(|(_, &peer)| peer).collect();
            Wait::new(&batch.label.action, batch.stamp, list_ranks(&Vec::from_iter(late)))
        })
    }
}

fn bit(index: usize) -> u128 {
    if index < 128 { 1 << index } else { 0 }
}
