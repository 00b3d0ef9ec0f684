//! Messages for actors that have stopped.
//!
//! The actor's rank tells each sender that it is gone. From then on the calls that can fail do so there. A message
//! with nobody to tell is *lost*: the actor's rank counts it, and warns once for each type of actor and of message.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashSet;

use super::codec::{Header, Parcel, records};
use super::outbound::{Backpressure, Outgoing};
use super::state::Bridge;
use super::wire::{ActorId, Address, PieceKind};
use crate::base::{Rank, Result, lock, say};
use crate::remote::HandlerNames;

/// A rank remembers this many stopped actors. It hears of an older one again after its next message to that.
const REMEMBERED: usize = 4096;

/// The actors that a sender knows to have stopped.
#[derive(Default)]
pub(crate) struct Stopped {
    addresses: FxHashSet<Address>,
    oldest_first: VecDeque<Address>,
    /// The arrays that this rank has closed. No rank could tell it of those again.
    closed: FxHashSet<ActorId>,
}

impl Stopped {
    fn insert(&mut self, address: Address) {
        if self.addresses.insert(address) {
            self.oldest_first.push_back(address);
        }
        if self.oldest_first.len() > REMEMBERED {
            self.oldest_first.pop_front().inspect(|oldest| _ = self.addresses.remove(oldest));
        }
    }

    pub fn contains(&self, address: Address) -> bool {
        self.addresses.contains(&address) || address.element().is_some() && self.closed.contains(&address.actor)
    }
}

#[derive(Default)]
pub(crate) struct DeadLetters {
    /// Whether any actor is known to have stopped. Until then no send has to look.
    knows_any: bool,
    /// What this rank has not sent since the last turn, by actor and method.
    unsent: BTreeMap<(Address, u16), u64>,
    /// What was lost for this rank's actors.
    lost: BTreeMap<HandlerNames, u64>,
}

impl Bridge {
    #[inline]
    pub fn has_stopped(&self, address: Address) -> bool {
        self.dead_letters.knows_any && lock(&self.handle.stopped).contains(address)
    }

    pub fn note_stopped(&mut self, address: Address) {
        self.dead_letters.knows_any = true;
        lock(&self.handle.stopped).insert(address);
    }

    pub fn note_closed(&mut self, array: ActorId) {
        self.dead_letters.knows_any = true;
        lock(&self.handle.stopped).closed.insert(array);
    }

    /// Tells a sender that an actor or an element of this rank has stopped.
    pub fn send_gone(&mut self, sender: Rank, address: Address) {
        if sender == self.handle.rank {
            self.note_stopped(address);
        }
        self.send_control(sender, PieceKind::Gone, 0, &address);
    }

    /// What has left already is refused or counted by the receiver.
    pub(crate) fn receive_gone(&mut self, address: Address) {
        self.note_stopped(address);
        if address.element().is_some() {
            return;
        }
        self.forget_directory(address.actor);
        let Some(flow) = self.flows.remove(address) else { return };
        self.handle.note_room(address, true);
        let error = self.undelivered(address);
        flow.close(&error, |unsent| {
            for header in records(&unsent.record) {
                match header.request() {
                    Some(request) => self.answer(request, Err(error.clone())),
                    None => self.note_unsent(address, header.method),
                }
            }
        });
    }

    /// Stands in for sending, to an actor that is known to have stopped.
    #[cold]
    pub(crate) fn send_to_stopped(&mut self, message: Outgoing, parcel: &mut Parcel) -> Result<bool> {
        let header = Header::of(&parcel.record);
        drop(parcel.attachments.take());
        if message.backpressure == Backpressure::Waits || header.request().is_some() {
            return Err(self.undelivered(message.to));
        }
        self.note_unsent(Address { rank: self.locate(message.to), ..message.to }, header.method);
        Ok(true)
    }

    fn note_unsent(&mut self, to: Address, method: u16) {
        *self.dead_letters.unsent.entry((to, method)).or_default() += 1;
        self.wake();
    }

    #[inline]
    pub(crate) fn report_unsent(&mut self) {
        while !self.dead_letters.unsent.is_empty() {
            let ((to, method), count) = self.dead_letters.unsent.pop_first().expect("it is not empty");
            self.send_control(to.rank, PieceKind::Lost, to.actor.0, &(method, count));
        }
    }

    /// For an actor of this rank. ranktor's own messages have no names, and do not count.
    pub fn count_lost(&mut self, actor: ActorId, method: u16, count: u64) {
        let names = match lock(&self.handle.actor_types).of(actor) {
            Some(of) => (of.names)(method),
            None => actor.is_named().then_some(&("element of an array that was closed long ago", "message")),
        };
        let Some(names) = names else { return };
        let total = self.dead_letters.lost.entry(names).or_default();
        if *total == 0 {
            let (rank, (actor, message)) = (self.handle.rank, names);
            say(format_args!(
                "warning: rank {rank} has lost a `{message}` for a `{actor}` that had stopped; later ones are only \
                 counted, in `World::lost_messages`"
            ));
        }
        *total += count;
    }

    pub fn lost_messages(&self) -> u64 {
        self.dead_letters.lost.values().sum()
    }
}
