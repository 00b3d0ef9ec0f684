//! Messages to the elements of arrays, at their sender.
//!
//! An element's address names its index and its *home*, the rank where it started. The directory knows which elements
//! live elsewhere now. A rank that has no directory for an array sends to the home, which passes the message on.
//!
//! All elements of a rank share one flow, to the array's actor there. So that a slow one does not fill it, that actor
//! takes every message at once, and tells a sender to *pause* an element whose queue is long. Messages for that element
//! then gather in a flow of their own, which has no credit.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::flow::{Backpressure, Flow};
use super::sender::Outgoing;
use crate::base::{Rank, Result};
use crate::bridge::codec::{Header, Parcel};
use crate::bridge::state::Bridge;
use crate::bridge::wire::{ActorId, Address, PieceKind};

#[derive(Default)]
pub(crate) struct Directory {
    moved: FxHashMap<usize, Rank>,
    /// Since the last move.
    contacted: BTreeSet<Rank>,
    /// Counted, since the words of an element's old rank and of its new one may come in either order.
    paused: BTreeMap<Address, usize>,
}

/// The first message that an array's actor lists.
#[derive(Serialize, Deserialize)]
pub(crate) struct ForElement<P = Parcel> {
    pub index: usize,
    /// It gets the reply.
    pub sender: Rank,
    /// The sender, or the element's home if that has passed it on.
    pub via: Rank,
    pub parcel: P,
}

impl Bridge {
    /// The rank of any actor, as far as this rank knows.
    pub fn locate(&self, address: Address) -> Rank {
        let moved = address.element().and_then(|index| self.directories.get(&address.actor)?.moved.get(&index));
        moved.copied().unwrap_or(address.at_home().rank)
    }

    /// Names the flow that a message to this actor takes.
    #[inline]
    pub(crate) fn flow_to(&mut self, to: Address) -> Address {
        if to.element().is_none() || self.flows.get(to).is_some() { to } else { self.shared_flow(to) }
    }

    fn shared_flow(&mut self, element: Address) -> Address {
        let rank = self.locate(element);
        self.directories.entry(element.actor).or_default().contacted.insert(rank);
        Address { rank, ..element }
    }

    /// Sends on a message that has reached the home of an element that lives elsewhere.
    pub fn pass_on(&mut self, message: Outgoing, sender: Rank, parcel: &mut Parcel) -> Result<bool> {
        if self.has_stopped(message.to) {
            self.send_gone(sender, message.to);
            return self.send_to_stopped(message, parcel);
        }
        self.send_to_element(message, sender, parcel)
    }

    pub(crate) fn send_to_element(&mut self, message: Outgoing, sender: Rank, parcel: &Parcel) -> Result<bool> {
        let request = Header::of(&parcel.record).request().filter(|_| message.backpressure == Backpressure::Waits);
        let index = message.to.element().expect("the address of an element");
        let (mut wrapped, to) =
            (Parcel::of_own(&ForElement { index, sender, via: self.handle.rank, parcel }), self.flow_to(message.to));
        self.send_or_queue(Outgoing { to, ..message }, &mut wrapped, request)
    }

    /// The array has been closed. Its last words on pauses may still be under way.
    pub(crate) fn forget_directory(&mut self, array: ActorId) {
        if self.directories.get(&array).is_some_and(|directory| directory.paused.is_empty()) {
            self.directories.remove(&array);
        }
    }

    /// Tells a sender to pause an element, or to go on.
    pub fn send_pause(&mut self, sender: Rank, element: Address, is_paused: bool) {
        self.send_control(sender, PieceKind::Pause, 0, &(element, is_paused));
    }

    pub(crate) fn receive_pause(&mut self, (element, is_paused): (Address, bool)) {
        let paused = &mut self.directories.entry(element.actor).or_default().paused;
        let count = paused.entry(element).or_default();
        *count = if is_paused { *count + 1 } else { *count - 1 };
        match (*count, is_paused) {
            (1, true) => *self.flows.get_or_default(element) = Flow::paused(),
            (0, _) => {
                paused.remove(&element);
                self.resume(element, Flow::take_all);
                self.flows.remove(element);
            }
            _ => return,
        }
        self.handle.note_room(element, !is_paused);
    }

    /// Moves what `take` gives of a paused flow to the end of the shared one.
    fn resume(&mut self, element: Address, take: fn(&mut Flow) -> Flow) {
        let (held, shared) = (take(self.flows.get_or_default(element)), self.shared_flow(element));
        self.flows.get_or_default(shared).adopt(held);
        self.receive_grant(shared, 0);
        self.wake();
    }

    /// From now on these elements are sent to at their new ranks. Gives the ranks to which earlier messages for the
    /// array may be under way. None is held back any longer.
    pub fn note_moves(&mut self, array: ActorId, moves: &[(Address, Rank)]) -> BTreeSet<Rank> {
        self.release_for(array);
        for element in self.directories.entry(array).or_default().paused.clone().into_keys() {
            self.resume(element, Flow::take_backlog);
        }
        let directory = self.directories.entry(array).or_default();
        for &(element, rank) in moves {
            let index = element.element().expect("the address of an element");
            if rank == element.at_home().rank {
                directory.moved.remove(&index)
            } else {
                directory.moved.insert(index, rank)
            };
        }
        std::mem::take(&mut directory.contacted)
    }
}
