//! The actors that a sender knows to have stopped.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use crate::bridge::address::{ActorId, Address};

/// A rank remembers this many stopped actors. If it sends to one that it has forgotten, it is told again.
const REMEMBERED: usize = 4096;

/// The actors that a sender knows to have stopped.
#[derive(Default)]
pub(crate) struct StoppedActors {
    addresses: FxHashSet<Address>,
    oldest_first: VecDeque<Address>,
    /// The arrays that this rank has closed. They are never forgotten, because no rank could report them again.
    pub closed: FxHashSet<ActorId>,
}

impl StoppedActors {
    pub fn insert(&mut self, address: Address) {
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
