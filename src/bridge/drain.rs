//! The drain before a checkpoint: brings chosen actors on all ranks to a standstill, with no message in flight.
//!
//! [Quiescence](super::quiescence) assumes that only a message can wake an idle rank. Timers and other threads break
//! that, so a drain makes it true:
//!
//! - Messages from any sender but a hosted actor or ranktor itself are held at the [gate](Gate).
//! - Whenever a rank is idle it *freezes* the actors: their contexts are not polled, so their timers wait. All that a
//!   frozen rank sends is held too. A message or a reply that arrives thaws it.
//! - A rank reports to a wave only while it is frozen. After the verdict it stays so, whatever arrives.
//!
//! ranktor's own traffic is not held, and may thaw a rank between its last report and the verdict. The rank then
//! reports that it was *disturbed*, and the checkpoint is tried again.
//!
//! A handler may be waiting for a held message, which would deadlock the drain. So rank 0 periodically tells all ranks
//! to open their gates, and eventually gives up. The waves count that control message like any other, so a wave that it
//! crosses cannot be the last.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::address::{ActorId, Address};
use super::held_tasks::HeldTasks;
use super::inbound::{Inbound, Receiver};
use super::outbound::{Backpressure, Gate, OrderedQueue, Outbound, Release, SenderKind};
use super::waves::{Wave, Waves};
use super::wire::{PieceKind, Port};
use crate::base::{Result, Site, ensure};
use crate::observe::{Stamp, Wait};

/// The state of the gates during a drain. Rank 0 decides it, and it spreads down the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Gates {
    Closed,
    Open,
    /// The drain has failed, and every rank reports at once to end it.
    Abandoned,
}

/// Resolves to true once the actors have drained, and to false if rank 0 has given up.
pub(crate) type Verdict = oneshot::Receiver<bool>;

#[derive(Default)]
struct Active {
    receivers: Vec<Rc<dyn Receiver>>,
    /// The call that waits for the [`Verdict`]. `None` once that is sent.
    caller: Option<(Stamp, oneshot::Sender<bool>)>,
    is_frozen: bool,
    is_disturbed: bool,
    held_tasks: HeldTasks,
    /// Counts all sends, held or not.
    sends: u64,
    /// The destination of the last message that an actor sent, for stall reports.
    last_queue: Option<OrderedQueue>,
}

pub(crate) struct Drain {
    pub waves: Waves,
    /// Kept outside `active`, because rank 0's control message may arrive before this rank has begun the drain.
    gates: Gates,
    is_reserved: bool,
    active: Option<Box<Active>>,
    pub gate: Gate,
    /// Whether the gate may hold anything back.
    pub is_gated: bool,
}

impl Drain {
    pub fn new(waves: Waves, gate: Gate) -> Self {
        Self { waves, gates: Gates::Closed, is_reserved: false, active: None, is_gated: gate.reorders(), gate }
    }

    #[inline]
    pub fn is_active(&self) -> bool {
        self.active.is_some()
    }

    /// Whether the next message of this queue has to be [held](Gate::hold), for a drain or by the simulator.
    #[inline(never)]
    pub fn must_hold(
        &mut self,
        outbound: &mut Outbound,
        queue: OrderedQueue,
        sender: SenderKind,
        backpressure: Backpressure,
    ) -> bool {
        if sender == SenderKind::Runtime {
            return false;
        }
        let Some(active) = &mut self.active else { return self.gate.postpones(outbound, queue) };
        active.sends += 1;
        let is_held = self.gates == Gates::Closed && (active.is_frozen || sender != SenderKind::Actor);
        if is_held && let SenderKind::Task(task) = sender {
            active.held_tasks.note(task, active.is_frozen, backpressure == Backpressure::Waits);
        }
        if !is_held {
            active.last_queue = (sender == SenderKind::Actor).then_some(queue).or(active.last_queue);
            self.gate.release(outbound, queue);
        }
        is_held
    }

    /// Holds a sender's wait for room in a queue that is full at the gate.
    pub fn hold_wait(&mut self, to: Address, sender: SenderKind, release: Release) {
        if let (Some(active), SenderKind::Task(task)) = (&mut self.active, sender) {
            active.held_tasks.note(task, active.is_frozen, true);
        }
        self.gate.hold(OrderedQueue::To(to), release);
    }

    /// Whether the rank has something to do the next time that it is idle.
    pub fn wants_idleness(&self) -> bool {
        let is_needed = |active: &Active| active.caller.is_some() && (!active.is_frozen || self.waves.is_due());
        self.gates == Gates::Closed && self.active.as_deref().is_some_and(is_needed)
    }

    /// Returns the start time of the drain, if its current wave waits for this rank alone.
    pub fn blocking(&self) -> Option<u64> {
        let (stamp, _) = self.active.as_ref()?.caller.as_ref()?;
        self.waves.is_due().then_some(stamp.since)
    }

    pub fn receive(&mut self, port: &mut Port, wave: Wave) {
        self.waves.receive(wave);
        self.advance(port);
    }

    /// Fails if another drain is in progress. The reservation lasts until [`Self::end`].
    pub fn reserve(&mut self) -> Result<()> {
        let is_free = !std::mem::replace(&mut self.is_reserved, true);
        ensure!(is_free, Conflict, "another checkpoint of actors is being saved or restored; await that first");
        Ok(())
    }

    /// Begins a drain. All ranks must call this equally often.
    pub fn begin(&mut self, outbound: &mut Outbound, inbound: &Inbound, actors: &[ActorId], site: Site) -> Verdict {
        // The messages that the simulator has postponed may be an actor's, which the drain must not hold.
        self.gate.release_where(outbound, |_| true);
        let (verdict, outcome) = oneshot::channel();
        let receivers = actors.iter().filter_map(|&actor| inbound.receiver(actor)).collect();
        let caller = Some((outbound.port.status.clock.stamp(site), verdict));
        self.active = Some(Box::new(Active { receivers, caller, ..Active::default() }));
        self.is_gated = true;
        self.waves.ask();
        self.advance(&mut outbound.port);
        outcome
    }

    /// Thaws the actors and releases all held messages. Drop the result only when the bridge is no longer borrowed.
    pub fn end(&mut self, outbound: &mut Outbound) -> impl Sized + use<> {
        self.set_frozen(false);
        self.is_reserved = false;
        self.is_gated = self.gate.reorders();
        let ended = self.active.take();
        self.gate.release_where(outbound, |_| true);
        outbound.port.wake();
        ended
    }

    /// Applies a new state and forwards it down the tree. Rank 0 calls this first, and the others on receiving it.
    pub fn set_gates(&mut self, outbound: &mut Outbound, gates: Gates) {
        self.gates = gates;
        self.waves.children.iter().for_each(|&child| outbound.port.send_control(child, PieceKind::Gates, 0, &gates));
        match gates {
            Gates::Closed => {}
            Gates::Open => {
                self.set_frozen(false);
                self.gate.release_where(outbound, |_| true);
            }
            Gates::Abandoned => self.waves.give_up(),
        }
        self.advance(&mut outbound.port);
    }

    fn set_frozen(&mut self, is_frozen: bool) {
        let Some(active) = self.active.as_mut().filter(|active| active.is_frozen != is_frozen) else { return };
        active.is_frozen = is_frozen;
        active.is_disturbed |= !is_frozen;
        active.receivers.iter().for_each(|receiver| receiver.set_frozen(is_frozen));
    }

    /// Thaws the actors because a message or a reply has arrived, unless the verdict is in.
    #[cold]
    pub fn thaw(&mut self) {
        if self.active.as_ref().is_some_and(|active| active.caller.is_some()) {
            self.set_frozen(false);
        }
    }

    /// Freezes the actors, and reports to the wave if that is due. The rank must be idle, and [`Self::wants_idleness`]
    /// must hold.
    pub fn freeze_and_report(&mut self, port: &mut Port) {
        self.set_frozen(true);
        if let Some(active) = self.active.as_mut().filter(|_| self.waves.is_due()) {
            active.is_disturbed = false;
            self.waves.report(port.counts);
            self.advance(port);
        }
    }

    fn advance(&mut self, port: &mut Port) {
        let Self { waves, gates, active, .. } = self;
        if *gates == Gates::Abandoned && waves.is_due() {
            waves.report(port.counts);
        }
        let has_ended = std::mem::take(&mut waves.has_ended);
        if let Some((_, verdict)) = active.as_mut().and_then(|active| active.caller.take_if(|_| has_ended)) {
            let _may_have_left = verdict.send(std::mem::replace(gates, Gates::Closed) != Gates::Abandoned);
        }
        waves.outgoing.drain(..).for_each(|(to, wave)| port.send_control(to, PieceKind::DrainWave, 0, &wave));
        port.wake();
    }

    /// Whether the actors have been thawed since this rank's last report. This is meaningful only after the verdict.
    pub fn was_disturbed(&self) -> bool {
        self.active.as_ref().is_some_and(|active| active.is_disturbed)
    }

    pub fn held_tasks(&self) -> Option<&HeldTasks> {
        self.active.as_ref().map(|active| &active.held_tasks)
    }

    /// How many messages this rank has been asked to send during the drain.
    pub fn sends_during_drain(&self) -> u64 {
        self.active.as_ref().map_or(0, |active| active.sends)
    }

    pub fn waiting(&self, outbound: &Outbound) -> Option<Wait> {
        let &(stamp, _) = self.active.as_ref()?.caller.as_ref()?;
        let last_sent = self.last_sent(outbound).unwrap_or_default();
        let awaited = format!("the actors to finish with their messages{last_sent}");
        Some(Wait::new("takes or restores a checkpoint", stamp, awaited))
    }

    /// Returns a clause for the end of a stall report's sentence, which says where an actor last sent a message.
    pub fn last_sent(&self, outbound: &Outbound) -> Option<String> {
        let receiver = match self.active.as_ref()?.last_queue? {
            OrderedQueue::To(to) => outbound.describe(to),
            OrderedQueue::Section(actor, _) => format!("a section of {}", outbound.names.of_actor(actor)?.name),
        };
        Some(format!("; the last that one of them sent went to {receiver}"))
    }
}
