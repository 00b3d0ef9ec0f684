//! The receiving side: it sorts messages into inboxes, wakes their actors, and returns credit to the senders.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::actor_types::ActorType;
use super::credits::{CreditMessage, Credits, POOL};
use super::inbox::{AnyInbox, Inbox, with_inbox};
use super::sharing::{AnyThread, RankThreadOnly};
use crate::base::{HandlerNames, Result, error, lock, warn};
use crate::bridge::address::{ActorId, Address, FlowId};
use crate::bridge::codec::{Attachments, records};
use crate::bridge::names::NameRegistry;
use crate::bridge::outbound::Outbound;
use crate::bridge::status::RankStatus;
use crate::bridge::wire::{PieceKind, Port};
use crate::observe::{Relevance, Wait};

/// The reader of an inbox. The bridge is borrowed during all calls except those that run or stop the actor.
pub(crate) trait Receiver {
    /// Called when messages have arrived. Returns true if the progress loop must call [`Self::run`].
    fn wake(&self) -> bool;

    fn run(&self) {}

    /// Polls a frozen actor, which takes no remote message. Returns false if it had stopped.
    fn run_frozen(&self) -> bool {
        false
    }

    /// A frozen actor is not run.
    fn set_frozen(&self, _: bool) {}

    fn stop(&self) {}

    /// Makes sure that the bridge is notified when the actor stops.
    fn watch(&self) {}
}

/// Lists what an array's elements are busy with. The argument is the time since which a wave has waited for this rank,
/// if one does. A reporter must not use the bridge.
type Reporter = Box<dyn Fn(Option<u64>) -> Vec<Wait>>;

struct Destination {
    inbox: AnyInbox,
    /// `None` before the actor is created, and after it has stopped.
    receiver: Option<Rc<dyn Receiver>>,
    /// The name of the receiver's actor type, for stall reports.
    type_name: &'static str,
    /// A named actor keeps its destination after it stops, so that it is not mistaken for one still to be created.
    has_stopped: bool,
}

impl Destination {
    fn vacant(inbox: AnyInbox) -> Self {
        Self { inbox, receiver: None, type_name: "", has_stopped: false }
    }

    fn is_awake(&self) -> bool {
        with_inbox!(self.inbox, |inbox| inbox.is_awake())
    }

    #[inline]
    fn wake(&self, due: &mut Vec<Rc<dyn Receiver>>) {
        due.extend(self.receiver.as_ref().filter(|receiver| receiver.wake()).cloned());
    }
}

#[derive(Default)]
pub(crate) struct Inbound {
    status: Arc<RankStatus>,
    destinations: FxHashMap<ActorId, Destination>,
    credits: Credits,
    /// The actors that the progress loop runs once the bridge is no longer borrowed.
    pub due: Vec<Rc<dyn Receiver>>,
    /// The actors that have used up their time slice, and continue in the next iteration of the loop.
    yielded: Vec<ActorId>,
    published: u64,
    has_released_actors: bool,
    lost: BTreeMap<HandlerNames, u64>,
    reporters: BTreeMap<ActorId, Reporter>,
}

impl Inbound {
    pub fn new(status: Arc<RankStatus>) -> Self {
        Self { status, credits: Credits::new(POOL), ..Self::default() }
    }

    /// Returns true if the messages now wait for a named or built-in actor that this rank has not created yet.
    #[inline]
    pub fn receive(&mut self, outbound: &mut Outbound, flow: FlowId, records: &[u8], attachments: Attachments) -> bool {
        let FlowId { sender, actor } = flow;
        match self.destinations.get(&actor) {
            None if self.has_released_actors => {}
            None if actor.may_come_late() => {
                self.hosted_inbox(actor).push(sender, records, attachments);
                return true;
            }
            None | Some(Destination { has_stopped: true, .. }) => self.refuse(outbound, flow, records, &attachments),
            Some(destination) => {
                if with_inbox!(destination.inbox, |inbox| inbox.push(sender, records, attachments)) {
                    destination.wake(&mut self.due);
                }
            }
        }
        false
    }

    /// Returns a hosted actor's inbox, and creates it if needed. A named actor finds there the messages that arrived
    /// early.
    pub fn hosted_inbox(&mut self, actor: ActorId) -> Arc<Inbox<RankThreadOnly>> {
        let vacant = || Destination::vacant(AnyInbox::Hosted(Inbox::new(self.status.clone())));
        match &self.destinations.entry(actor).or_insert_with(vacant).inbox {
            AnyInbox::Hosted(inbox) => inbox.clone(),
            AnyInbox::Published(_) => unreachable!("a published actor has an id of its own"),
        }
    }

    /// Creates the inbox of a published actor, whose id is new.
    pub fn published_inbox(&mut self, actor: ActorId) -> Arc<Inbox<AnyThread>> {
        let inbox = Inbox::new(self.status.clone());
        self.destinations.insert(actor, Destination::vacant(AnyInbox::Published(inbox.clone())));
        inbox
    }

    /// Returns an address that no actor has had.
    pub fn new_address(&mut self, of: ActorType) -> Address {
        self.published += 1;
        let place = lock(&self.status.actor_types).place_of(of);
        Address::new(self.status.rank, ActorId::published(self.published, place))
    }

    pub fn attach(&mut self, port: &mut Port, actor: ActorId, type_name: &'static str, receiver: Rc<dyn Receiver>) {
        let inbox = self.destinations[&actor].inbox.clone();
        if with_inbox!(inbox, |inbox| inbox.open()) {
            self.resume_later(port, actor);
        }
        receiver.watch();
        self.destinations.insert(actor, Destination { inbox, receiver: Some(receiver), type_name, has_stopped: false });
    }

    /// Returns `None` if the actor has stopped.
    pub fn receiver(&self, actor: ActorId) -> Option<Rc<dyn Receiver>> {
        self.destinations.get(&actor)?.receiver.clone()
    }

    /// Schedules an actor whose inbox has messages left, to continue after the other actors have run.
    pub fn resume_later(&mut self, port: &mut Port, actor: ActorId) {
        self.yielded.push(actor);
        port.wake();
    }

    #[inline]
    pub fn wake_yielded(&mut self) {
        while let Some(actor) = self.yielded.pop() {
            self.destinations.get(&actor).into_iter().for_each(|destination| destination.wake(&mut self.due));
        }
    }

    /// Removes an actor that has stopped or is unpublished, refuses its unhandled messages, and notifies its senders.
    pub fn detach(&mut self, outbound: &mut Outbound, actor: ActorId) {
        self.detach_inbox(outbound, actor.urgent());
        self.detach_inbox(outbound, actor.plain());
    }

    fn detach_inbox(&mut self, outbound: &mut Outbound, actor: ActorId) {
        let Some(Destination { inbox, .. }) = self.destinations.remove(&actor) else { return };
        let refuse = |sender, records: &[u8], attachments| {
            self.refuse(outbound, FlowId { sender, actor }, records, &attachments)
        };
        with_inbox!(inbox, |inbox| inbox.shut(refuse));
        if actor.is_named() {
            self.destinations.insert(actor, Destination { has_stopped: true, ..Destination::vacant(inbox) });
        }
        self.close_flows(outbound, actor);
    }

    /// Drops all that is kept for an array that has been closed.
    pub fn forget(&mut self, outbound: &mut Outbound, array: ActorId) {
        self.detach(outbound, array);
        self.destinations.remove(&array);
        self.destinations.remove(&array.urgent());
        self.reporters.remove(&array);
        outbound.directories.forget(array);
        lock(&self.status.actor_types).forget(array);
    }

    fn close_flows(&mut self, outbound: &mut Outbound, actor: ActorId) {
        let address = Address::new(self.status.rank, actor);
        self.credits.close(actor).into_iter().for_each(|sender| outbound.send_gone(sender, address));
    }

    fn has_stopped(&self, actor: ActorId) -> bool {
        self.destinations.get(&actor).map_or(!actor.may_come_late(), |destination| destination.has_stopped)
    }

    /// Refuses the requests among these records, counts the others as lost, and returns their credit.
    fn refuse(&mut self, outbound: &mut Outbound, flow: FlowId, bytes: &[u8], attachments: &Attachments) {
        let address = Address::new(self.status.rank, flow.actor);
        let mut cost = attachments.size();
        // `Gone` goes first, so that a sender that gets a refusal already knows that the actor has stopped.
        if records(bytes).any(|header| header.request().is_some()) {
            outbound.send_gone(flow.sender, address);
        }
        for header in records(bytes) {
            cost += header.cost();
            match header.request() {
                Some(request) => outbound.reply(flow.sender, request, Err(outbound.undelivered(address))),
                None => self.count_lost(flow.actor, header.method, 1),
            }
        }
        self.handled(outbound, flow, cost);
    }

    /// Records that handlers have begun on messages of this total cost, and sends any grant or recall that is due.
    #[inline]
    pub fn handled(&mut self, outbound: &mut Outbound, flow: FlowId, cost: u64) {
        self.credits.handled(flow, cost);
        if !self.credits.outgoing.is_empty() {
            self.send_credit_messages(outbound);
        }
    }

    pub fn receive_release(&mut self, outbound: &mut Outbound, flow: FlowId, amount: u64) {
        self.credits.released(flow, amount);
        self.send_credit_messages(outbound);
    }

    fn send_credit_messages(&mut self, outbound: &mut Outbound) {
        for (FlowId { sender, actor }, message) in std::mem::take(&mut self.credits.outgoing) {
            match message {
                CreditMessage::Grant(amount) => outbound.port.send_control(sender, PieceKind::Grant, actor.0, &amount),
                CreditMessage::Recall => outbound.port.send_control(sender, PieceKind::Recall, actor.0, &()),
                CreditMessage::Opened if self.has_stopped(actor) => self.close_flows(outbound, actor),
                CreditMessage::Opened => {}
            }
        }
    }

    /// Counts lost messages for an actor of this rank. ranktor's own messages have no names, and do not count.
    pub fn count_lost(&mut self, actor: ActorId, method: u16, count: u64) {
        let names = match lock(&self.status.actor_types).of(actor) {
            Some(of) => of.message(method).map(|listed| &listed.names),
            None => actor.is_named().then_some(&("element of an array that was closed long ago", "message")),
        };
        if let Some(names) = names {
            self.add_lost(names, count, format_args!("a `{}` that had stopped", names.0));
        }
    }

    /// `receiver` says whom the messages were for, and why they were lost.
    pub fn add_lost(&mut self, names: HandlerNames, count: u64, receiver: impl Display) {
        let total = self.lost.entry(names).or_default();
        if *total == 0 {
            let rank = self.status.rank;
            let message = names.1;
            warn(format_args!(
                "rank {rank} has lost a `{message}` for {receiver}; later ones are only counted, in `World::lost_messages`"
            ));
        }
        *total += count;
    }

    pub fn lost_messages(&self) -> &BTreeMap<HandlerNames, u64> {
        &self.lost
    }

    /// Returns the number of messages in each inbox, with the name that `remote!` has for its actor's type.
    pub fn queue_lengths(&self) -> Vec<(&'static str, usize)> {
        let types = lock(&self.status.actor_types);
        let waiting = self.destinations.iter().filter(|(_, destination)| destination.is_awake());
        waiting
            .filter_map(|(&actor, it)| {
                Some((types.of(actor)?.messages.first()?.names.0, with_inbox!(it.inbox, |inbox| inbox.len())))
            })
            .collect()
    }

    /// Fails if messages wait for a name that this rank has not created.
    pub fn check_nothing_is_held(&self, names: &NameRegistry) -> Result<()> {
        let held = self
            .destinations
            .iter()
            .filter_map(|(&actor, it)| Some((actor, with_inbox!(it.inbox, |inbox| inbox.first_held())?)))
            .min();
        let Some((actor, sender)) = held else { return Ok(()) };
        let name = names.of_actor(actor).map_or("a group".into(), |declaration| declaration.name.clone());
        Err(error!(Mismatch, "rank {sender} sent messages to {name}, which this rank never created"))
    }

    /// Drops the references to all actors, so that those which nobody else holds stop. Actors and timers may still
    /// send. Such a message is dropped, because its actor will never be created, and a refusal could fail a job that
    /// has succeeded.
    pub fn release_actors(&mut self) {
        self.has_released_actors = true;
        self.destinations.clear();
        self.reporters.clear();
    }

    pub fn add_reporter(&mut self, array: ActorId, reporter: impl Fn(Option<u64>) -> Vec<Wait> + 'static) {
        self.reporters.insert(array, Box::new(reporter));
    }

    /// Lists what keeps the rank from being idle. Most of that is worth a warning only while a wave waits for this
    /// rank, as it has since `blocking`.
    pub fn waits(&self, blocking: Option<u64>) -> Vec<Wait> {
        let mut waits = Vec::from_iter(self.status.notes.waits(blocking));
        waits.extend(self.reporters.values().flat_map(|reporter| reporter(blocking)));
        for Destination { inbox, type_name, .. } in self.destinations.values().filter(|it| it.is_awake()) {
            waits.extend(
                with_inbox!(inbox, |inbox| &inbox.unfinished).saturation(format_args!("`{type_name}`")).or_else(|| {
                    let text = format!("is not quiet: `{type_name}` is in `ctx.wait`, or has messages left");
                    Some(Wait { text, since: blocking?, relevance: Relevance::Cause })
                }),
            );
        }
        waits
    }
}
