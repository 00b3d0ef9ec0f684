//! Holds messages back at their sender, before they enter a flow. Each receiver's messages keep their order.
//!
//! A checkpoint holds back what outsiders send while the actors [drain](super::drain). The simulator holds back a
//! message now and then, so that it is overtaken by whatever is not promised to come after it. Without that, all that
//! one rank sends to another would arrive in order, since it shares a link.

use std::collections::BTreeMap;

use super::flow::{Backpressure, Flow};
use super::sender::Outgoing;
use crate::base::Result;
use crate::bridge::inbound::FLOOR;
use crate::bridge::state::Bridge;
use crate::bridge::wire::{ActorId, Address};
use crate::rank::RankState;
use crate::runtime::RunningCode;
use crate::transport::SeededRng;

/// The simulator holds back one in this many messages.
const ONE_IN: u64 = 8;

/// Messages that keep their order among themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Queue {
    To(Address),
    /// A group or an array, and the fingerprint of some of its members.
    Section(ActorId, u64),
}

/// Who sends a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    /// A handler, or a timer or a future in the context of an actor that ranktor hosts.
    Actor,
    /// Any other task of the rank's thread, or a plain actix actor. It may be carrying on what an actor began.
    Task,
    /// A closure or another thread.
    Outsider,
    /// ranktor itself, passing on what has been through the gate already.
    Runtime,
}

impl Sender {
    #[inline]
    pub fn current() -> Self {
        match RunningCode::current() {
            RunningCode::Actor | RunningCode::SupervisedActor => Self::Actor,
            RunningCode::Other if RankState::current().is_some() => Self::Task,
            _ => Self::Outsider,
        }
    }
}

/// Sends a held message, or joins a queue of its flow.
pub(crate) type Release = Box<dyn FnOnce(&mut Bridge)>;

#[derive(Default)]
struct Held {
    bytes: u64,
    releases: Vec<Release>,
}

pub(crate) struct Gate {
    held: BTreeMap<Queue, Held>,
    /// Only in the simulator.
    rng: Option<SeededRng>,
    /// What the simulator has not yet chosen a time for.
    postponed: Vec<Queue>,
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

    /// A sender that can wait does so now, as it would for credit.
    pub fn is_full(&self, to: Address) -> bool {
        self.held.get(&Queue::To(to)).is_some_and(|held| held.bytes >= FLOOR)
    }
}

impl Bridge {
    /// Whether the next message of this queue has to be [held](Self::hold).
    #[inline(always)]
    pub fn must_hold(&mut self, queue: Queue, sender: impl FnOnce() -> Sender) -> bool {
        self.is_gated && self.decide(queue, sender())
    }

    #[inline(never)]
    fn decide(&mut self, queue: Queue, sender: Sender) -> bool {
        if sender == Sender::Runtime {
            return false;
        }
        if let Some(is_held) = self.drain.holds(queue, sender) {
            if !is_held {
                self.release(queue);
            }
            return is_held;
        }
        if self.gate.held.contains_key(&queue) {
            return true;
        }
        let can_leave = match queue {
            Queue::To(to) => self.has_room(to).is_ok_and(|has_room| has_room),
            Queue::Section(..) => true,
        };
        let is_postponed = can_leave && self.gate.rng.as_mut().is_some_and(|rng| rng.among(1..=ONE_IN) == 1);
        self.gate.postponed.extend(is_postponed.then_some(queue));
        is_postponed
    }

    pub fn hold(&mut self, queue: Queue, release: Release) {
        self.gate.held.entry(queue).or_default().releases.push(release);
    }

    /// The same for a message of this cost.
    pub fn hold_message(&mut self, message: Outgoing, cost: u64, release: Release) -> Result<()> {
        let limit = self.handle.job.settings.queue_limit;
        let held = self.gate.held.entry(Queue::To(message.to)).or_default();
        if held.bytes > limit.max(FLOOR) && message.backpressure == Backpressure::GoesOn {
            return Err(self.overflow(message));
        }
        held.bytes += cost.min(limit.max(FLOOR));
        held.releases.push(release);
        if held.bytes >= FLOOR {
            self.handle.note_room(message.to, false);
        }
        Ok(())
    }

    /// Does this now, or after what is held for this actor if that is too much.
    pub fn after_held(&mut self, to: Address, act: impl FnOnce(&mut Self) + 'static) {
        if self.gate.is_full(to) { self.hold(Queue::To(to), Box::new(act)) } else { act(self) }
    }

    fn release(&mut self, queue: Queue) {
        let Some(held) = self.gate.held.remove(&queue) else { return };
        if let Queue::To(to) = queue {
            let has_room = self.flows.get(to).is_none_or(|flow| Flow::has_room(flow));
            self.handle.note_room(to, has_room);
        }
        held.releases.into_iter().for_each(|release| release(self));
        self.wake();
    }

    pub(crate) fn release_all(&mut self) {
        while let Some((&queue, _)) = self.gate.held.first_key_value() {
            self.release(queue);
        }
    }

    /// Before elements of this array move.
    pub(crate) fn release_for(&mut self, array: ActorId) {
        let is_meant = |queue: &Queue| matches!(queue, Queue::To(to) if to.actor == array);
        Vec::from_iter(self.gate.held.keys().copied().filter(is_meant))
            .into_iter()
            .for_each(|queue| self.release(queue));
    }

    /// The simulator [ends](Self::end_postponement) each of these at a time of its choice.
    pub fn take_postponed(&mut self) -> Vec<Queue> {
        std::mem::take(&mut self.gate.postponed)
    }

    pub fn end_postponement(&mut self, queue: Queue) {
        if !self.drain.is_active() {
            self.release(queue);
        }
    }
}
