//! Holds messages back at their sender, before they enter a flow. Each receiver's messages keep their order.
//!
//! A checkpoint holds back messages while the actors [drain](crate::bridge::drain). The simulator holds back a message
//! at random, so that any message that is not ordered after it may overtake it. Without that, all that one rank sends
//! to another would arrive in order, since it shares a link.

use std::collections::BTreeMap;

use super::flow::{Backpressure, Outgoing};
use super::sender::Outbound;
use crate::base::{Result, RunningCode, SeededRng};
use crate::bridge::address::{ActorId, Address};
use crate::bridge::held_tasks::TaskId;
use crate::bridge::inbound::MIN_WINDOW;
use crate::bridge::status::RankStatus;

/// The simulator holds back one in this many messages.
const ONE_IN: u64 = 8;

/// Messages that keep their order among themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OrderedQueue {
    To(Address),
    /// A group or an array, and the fingerprint of some of its members.
    Section(ActorId, u64),
}

/// Who sends a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SenderKind {
    /// A handler, or a timer or a future in the context of an actor that ranktor hosts.
    Actor,
    /// Any other task of the rank's thread, or a plain actix actor. Such a task may continue work that an actor began.
    Task(TaskId),
    /// A rank's closure, or another thread.
    Outsider,
    /// ranktor itself, forwarding a message that has already passed a gate.
    Runtime,
}

impl SenderKind {
    #[inline]
    pub fn current() -> Self {
        match RunningCode::current() {
            RunningCode::Actor | RunningCode::SupervisedActor => Self::Actor,
            RunningCode::Other if RankStatus::is_any_current() => Self::Task(tokio::task::try_id()),
            _ => Self::Outsider,
        }
    }
}

/// Sends a held message, or adds a held waiter to its flow.
pub(crate) type Release = Box<dyn FnOnce(&mut Outbound)>;

#[derive(Default)]
struct Held {
    bytes: u64,
    releases: Vec<Release>,
}

pub(crate) struct Gate {
    held: BTreeMap<OrderedQueue, Held>,
    /// `Some` only in the simulator.
    rng: Option<SeededRng>,
    /// The held queues for which the simulator has not yet chosen a release time.
    postponed: Vec<OrderedQueue>,
}

impl Gate {
    pub fn new(rng: Option<SeededRng>) -> Self {
        Self { held: BTreeMap::new(), rng, postponed: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn reorders(&self) -> bool {
        self.rng.is_some()
    }

    /// Whether at least [`MIN_WINDOW`] bytes are held for this actor. A sender that can wait then does, as it would for
    /// credit.
    pub fn is_full(&self, to: Address) -> bool {
        self.held.get(&OrderedQueue::To(to)).is_some_and(|held| held.bytes >= MIN_WINDOW)
    }

    /// Whether the simulator holds back the next message of this queue.
    pub fn postpones(&mut self, outbound: &mut Outbound, queue: OrderedQueue) -> bool {
        if self.held.contains_key(&queue) {
            return true;
        }
        let can_leave = match queue {
            OrderedQueue::To(to) => outbound.has_room(to).is_ok_and(|has_room| has_room),
            OrderedQueue::Section(..) => true,
        };
        let is_postponed = can_leave && self.rng.as_mut().is_some_and(|rng| rng.among(1..=ONE_IN) == 1);
        self.postponed.extend(is_postponed.then_some(queue));
        is_postponed
    }

    /// Takes the newly postponed queues. The simulator releases each at a time of its choice.
    pub fn take_postponed(&mut self) -> Vec<OrderedQueue> {
        std::mem::take(&mut self.postponed)
    }

    pub fn hold(&mut self, queue: OrderedQueue, release: Release) {
        self.held.entry(queue).or_default().releases.push(release);
    }

    /// Like [`Self::hold`], for a message that counts against the queue limit.
    pub fn hold_message(&mut self, outbound: &Outbound, message: Outgoing, cost: u64, release: Release) -> Result<()> {
        let limit = outbound.port.status.queue_limit.max(MIN_WINDOW);
        let held = self.held.entry(OrderedQueue::To(message.to)).or_default();
        if held.bytes > limit && message.backpressure == Backpressure::DoesNotWait {
            return Err(outbound.overflow(message));
        }
        held.bytes += cost.min(limit);
        held.releases.push(release);
        if held.bytes >= MIN_WINDOW {
            outbound.port.status.note_room(message.to, false);
        }
        Ok(())
    }

    pub fn release(&mut self, outbound: &mut Outbound, queue: OrderedQueue) {
        let Some(held) = self.held.remove(&queue) else { return };
        if let OrderedQueue::To(to) = queue {
            let has_room = outbound.is_flow_open(to);
            outbound.port.status.note_room(to, has_room);
        }
        held.releases.into_iter().for_each(|release| release(outbound));
        outbound.port.wake();
    }

    pub fn release_where(&mut self, outbound: &mut Outbound, is_selected: impl Fn(&OrderedQueue) -> bool) {
        for queue in Vec::from_iter(self.held.keys().copied().filter(is_selected)) {
            self.release(outbound, queue);
        }
    }
}
