//! The sender's side of flow control. `credits` has the protocol.
//!
//! Every way of sending takes its place in the flow when it is called, so the order of the calls is the order of
//! delivery. The ways differ only in whether somebody waits.

use std::collections::VecDeque;

use tokio::sync::oneshot;

use crate::base::{Error, Result, Site};
use crate::bridge::address::RequestId;
use crate::bridge::codec::{BATCH, Parcel};
use crate::bridge::inbound::FLOOR;
use crate::bridge::status::RankStatus;
use crate::observe::Stamp;

/// What the bridge keeps for a caller that waits, beside its message.
const BYTES_A_CALLER: u64 = 256;

/// Whether the caller waits for a message that finds no credit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backpressure {
    Waits,
    /// Nothing slows such a caller, so its queue has a limit.
    GoesOn,
    /// ranktor's own message, which is bounded in some other way and must not be refused.
    Unlimited,
}

/// Somebody who waits for a flow.
pub(crate) struct Waiter {
    tell: oneshot::Sender<Result<()>>,
    pub stamp: Stamp,
}

/// Gives an error if the actor has stopped first, and is closed if the job has ended.
pub(crate) type WaitOutcome = oneshot::Receiver<Result<()>>;

impl Waiter {
    pub fn new(status: &RankStatus, site: Site) -> (Self, WaitOutcome) {
        let (tell, told) = oneshot::channel();
        (Self { tell, stamp: status.clock.stamp(site) }, told)
    }

    pub fn tell(self, outcome: Result<()>) {
        let _may_have_left = self.tell.send(outcome);
    }

    pub fn has_left(&self) -> bool {
        self.tell.is_closed()
    }
}

/// Queued messages that leave together.
#[derive(Default)]
pub(crate) struct QueuedBatch {
    /// Its `record` holds all of theirs.
    pub messages: Parcel,
    cost: u64,
    unwatched: u64,
    /// The bytes of the messages whose callers began to wait, with what is kept for those.
    awaited: u64,
    waiters: Vec<Waiter>,
    /// The last request among them.
    request: Option<RequestId>,
}

pub(crate) struct Flow {
    /// A message goes while any is left, whatever its size, so this may be negative.
    credit: i64,
    backlog: VecDeque<QueuedBatch>,
    /// The cost of the queued messages that nobody waits for, and the largest of them since the queue was empty.
    unwatched: u64,
    largest: u64,
    /// The sum over the chunks.
    awaited: u64,
    wanting_room: Vec<Waiter>,
    /// Those who wait for the actor to stop.
    watchers: Vec<Waiter>,
    is_watched: bool,
}

impl Default for Flow {
    fn default() -> Self {
        Self {
            credit: FLOOR as i64,
            backlog: Default::default(),
            unwatched: 0,
            largest: 0,
            awaited: 0,
            wanting_room: Default::default(),
            watchers: Default::default(),
            is_watched: false,
        }
    }
}

impl Flow {
    /// One that never has credit.
    pub fn paused() -> Self {
        Self { credit: 0, ..Self::default() }
    }

    pub fn take_all(&mut self) -> Self {
        std::mem::replace(self, Self::paused())
    }

    /// Those who wait for room go on waiting.
    pub fn take_backlog(&mut self) -> Self {
        let mut taken = self.take_all();
        self.wanting_room = std::mem::take(&mut taken.wanting_room);
        taken
    }

    /// Queues what a paused flow has gathered. It leaves at the next grant.
    pub fn adopt(&mut self, mut paused: Self) {
        self.backlog.append(&mut paused.backlog);
        self.wanting_room.append(&mut paused.wanting_room);
        self.awaited += paused.awaited;
        self.unwatched += paused.unwatched;
        self.largest = self.largest.max(paused.largest);
    }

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

    pub fn queue(&mut self, parcel: &mut Parcel, backpressure: Backpressure, request: Option<RequestId>) {
        let fits = |chunk: &QueuedBatch| {
            chunk.messages.attachments.is_empty() && chunk.messages.record.len() + parcel.record.len() <= BATCH
        };
        if !self.backlog.back().is_some_and(fits) {
            self.backlog.push_back(QueuedBatch::default());
        }
        let chunk = self.backlog.back_mut().expect("just made sure");
        let cost = parcel.cost();
        chunk.messages.record.extend_from_slice(&parcel.record);
        chunk.messages.attachments.append(parcel.attachments.take());
        chunk.cost += cost;
        if backpressure == Backpressure::GoesOn {
            chunk.unwatched += cost;
            self.unwatched += cost;
            self.largest = self.largest.max(cost);
        } else if backpressure == Backpressure::Waits {
            chunk.awaited += cost + BYTES_A_CALLER;
            self.awaited += cost + BYTES_A_CALLER;
            chunk.request = request.or(chunk.request);
        }
    }

    /// Whether more than `limit` is queued by callers that began to wait, and those have given up.
    ///
    /// Callers give up in about the order of their calls, so one from the middle of the queue stands for the older half.
    pub fn is_abandoned(&self, limit: u64, has_left: impl Fn(RequestId) -> bool) -> bool {
        let mut sample = self.backlog.range(self.backlog.len() / 2..).filter(|chunk| chunk.awaited > 0);
        self.awaited > limit
            && self.backlog.len() > 2
            && sample.next().is_some_and(|chunk| {
                chunk.request.is_some_and(has_left) || chunk.waiters.last().is_some_and(Waiter::has_left)
            })
    }

    /// What counts against the queue's limit. One message of any size is free.
    pub fn excess(&self) -> u64 {
        self.unwatched.saturating_sub(self.largest)
    }

    /// Tells `waiter` when all that is queued now has left.
    pub fn after_backlog(&mut self, waiter: Waiter) {
        match self.backlog.back_mut() {
            Some(chunk) => chunk.waiters.push(waiter),
            None => waiter.tell(Ok(())),
        }
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Tells `waiter` when a message would leave at once.
    pub fn when_roomy(&mut self, waiter: Waiter) {
        enlist(&mut self.wanting_room, waiter);
        self.grant(0, |_| {});
    }

    /// Tells `waiter` when the flow is closed. True for the first, of whom the receiver has to hear.
    pub fn when_closed(&mut self, waiter: Waiter) -> bool {
        enlist(&mut self.watchers, waiter);
        !std::mem::replace(&mut self.is_watched, true)
    }

    /// The actor has stopped. Passes on what was queued for it, and ends every wait.
    pub fn close(mut self, error: &Error, mut unsent: impl FnMut(&Parcel)) {
        for mut chunk in self.backlog {
            unsent(&chunk.messages);
            self.wanting_room.append(&mut chunk.waiters);
        }
        self.wanting_room.into_iter().for_each(|waiter| waiter.tell(Err(error.clone())));
        tell(&mut self.watchers);
    }

    pub fn wanting_credit(&self) -> impl Iterator<Item = &Waiter> {
        self.backlog.iter().flat_map(|chunk| &chunk.waiters).chain(&self.wanting_room)
    }

    pub fn watchers(&self) -> impl Iterator<Item = &Waiter> {
        self.watchers.iter()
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
            self.awaited -= chunk.awaited;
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

/// A loop with a `select!` or a timeout leaves a waiter behind in every round. They go before the list grows.
fn enlist(waiters: &mut Vec<Waiter>, waiter: Waiter) {
    if waiters.len() == waiters.capacity() {
        waiters.retain(|waiter| !waiter.has_left());
        waiters.reserve(waiters.len());
    }
    waiters.push(waiter);
}

fn tell(waiters: &mut Vec<Waiter>) {
    waiters.drain(..).for_each(|waiter| waiter.tell(Ok(())));
}
