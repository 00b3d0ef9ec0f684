//! The sender's side of backpressure. `inbound/credits.rs` explains the protocol.
//!
//! Every send method takes its place in the flow when it is called, so messages are delivered in the order of the
//! calls. The methods differ only in whether the caller waits.

use std::collections::VecDeque;

use tokio::sync::oneshot;

use crate::base::{Error, Result, Site};
use crate::bridge::address::{Address, RequestId};
use crate::bridge::codec::{BATCH, Parcel};
use crate::bridge::inbound::MIN_WINDOW;
use crate::bridge::status::RankStatus;
use crate::observe::Stamp;

/// The bytes that a waiting caller counts against the queue limit, in addition to its message.
const WAITER_BYTES: u64 = 256;

/// Whether the caller waits for a message that finds no credit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backpressure {
    /// The caller waits. The queue limit applies only once callers have given up waiting.
    Waits,
    /// The caller does not wait. Nothing slows it, so the queue limit applies.
    DoesNotWait,
    /// The message is ranktor's own, is bounded in some other way, and must not be refused.
    Unlimited,
}

/// What the bridge needs to know about a message besides its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
    pub to: Address,
    pub type_name: &'static str,
    pub backpressure: Backpressure,
}

/// A caller that waits for a flow to send its backlog, get credit, or close.
pub(crate) struct Waiter {
    notify: oneshot::Sender<Result<()>>,
    pub stamp: Stamp,
}

/// Resolves to an error if the actor has stopped first. The channel is closed if the job has ended.
pub(crate) type WaitOutcome = oneshot::Receiver<Result<()>>;

impl Waiter {
    pub fn new(status: &RankStatus, site: Site) -> (Self, WaitOutcome) {
        let (notify, outcome) = oneshot::channel();
        (Self { notify, stamp: status.clock.stamp(site) }, outcome)
    }

    pub fn notify(self, outcome: Result<()>) {
        let _may_have_left = self.notify.send(outcome);
    }

    pub fn has_left(&self) -> bool {
        self.notify.is_closed()
    }

    fn waiting(&self) -> Option<Stamp> {
        (!self.has_left()).then_some(self.stamp)
    }
}

/// The space for more messages on a flow, in the frame that has its last one.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub bytes: usize,
    pub credit: u64,
}

impl Room {
    pub const NONE: Self = Self { bytes: 0, credit: 0 };
}

/// Queued messages that are sent together.
#[derive(Default)]
pub(crate) struct QueuedBatch {
    /// The records of all the messages, end to end, and their attachments.
    pub messages: Parcel,
    cost: u64,
    unawaited: u64,
    /// The cost of the messages whose callers began to wait, plus [`WAITER_BYTES`] for each.
    awaited: u64,
    waiters: Vec<Waiter>,
    /// The last request in the batch.
    request: Option<RequestId>,
}

#[derive(Default)]
pub(crate) struct Flow {
    /// The cost of all that was sent, less all grants. The flow's credit is [`MIN_WINDOW`] minus this. A message of any
    /// size is sent while that credit is positive, so it may become negative.
    spent: i64,
    backlog: VecDeque<QueuedBatch>,
    /// The total cost of the queued messages that nobody waits for.
    unawaited: u64,
    /// The largest cost of such a message since the queue was last empty.
    largest: u64,
    /// The sum of `awaited` over the backlog.
    awaited: u64,
    wanting_room: Vec<Waiter>,
    /// The callers that wait for the actor to stop. Once there is one, the list is never empty again.
    watchers: Vec<Waiter>,
}

impl Flow {
    /// Returns the flow of a paused element, which never has credit.
    pub fn paused() -> Self {
        Self { spent: MIN_WINDOW as i64, ..Self::default() }
    }

    /// Takes the messages of a paused flow. The callers that wait for credit stay with this flow.
    pub fn take_backlog(&mut self) -> Self {
        let mut taken = std::mem::replace(self, Self::paused());
        self.wanting_room = std::mem::take(&mut taken.wanting_room);
        taken
    }

    /// Appends the backlog and the waiters of a paused flow. The next grant sends those messages.
    pub fn adopt(&mut self, mut paused: Self) {
        self.backlog.append(&mut paused.backlog);
        self.wanting_room.append(&mut paused.wanting_room);
        self.awaited += paused.awaited;
        self.unawaited += paused.unawaited;
        self.largest = self.largest.max(paused.largest);
    }

    /// Whether the flow has credit. Batches are sent as soon as there is credit, so a flow with credit has no backlog.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.spent < MIN_WINDOW as i64
    }

    #[inline]
    pub fn credit(&self) -> u64 {
        (MIN_WINDOW as i64 - self.spent).max(0) as u64
    }

    #[inline]
    pub fn spend(&mut self, cost: u64) {
        self.spent += cost as i64;
    }

    pub fn queue(&mut self, parcel: &mut Parcel, backpressure: Backpressure, request: Option<RequestId>) {
        let fits = |batch: &QueuedBatch| {
            batch.messages.attachments.is_empty() && batch.messages.record.len() + parcel.record.len() <= BATCH
        };
        if !self.backlog.back().is_some_and(fits) {
            self.backlog.push_back(QueuedBatch::default());
        }
        let batch = self.backlog.back_mut().expect("just made sure");
        let cost = parcel.cost();
        batch.messages.record.extend_from_slice(&parcel.record);
        batch.messages.attachments.append(parcel.attachments.take());
        batch.cost += cost;
        if backpressure == Backpressure::DoesNotWait {
            batch.unawaited += cost;
            self.unawaited += cost;
            self.largest = self.largest.max(cost);
        } else if backpressure == Backpressure::Waits {
            batch.awaited += cost + WAITER_BYTES;
            self.awaited += cost + WAITER_BYTES;
            batch.request = request.or(batch.request);
        }
    }

    /// Whether more than `limit` is queued by callers that began to wait, and those have given up.
    ///
    /// Callers give up in roughly the order of their calls, so one batch from the middle of the queue stands for the
    /// older half.
    pub fn is_abandoned(&self, limit: u64, has_left: impl Fn(RequestId) -> bool) -> bool {
        let mut sample = self.backlog.range(self.backlog.len() / 2..).filter(|batch| batch.awaited > 0);
        self.awaited > limit
            && self.backlog.len() > 2
            && sample.next().is_some_and(|batch| {
                batch.request.is_some_and(has_left) || batch.waiters.last().is_some_and(Waiter::has_left)
            })
    }

    /// Returns the bytes that count against the queue limit. The largest message is exempt, so one of any size fits.
    pub fn excess(&self) -> u64 {
        self.unawaited.saturating_sub(self.largest)
    }

    /// Notifies `waiter` when all that is queued now has been sent.
    pub fn after_backlog(&mut self, waiter: Waiter) {
        match self.backlog.back_mut() {
            Some(batch) => batch.waiters.push(waiter),
            None => waiter.notify(Ok(())),
        }
    }

    pub fn backlog_bytes(&self) -> u64 {
        self.backlog.iter().map(|batch| batch.cost).sum()
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Notifies `waiter` when the flow has credit.
    pub fn when_has_credit(&mut self, waiter: Waiter) {
        enlist(&mut self.wanting_room, waiter);
        self.grant(0, |_| {});
    }

    /// Notifies `waiter` when the flow is closed. Returns true for the first waiter, for which the receiver must be
    /// sent a `Watch`.
    pub fn when_closed(&mut self, waiter: Waiter) -> bool {
        let is_first = self.watchers.is_empty();
        enlist(&mut self.watchers, waiter);
        is_first
    }

    /// Closes the flow to an actor that has stopped: passes its backlog to `unsent`, and ends every wait.
    pub fn close(mut self, error: &Error, mut unsent: impl FnMut(&Parcel)) {
        for mut batch in self.backlog {
            unsent(&batch.messages);
            self.wanting_room.append(&mut batch.waiters);
        }
        self.wanting_room.into_iter().for_each(|waiter| waiter.notify(Err(error.clone())));
        notify(&mut self.watchers);
    }

    /// Returns the stamp of the first caller that still waits for credit.
    pub fn wanting_credit(&self) -> Option<Stamp> {
        self.backlog.iter().flat_map(|batch| &batch.waiters).chain(&self.wanting_room).find_map(Waiter::waiting)
    }

    /// Returns the stamp of the first caller that still waits for the actor to stop.
    pub fn watching(&self) -> Option<Stamp> {
        self.watchers.iter().find_map(Waiter::waiting)
    }

    pub fn grant(&mut self, amount: u64, mut send: impl FnMut(&mut Parcel)) {
        self.spent -= amount as i64;
        while self.has_room() {
            let Some(mut batch) = self.backlog.pop_front() else {
                self.largest = 0;
                return notify(&mut self.wanting_room);
            };
            self.spend(batch.cost);
            self.unawaited -= batch.unawaited;
            self.awaited -= batch.awaited;
            send(&mut batch.messages);
            notify(&mut batch.waiters);
        }
    }

    /// Gives up the credit above [`MIN_WINDOW`], and returns that amount.
    pub fn release(&mut self) -> u64 {
        let spare = (-self.spent).max(0) as u64;
        self.spend(spare);
        spare
    }
}

/// Adds a waiter. A loop with a `select!` or a timeout abandons one in every iteration, so abandoned waiters are
/// removed before the list grows.
fn enlist(waiters: &mut Vec<Waiter>, waiter: Waiter) {
    if waiters.len() == waiters.capacity() {
        waiters.retain(|waiter| !waiter.has_left());
        waiters.reserve(waiters.len());
    }
    waiters.push(waiter);
}

fn notify(waiters: &mut Vec<Waiter>) {
    waiters.drain(..).for_each(|waiter| waiter.notify(Ok(())));
}
