//! Ranks as threads. Each rank has a mailbox, in which the others leave packets.

use std::sync::Arc;

use super::local::{Carrier, Local, Mailbox, Packet};
use crate::base::Rank;

pub(crate) struct Threads {
    rank: Rank,
    mailboxes: Arc<[Arc<Mailbox>]>,
}

impl Threads {
    /// Returns one transport for each rank, in rank order.
    pub fn connect(ranks: usize) -> impl Iterator<Item = Local<Self>> {
        let all: Arc<[Arc<Mailbox>]> = (0..ranks).map(|_| Arc::default()).collect();
        (0..ranks).map(move |rank| Local::new(all[rank].clone(), Self { rank: Rank(rank), mailboxes: all.clone() }))
    }
}

impl Carrier for Threads {
    fn post(&mut self, to: Rank, packet: Packet) {
        self.mailboxes[to.0].deliver(self.rank, packet);
    }
}
