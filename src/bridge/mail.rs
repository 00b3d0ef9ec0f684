//! Letters between the ranks of a collective. They need no credit, and wait here for a rank that is behind.

use std::collections::BTreeMap;

use tokio::sync::oneshot;

use super::Bridge;
use super::codec::Parcel;
use super::frame::{Head, Kind};
use crate::rank::Rank;

/// A stage of a collective. In each, one rank sends another at most one letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Leg {
    Up,
    Down,
    /// Straight to a rank that may not expect it. The bridge there answers with a receipt.
    Across,
    Receipt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MailKey {
    /// Stands for the scope and the number of the call within it.
    pub call: u64,
    pub leg: Leg,
    pub peer: Rank,
}

enum Slot {
    Arrived(Parcel),
    Awaited(oneshot::Sender<Parcel>),
}

#[derive(Default)]
pub(super) struct Mail(BTreeMap<MailKey, Slot>);

impl Bridge {
    pub fn post(&mut self, key: MailKey, mut letter: Parcel) {
        self.send_piece(key.peer, Head::new(Kind::Mail, key.call).with_detail(key.leg as u8), &mut letter);
    }

    pub fn expect_letter(&mut self, key: MailKey) -> oneshot::Receiver<Parcel> {
        let (sender, receiver) = oneshot::channel();
        match self.mail.0.remove(&key) {
            Some(Slot::Arrived(letter)) => drop(sender.send(letter)),
            _ => drop(self.mail.0.insert(key, Slot::Awaited(sender))),
        }
        receiver
    }

    /// All that has come across in this call, by source.
    pub fn take_letters(&mut self, call: u64) -> Vec<(Rank, Parcel)> {
        let key = |peer| MailKey { call, leg: Leg::Across, peer: Rank(peer) };
        let slots = self.mail.0.extract_if(key(0)..=key(usize::MAX), |_, _| true);
        slots
            .filter_map(|(key, slot)| if let Slot::Arrived(letter) = slot { Some((key.peer, letter)) } else { None })
            .collect()
    }

    pub(super) fn receive_letter(&mut self, from: Rank, head: Head, letter: Parcel) {
        let leg = [Leg::Up, Leg::Down, Leg::Across, Leg::Receipt][usize::from(head.detail)];
        let key = MailKey { call: head.subject, leg, peer: from };
        if leg == Leg::Across {
            self.post(MailKey { leg: Leg::Receipt, ..key }, Parcel::of_own(&()));
        }
        match self.mail.0.remove(&key) {
            Some(Slot::Awaited(waiter)) => drop(waiter.send(letter)),
            _ => drop(self.mail.0.insert(key, Slot::Arrived(letter))),
        }
    }
}
