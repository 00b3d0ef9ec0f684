//! Messages to the elements of arrays, at their sender.
//!
//! An element's address names its index and its *home rank*, where it started. The directory knows which elements live
//! elsewhere now. A rank that has no directory for an array sends to the home rank, which forwards the message.
//!
//! The messages for all of an array's elements on one rank share one flow, to the array's actor there. So that a slow
//! element does not block that flow, the actor takes every message at once, and tells a sender to *pause* an element
//! whose queue is long. Messages for that element then queue in a flow of their own, which has no credit.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::base::Rank;
use crate::bridge::address::{ActorId, Address};
use crate::bridge::codec::Parcel;

#[derive(Default)]
struct Directory {
    moved: FxHashMap<usize, Rank>,
    /// The ranks that this rank has sent to since elements last moved.
    contacted: BTreeSet<Rank>,
    /// The number of pauses in force for each element. A flag would not do, because the control messages from an
    /// element's old rank and from its new one may arrive in either order.
    paused: BTreeMap<Address, usize>,
}

/// Wraps a message for one element. An array's actor lists this type first, so its method is 0.
#[derive(Serialize, Deserialize)]
pub(crate) struct ForElement<P = Parcel> {
    pub index: usize,
    /// The original sender, which gets the reply.
    pub sender: Rank,
    /// The sender, or the element's home rank if that has forwarded the message.
    pub via: Rank,
    /// A multicast that is forwarded is not urgent, whatever its type.
    pub is_urgent: bool,
    pub parcel: P,
}

#[derive(Default)]
pub(crate) struct Directories(FxHashMap<ActorId, Directory>);

impl Directories {
    /// Returns the current rank of an actor or an element, as far as this rank knows.
    pub fn locate(&self, address: Address) -> Rank {
        let moved = address.element().and_then(|index| self.0.get(&address.actor.plain())?.moved.get(&index));
        moved.copied().unwrap_or(address.rank())
    }

    /// Returns the address of the array's actor on an element's rank, and records that rank as contacted.
    pub fn shared_flow(&mut self, element: Address) -> Address {
        let rank = self.locate(element);
        self.0.entry(element.actor.plain()).or_default().contacted.insert(rank);
        Address::new(rank, element.actor)
    }

    /// Drops a closed array's directory, unless an element is still paused: the message that resumes it may be in
    /// flight.
    pub fn forget(&mut self, array: ActorId) {
        if self.0.get(&array).is_some_and(|directory| directory.paused.is_empty()) {
            self.0.remove(&array);
        }
    }

    /// Returns true if this pauses an element that was not paused, or ends its last pause.
    pub fn count_pause(&mut self, element: Address, is_paused: bool) -> bool {
        let paused = &mut self.0.entry(element.actor.plain()).or_default().paused;
        let count = paused.entry(element).or_default();
        *count = if is_paused { *count + 1 } else { *count - 1 };
        if *count == 0 { paused.remove(&element).is_some() } else { is_paused && *count == 1 }
    }

    pub fn paused(&self, array: ActorId) -> Vec<Address> {
        self.0.get(&array).into_iter().flat_map(|directory| directory.paused.keys().copied()).collect()
    }

    /// Records the elements' new ranks. Returns the ranks to which earlier messages for the array may be in flight.
    pub fn note_moves(&mut self, array: ActorId, moves: &[(Address, Rank)]) -> BTreeSet<Rank> {
        let directory = self.0.entry(array).or_default();
        for &(element, rank) in moves {
            let index = element.element().expect("the address of an element");
            if rank == element.rank() {
                directory.moved.remove(&index)
            } else {
                directory.moved.insert(index, rank)
            };
        }
        std::mem::take(&mut directory.contacted)
    }
}
