//! Outgoing messages: flows, requests and their replies.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use slab::Slab;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::directory::{Directories, ForElement};
use super::flow::{Backpressure, Flow, Outgoing, Room, Waiter};
use crate::base::{Error, Rank, Result, Site, error, lock};
use crate::bridge::address::{ActorId, Address, RequestId};
use crate::bridge::codec::{Attachments, Header, Parcel, records};
use crate::bridge::names::NameRegistry;
use crate::bridge::wire::{Head, PieceKind, Port, RecentMap};
use crate::observe::{Activity, Relevance, Stamp, Wait};

/// Where the reply to a request goes.
type Answer = oneshot::Sender<Result<Parcel>>;

/// A request of this rank that has no reply yet.
struct Request {
    answer: Answer,
    message: Outgoing,
    stamp: Stamp,
    /// The start of the request's span, if the rank is recorded.
    start: Option<Instant>,
}

pub(crate) struct Outbound {
    pub port: Port,
    pub names: NameRegistry,
    pub directories: Directories,
    flows: RecentMap<Address, Flow>,
    requests: Slab<Request>,
    is_recorded: bool,
    /// How many messages of each type were sent, if there are statistics and no trace.
    pub send_counts: Vec<(&'static str, u64)>,
    /// Whether any actor is known to have stopped. Until then, a send skips the locked lookup.
    knows_stopped: bool,
    /// Counts the messages that were dropped since the last iteration of the progress loop, by actor and method.
    unsent: BTreeMap<(Address, u16), u64>,
}

impl Outbound {
    pub fn new(port: Port) -> Self {
        Self {
            is_recorded: port.status.recorder().is_some(),
            send_counts: Vec::new(),
            port,
            names: NameRegistry::default(),
            directories: Directories::default(),
            flows: RecentMap::default(),
            requests: Slab::new(),
            knows_stopped: false,
            unsent: BTreeMap::new(),
        }
    }

    /// Sends a message on its flow. Returns false if the message was queued because the flow has no credit.
    #[inline(always)]
    pub fn send(&mut self, message: Outgoing, parcel: &mut Parcel) -> Result<bool> {
        if self.is_recorded {
            self.count_send(message.type_name);
        }
        if self.has_stopped(message.to) {
            self.send_to_stopped(message, parcel)
        } else if message.to.element().is_some() {
            self.send_to_element(message, self.port.status.rank, parcel)
        } else {
            self.send_or_queue(message, parcel, Header::of(&parcel.record).request())
        }
    }

    /// Counts a message for the statistics, unless it gets a span in a trace.
    #[inline(never)]
    fn count_send(&mut self, type_name: &'static str) {
        match self.send_counts.iter_mut().find(|(known, _)| std::ptr::eq(*known, type_name)) {
            Some((_, count)) => *count += 1,
            None if self.port.status.is_traced() => {}
            None => self.send_counts.push((type_name, 1)),
        }
    }

    /// Returns `None` unless the last message to this actor waits in a frame, and more could follow it unrecorded.
    #[inline]
    pub fn room_for_burst(&mut self, to: Address) -> Option<Room> {
        let bytes = self.port.links.room_after(to).filter(|_| !self.is_recorded)?;
        Some(Room { bytes, credit: self.flows.get(to)?.credit() })
    }

    /// Sends records that fit the [room](Self::room_for_burst) of their flow.
    pub fn send_burst(&mut self, to: Address, records: &[u8], cost: u64) {
        self.flows.get(to).into_iter().for_each(|flow| flow.spend(cost));
        self.port.counts.sent += records.len() as u64;
        self.port.links.send(to.rank(), Head::new(PieceKind::Messages, to.actor.0), records, Attachments::NONE);
        self.port.wake();
    }

    /// Sends a message if its flow has credit, and returns true. Otherwise queues it, subject to the queue limit.
    /// `request` is the message's request, if this rank made one.
    pub fn send_or_queue(
        &mut self,
        message: Outgoing,
        parcel: &mut Parcel,
        request: Option<RequestId>,
    ) -> Result<bool> {
        let status = &self.port.status;
        if let Some(recorder) = status.recorder().filter(|recorder| recorder.keeps_spans()) {
            let flow = (status.rank, self.directories.locate(message.to), message.to.actor.0);
            recorder.record(Activity::Send, &message.type_name, Instant::now(), Some(flow));
        }
        let flow = self.flow(message.to)?;
        if flow.has_room() {
            flow.spend(parcel.cost());
            if !flow.has_room() {
                self.port.status.note_room(message.to, false);
            }
            self.port.send_piece(message.to.rank(), Head::new(PieceKind::Messages, message.to.actor.0), parcel);
            if message.to.actor.is_urgent() {
                self.port.links.flush_all();
            }
            return Ok(true);
        }
        self.queue(message, parcel, request).map(|()| false)
    }

    fn queue(&mut self, message: Outgoing, parcel: &mut Parcel, request: Option<RequestId>) -> Result<()> {
        let limit = self.port.status.queue_limit;
        let flow = self.flows.get_or_default(message.to);
        let is_over = match message.backpressure {
            Backpressure::DoesNotWait => flow.excess() > limit,
            Backpressure::Waits => flow.is_abandoned(limit, |id| self.requests[id.0 as usize].answer.is_closed()),
            Backpressure::Unlimited => false,
        };
        if is_over {
            return Err(self.overflow(message));
        }
        flow.queue(parcel, message.backpressure, request);
        Ok(())
    }

    pub fn overflow(&self, Outgoing { to, type_name, backpressure }: Outgoing) -> Error {
        let limit = ByteSize(self.port.status.queue_limit);
        let receiver = self.describe(to);
        match backpressure {
            Backpressure::DoesNotWait => error!(
                Limit,
                "`do_send` has queued more than {limit} of `{type_name}` and other messages for {receiver}, which does \
                 not keep up; use `feed` or `send`, which wait, or raise RANKTOR_QUEUE_LIMIT"
            ),
            _ => error!(
                Limit,
                "this `{type_name}` was not sent: more than {limit} is queued for {receiver}, which does not keep up, by \
                 callers that have timed out or dropped their futures; send less, or raise RANKTOR_QUEUE_LIMIT"
            ),
        }
    }

    pub fn expect_reply(&mut self, message: Outgoing, answer: Answer, site: Site) -> RequestId {
        let status = &self.port.status;
        let request = Request { answer, message, stamp: status.clock.stamp(site), start: status.start_span() };
        RequestId(self.requests.insert(request) as u32)
    }

    pub fn answer(&mut self, request: RequestId, reply: Result<Parcel>) {
        let Request { answer, message, start, .. } = self.requests.remove(request.0 as usize);
        self.port.status.end_span(start, Activity::Wait, format_args!("the reply to {}", message.type_name));
        let _may_have_left = answer.send(reply);
    }

    /// Forgets a request whose message was never delivered.
    pub fn withdraw(&mut self, request: RequestId) {
        self.requests.remove(request.0 as usize);
    }

    pub fn reply(&mut self, to: Rank, request: RequestId, reply: Result<Parcel>) {
        match reply {
            _ if to == self.port.status.rank => self.answer(request, reply),
            Ok(mut parcel) => self.port.send_piece(to, Head::new(PieceKind::Reply, request.0.into()), &mut parcel),
            Err(error) => self.port.send_control(to, PieceKind::Refusal, request.0.into(), &error),
        }
    }

    pub fn request(&mut self, message: Outgoing, parcel: &mut Parcel, answer: Answer, site: Site) {
        let request = self.expect_reply(message, answer, site);
        parcel.set_request(request);
        if let Err(error) = self.send(message, parcel) {
            self.answer(request, Err(error));
        }
    }

    /// Whether the flow has credit. Fails if the rank does not exist, or the actor is known to have stopped.
    pub fn has_room(&mut self, to: Address) -> Result<bool> {
        if self.has_stopped(to) {
            return Err(self.undelivered(to));
        }
        Ok(self.flow(to)?.has_room())
    }

    /// Notifies `waiter` when all that is now queued for this actor has been sent.
    pub fn after_backlog(&mut self, to: Address, waiter: Waiter) -> Result<()> {
        self.enlist(to, waiter, Flow::after_backlog)
    }

    /// Whether messages to this actor wait for credit.
    pub fn has_backlog(&mut self, to: Address) -> bool {
        !self.has_stopped(to) && self.flow(to).is_ok_and(|flow| flow.has_backlog())
    }

    /// Notifies `waiter` when the flow to this actor has credit.
    pub fn when_has_credit(&mut self, to: Address, waiter: Waiter) -> Result<()> {
        self.enlist(to, waiter, Flow::when_has_credit)
    }

    fn enlist(&mut self, to: Address, waiter: Waiter, queue: fn(&mut Flow, Waiter)) -> Result<()> {
        match self.has_stopped(to) {
            true => waiter.notify(Err(self.undelivered(to))),
            false => queue(self.flow(to)?, waiter),
        }
        Ok(())
    }

    /// Notifies `waiter` when this actor has stopped.
    pub fn when_stopped(&mut self, to: Address, waiter: Waiter) -> Result<()> {
        if self.has_stopped(to) {
            waiter.notify(Ok(()));
        } else if self.flow(to)?.when_closed(waiter) {
            self.port.send_control(to.rank(), PieceKind::Watch, to.actor.0, &());
        }
        Ok(())
    }

    #[inline]
    fn flow(&mut self, to: Address) -> Result<&mut Flow> {
        let to = self.flow_to(to);
        if self.flows.get(to).is_none() {
            to.place.checked(self.port.status.size)?;
            // If the receiving rank never creates the actor, this declaration lets its error name it.
            if let Some(declaration) = self.names.of_actor(to.actor) {
                self.port.send_control(to.rank(), PieceKind::NameDeclaration, 0, &*declaration);
            }
        }
        Ok(self.flows.get_or_default(to))
    }

    pub fn receive_grant(&mut self, from: Address, amount: u64) {
        if self.has_stopped(from) {
            return;
        }
        let flow = self.flows.get_or_default(from);
        let was_full = !flow.has_room();
        flow.grant(amount, |messages| {
            self.port.counts.sent += messages.record.len() as u64;
            let head = Head::new(PieceKind::Messages, from.actor.0);
            self.port.links.send(from.rank(), head, &messages.record, messages.attachments.take());
        });
        if was_full == flow.has_room() {
            self.port.status.note_room(from, was_full);
        }
    }

    pub fn receive_recall(&mut self, from: Address) {
        let spare = self.flows.get(from).map_or(0, Flow::release);
        self.port.send_control(from.rank(), PieceKind::Release, from.actor.0, &spare);
    }

    /// Whether the flow has credit, or has not been used yet. An element's address is not mapped to its shared flow.
    pub fn is_flow_open(&mut self, to: Address) -> bool {
        self.flows.get(to).is_none_or(|flow| flow.has_room())
    }

    /// Returns the bytes that wait for credit, and the number of requests that have no reply.
    pub fn backlog(&self) -> (u64, u64) {
        (self.flows.iter().map(|(_, flow)| flow.backlog_bytes()).sum(), self.requests.len() as u64)
    }

    /// Takes the requests and flows that remain at the end of a job. Dropping them ends the waits of other threads.
    pub fn abandon(&mut self) -> impl Sized + use<> {
        (std::mem::take(&mut self.requests), std::mem::take(&mut self.flows))
    }

    pub fn stopped(&self, address: Address) -> Error {
        error!(Stopped, "{} stopped before it answered", self.describe(address))
    }

    pub fn undelivered(&self, address: Address) -> Error {
        error!(Undelivered, "{} stopped before it got the message", self.describe(address))
    }

    pub fn describe(&self, address: Address) -> String {
        let rank = self.directories.locate(address);
        if let Some(index) = address.element() {
            return format!("element {index} of {}", self.describe(Address::new(rank, address.actor)));
        }
        match (self.names.of_actor(address.actor), address.actor) {
            (Some(declaration), _) => format!("{} on rank {rank}", declaration.name),
            (None, ActorId::ROUTER) => format!("the members of a section on or behind rank {rank}"),
            (None, ActorId::DEVICE) => format!("the device of rank {rank}"),
            (None, ActorId::SPAWNER | ActorId::METRICS | ActorId::TASKS | ActorId::SHARED) => format!("rank {rank}"),
            (None, _) => format!("an actor on rank {rank}"),
        }
    }
}

/// Messages to the elements of arrays. The module `directory` explains the protocol.
impl Outbound {
    #[inline]
    fn flow_to(&mut self, to: Address) -> Address {
        if to.element().is_none() || self.flows.get(to).is_some() { to } else { self.directories.shared_flow(to) }
    }

    /// Forwards a message that has reached the home rank of an element that lives elsewhere.
    pub fn pass_on(&mut self, message: Outgoing, sender: Rank, parcel: &mut Parcel) -> Result<bool> {
        if self.has_stopped(message.to) {
            self.send_gone(sender, message.to);
            return self.send_to_stopped(message, parcel);
        }
        self.send_to_element(message, sender, parcel)
    }

    fn send_to_element(&mut self, message: Outgoing, sender: Rank, parcel: &Parcel) -> Result<bool> {
        let request = Header::of(&parcel.record).request().filter(|_| message.backpressure == Backpressure::Waits);
        let index = message.to.element().expect("the address of an element");
        let is_urgent = message.to.actor.is_urgent();
        let mut wrapped = Parcel::of_own(&ForElement { index, sender, via: self.port.status.rank, is_urgent, parcel });
        let to = self.flow_to(message.to);
        self.send_or_queue(Outgoing { to, ..message }, &mut wrapped, request)
    }

    /// Tells a sender to pause or resume its messages to an element.
    pub fn send_pause(&mut self, sender: Rank, element: Address, is_paused: bool) {
        self.port.send_control(sender, PieceKind::Pause, 0, &(element, is_paused));
    }

    pub fn receive_pause(&mut self, (element, is_paused): (Address, bool)) {
        if !self.directories.count_pause(element, is_paused) {
            return;
        }
        if is_paused {
            *self.flows.get_or_default(element) = Flow::paused();
        } else {
            let held = self.flows.remove(element).unwrap_or_default();
            self.resume(element, held);
        }
        self.port.status.note_room(element, !is_paused);
    }

    /// Moves what was held for a paused element to the end of the shared flow.
    fn resume(&mut self, element: Address, held: Flow) {
        let shared = self.directories.shared_flow(element);
        self.flows.get_or_default(shared).adopt(held);
        self.receive_grant(shared, 0);
        self.port.wake();
    }

    /// Moves the backlogs of paused elements to their shared flows, and then calls [`Directories::note_moves`].
    pub fn note_moves(&mut self, array: ActorId, moves: &[(Address, Rank)]) -> BTreeSet<Rank> {
        for element in self.directories.paused(array) {
            let held = self.flows.get_or_default(element).take_backlog();
            self.resume(element, held);
        }
        self.directories.note_moves(array, moves)
    }
}

/// Messages to actors that have stopped. An actor's rank tells each sender so, and from then on every call that can
/// return an error does. A message whose caller cannot get an error is *lost*, and the actor's rank counts it.
impl Outbound {
    #[inline]
    pub fn has_stopped(&self, address: Address) -> bool {
        self.knows_stopped && lock(&self.port.status.stopped).contains(address)
    }

    pub fn note_stopped(&mut self, address: Address) {
        self.knows_stopped = true;
        lock(&self.port.status.stopped).insert(address);
    }

    pub fn note_closed(&mut self, array: ActorId) {
        self.knows_stopped = true;
        lock(&self.port.status.stopped).closed.insert(array);
    }

    /// Tells a sender that an actor or an element of this rank has stopped.
    pub fn send_gone(&mut self, sender: Rank, address: Address) {
        if sender == self.port.status.rank {
            self.note_stopped(address);
        }
        self.port.send_control(sender, PieceKind::Gone, 0, &address);
    }

    /// Closes the flow to an actor that has stopped. The receiver refuses or counts the messages that were already
    /// sent.
    pub fn receive_gone(&mut self, address: Address) {
        self.note_stopped(address);
        if address.element().is_some() {
            return;
        }
        self.directories.forget(address.actor);
        let Some(flow) = self.flows.remove(address) else { return };
        self.port.status.note_room(address, true);
        let error = self.undelivered(address);
        flow.close(&error, |unsent| {
            for header in records(&unsent.record) {
                match header.request() {
                    Some(request) => self.answer(request, Err(error.clone())),
                    None => self.note_unsent(address, header.method),
                }
            }
        });
    }

    /// Fails a message to an actor that is known to have stopped, or counts it as lost if no caller waits for it.
    #[cold]
    pub fn send_to_stopped(&mut self, message: Outgoing, parcel: &mut Parcel) -> Result<bool> {
        let header = Header::of(&parcel.record);
        drop(parcel.attachments.take());
        if message.backpressure == Backpressure::Waits || header.request().is_some() {
            return Err(self.undelivered(message.to));
        }
        self.note_unsent(Address::new(self.directories.locate(message.to), message.to.actor), header.method);
        Ok(true)
    }

    fn note_unsent(&mut self, to: Address, method: u16) {
        *self.unsent.entry((to, method)).or_default() += 1;
        self.port.wake();
    }

    #[inline]
    pub fn report_unsent(&mut self) {
        while !self.unsent.is_empty() {
            let ((to, method), count) = self.unsent.pop_first().expect("it is not empty");
            self.port.send_control(to.rank(), PieceKind::Lost, to.actor.0, &(method, count));
        }
    }
}

/// The waits that stall reports list.
impl Outbound {
    /// There may be millions of requests, so those with the same destination, type and call site are reported once.
    pub fn waits(&self, latest: u64) -> impl Iterator<Item = Wait> {
        let mut alike = BTreeMap::new();
        for (_, Request { answer, message, stamp, .. }) in &self.requests {
            if stamp.since <= latest && !answer.is_closed() {
                let first = alike.entry((message.to, message.type_name, stamp.site)).or_insert(*stamp);
                first.since = first.since.min(stamp.since);
            }
        }
        let replies = alike.into_iter().map(|((to, name, _), stamp)| {
            Wait::new(format_args!("sends `{name}`"), stamp, format_args!("the reply from {}", self.describe(to)))
        });
        replies.chain(self.flows.iter().filter_map(move |(to, flow)| {
            let stamp = flow.wanting_credit().filter(|stamp| stamp.since <= latest)?;
            Some(Wait::new("has more to send", stamp, format_args!("credit from {}", self.describe(*to))))
        }))
    }

    pub fn watching(&self) -> impl Iterator<Item = Wait> {
        self.flows.iter().filter_map(|(to, flow)| {
            Some(Wait::new("calls `stopped`", flow.watching()?, self.describe(*to)).with_relevance(Relevance::Expected))
        })
    }
}
