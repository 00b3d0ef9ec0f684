//! Ranks as threads. Each rank has a mailbox, in which the others leave packets.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use super::local::{Carrier, Local, Packet};
use crate::base::{Rank, lock};

/// A mailbox is aligned to avoid false sharing while a rank spins on its flag.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    has_packets: AtomicBool,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    packets: Vec<(Rank, Packet)>,
    sleeper: Option<Waker>,
}

pub(crate) struct Threads {
    rank: Rank,
    mailboxes: Arc<[Mailbox]>,
}

impl Threads {
    /// Returns one transport for each rank, in rank order.
    pub fn connect(ranks: usize) -> impl Iterator<Item = Local<Self>> {
        let mailboxes: Arc<[Mailbox]> = (0..ranks).map(|_| Mailbox::default()).collect();
        (0..ranks).map(move |rank| Local::new(Self { rank: Rank(rank), mailboxes: mailboxes.clone() }))
    }

    fn own_mailbox(&self) -> &Mailbox {
        &self.mailboxes[self.rank.0]
    }
}

impl Carrier for Threads {
    fn post(&mut self, to: Rank, packet: Packet) {
        let mailbox = &self.mailboxes[to.0];
        let mut contents = lock(&mailbox.contents);
        contents.packets.push((self.rank, packet));
        let sleeper = contents.sleeper.take();
        drop(contents);
        mailbox.has_packets.store(true, Ordering::Release);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
    }

    fn has_packets(&self) -> bool {
        self.own_mailbox().has_packets.load(Ordering::Relaxed)
    }

    fn collect(&mut self, packets: &mut Vec<(Rank, Packet)>) {
        self.own_mailbox().has_packets.swap(false, Ordering::Acquire);
        std::mem::swap(packets, &mut lock(&self.own_mailbox().contents).packets);
    }

    fn notify(&mut self, waker: &Waker) {
        let mut contents = lock(&self.own_mailbox().contents);
        if contents.packets.is_empty() {
            contents.sleeper = Some(waker.clone());
        } else {
            waker.wake_by_ref();
        }
    }
}
