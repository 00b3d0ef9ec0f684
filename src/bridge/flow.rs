//! The sender's side of flow control. `credits` has the protocol.
//!
//! Every way of sending takes its place in the flow when it is called, so the order of the calls is the order of
//! delivery. The ways differ only in whether somebody waits.

use std::collections::VecDeque;

use tokio::sync::oneshot;

use super::codec::Parcel;
use super::credits::FLOOR;
use super::frame::BATCH;

/// Whether the caller waits for a message that finds no credit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    Waits,
    /// Nothing slows such a caller, so its queue has a limit.
    GoesOn,
}

/// Queued messages that leave together.
#[derive(Default)]
pub(super) struct Chunk {
    /// Its `record` holds all of theirs.
    pub messages: Parcel,
    cost: u64,
    unwatched: u64,
    waiters: Vec<oneshot::Sender<()>>,
}

pub(super) struct Flow {
    /// A message goes while any is left, whatever its size, so this may be negative.
    credit: i64,
    backlog: VecDeque<Chunk>,
    /// The cost of the queued messages that nobody waits for, and the largest of them since the queue was empty.
    unwatched: u64,
    largest: u64,
    wanting_room: Vec<oneshot::Sender<()>>,
}

impl Default for Flow {
    fn default() -> Self {
        Self { credit: FLOOR as i64, backlog: VecDeque::new(), unwatched: 0, largest: 0, wanting_room: Vec::new() }
    }
}

impl Flow {
    /// Chunks leave as soon as there is credit, so with credit there is no backlog.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.credit > 0
    }

    #[inline]
    pub fn has_room_after(&self, cost: u64) -> bool {
        self.credit > cost as i64
    }

    #[inline]
    pub fn spend(&mut self, cost: u64) {
        self.credit -= cost as i64;
    }

    pub fn queue(&mut self, parcel: &mut Parcel, patience: Patience) {
        let fits = |chunk: &Chunk| {
            chunk.messages.attachments.is_empty() && chunk.messages.record.len() + parcel.record.len() <= BATCH
        };
        if !self.backlog.back().is_some_and(fits) {
            self.backlog.push_back(Chunk::default());
        }
        let (chunk, cost) = (self.backlog.back_mut().expect("just made sure"), parcel.cost());
        chunk.messages.record.extend_from_slice(&parcel.record);
        chunk.messages.attachments.append(parcel.attachments.take());
        chunk.cost += cost;
        if patience == Patience::GoesOn {
            chunk.unwatched += cost;
            self.unwatched += cost;
            self.largest = self.largest.max(cost);
        }
    }

    /// What counts against the queue's limit. One message of any size is free.
    pub fn excess(&self) -> u64 {
        self.unwatched.saturating_sub(self.largest)
    }

    /// Tells `waiter` when all that is queued now has left.
    pub fn after_backlog(&mut self, waiter: oneshot::Sender<()>) {
        match self.backlog.back_mut() {
            Some(chunk) => chunk.waiters.push(waiter),
            None => drop(waiter.send(())),
        }
    }

    /// Tells `waiter` when a message would leave at once.
    pub fn when_roomy(&mut self, waiter: oneshot::Sender<()>) {
        self.wanting_room.push(waiter);
        self.grant(0, |_| {});
    }

    pub fn grant(&mut self, amount: u64, mut send: impl FnMut(&mut Parcel)) {
        self.credit += amount as i64;
        while self.has_room() {
            let Some(mut chunk) = self.backlog.pop_front() else {
                self.largest = 0;
                return tell(&mut self.wanting_room);
            };
            self.spend(chunk.cost);
            self.unwatched -= chunk.unwatched;
            send(&mut chunk.messages);
            tell(&mut chunk.waiters);
        }
    }

    /// Gives up the credit above the floor.
    pub fn release(&mut self) -> u64 {
        let spare = (self.credit - FLOOR as i64).max(0) as u64;
        self.spend(spare);
        spare
    }
}

fn tell(waiters: &mut Vec<oneshot::Sender<()>>) {
    for waiter in waiters.drain(..) {
        let _may_have_left = waiter.send(());
    }
}
