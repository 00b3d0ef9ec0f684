//! Messages on their way out: flows, requests and their answers.

use bytesize::ByteSize;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::flow::{Backpressure, Flow, Waiter};
use crate::base::{Error, Rank, Result, error};
use crate::bridge::codec::{Header, Parcel};
use crate::bridge::state::Bridge;
use crate::bridge::wire::{ActorId, Address, Head, PieceKind, RequestId};
use crate::observe::{Activity, Site, Stamp};

/// Where the reply to a request goes.
pub(crate) type Answer = oneshot::Sender<Result<Parcel>>;

/// A request that has no answer yet.
pub(crate) struct Request {
    pub answer: Answer,
    pub message: Outgoing,
    pub stamp: Stamp,
    /// Only if the rank is recorded.
    start: Option<Instant>,
}

/// What the bridge needs to know of a message, beside its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
    pub to: Address,
    pub type_name: &'static str,
    pub backpressure: Backpressure,
}

impl Bridge {
    /// Puts a message in its flow. True if it has left; otherwise it is queued.
    #[inline(always)]
    pub fn send(&mut self, message: Outgoing, parcel: &mut Parcel) -> Result<bool> {
        if !self.is_recorded && self.join_burst(message.to, parcel) {
            Ok(true)
        } else if self.has_stopped(message.to) {
            self.send_to_stopped(message, parcel)
        } else if message.to.element().is_some() {
            self.send_to_element(message, self.handle.rank, parcel)
        } else {
            self.send_or_queue(message, parcel, Header::of(&parcel.record).request())
        }
    }

    /// Most messages of a burst need nothing but to be put after the one before.
    #[inline(always)]
    fn join_burst(&mut self, to: Address, parcel: &Parcel) -> bool {
        let cost = Header::cost_of(parcel.record.len());
        let Some(flow) = self.flows.get(to).filter(|flow| flow.has_room_after(cost)) else { return false };
        let joined = parcel.attachments.is_empty() && self.links.join_burst(to, &parcel.record);
        if joined {
            flow.spend(cost);
            self.counts.sent += parcel.record.len() as u64;
        }
        joined
    }

    /// `request` is this rank's, if the message has one.
    pub(crate) fn send_or_queue(
        &mut self,
        message: Outgoing,
        parcel: &mut Parcel,
        request: Option<RequestId>,
    ) -> Result<bool> {
        if let Some(recorder) = self.handle.recorder() {
            recorder.sent(&message.type_name, (self.handle.rank, self.locate(message.to), message.to.actor));
        }
        let flow = self.flow(message.to)?;
        if flow.has_room() {
            flow.spend(parcel.cost());
            if !flow.has_room() {
                self.handle.note_room(message.to, false);
            }
            self.send_piece(message.to.rank, Head::new(PieceKind::Messages, message.to.actor.0), parcel);
            return Ok(true);
        }
        self.queue(message, parcel, request).map(|()| false)
    }

    fn queue(&mut self, message: Outgoing, parcel: &mut Parcel, request: Option<RequestId>) -> Result<()> {
        let limit = self.handle.job.settings.queue_limit;
        let flow = self.flows.get_or_default(message.to);
        let is_over = match message.backpressure {
            Backpressure::GoesOn => flow.excess() > limit,
            Backpressure::Waits => {
                flow.is_abandoned(limit, |request| self.requests[request.0 as usize].answer.is_closed())
            }
            Backpressure::Unlimited => false,
        };
        if is_over {
            return Err(self.overflow(message));
        }
        flow.queue(parcel, message.backpressure, request);
        Ok(())
    }

    pub(crate) fn overflow(&self, Outgoing { to, type_name, backpressure }: Outgoing) -> Error {
        let (limit, receiver) = (ByteSize(self.handle.job.settings.queue_limit), self.describe(to));
        match backpressure {
            Backpressure::GoesOn => error!(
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

    pub fn request(&mut self, message: Outgoing, parcel: &mut Parcel, answer: Answer, site: Site) {
        let request = self.expect_reply(message, answer, site);
        parcel.set_request(request);
        if let Err(error) = self.send(message, parcel) {
            self.answer(request, Err(error));
        }
    }

    pub fn expect_reply(&mut self, message: Outgoing, answer: Answer, site: Site) -> RequestId {
        let (stamp, start) = (self.handle.clock.stamp(site), self.handle.start_span());
        RequestId(self.requests.insert(Request { answer, message, stamp, start }) as u32)
    }

    pub(crate) fn answer(&mut self, request: RequestId, reply: Result<Parcel>) {
        let Request { answer, message, start, .. } = self.requests.remove(request.0 as usize);
        self.handle.end_span(start, Activity::Wait, format_args!("the reply to {}", message.type_name));
        let _may_have_left = answer.send(reply);
    }

    /// An error if the actor does not exist, or is known to have stopped.
    pub fn has_room(&mut self, to: Address) -> Result<bool> {
        if self.has_stopped(to) {
            return Err(self.undelivered(to));
        }
        Ok(self.flow(to)?.has_room() && !self.gate.is_full(to))
    }

    /// Tells `waiter` when all that is now queued for this actor has left.
    pub fn after_backlog(&mut self, to: Address, waiter: Waiter) -> Result<()> {
        self.enlist(to, waiter, Flow::after_backlog)
    }

    /// Whether messages to this actor wait for credit.
    pub fn has_backlog(&mut self, to: Address) -> bool {
        !self.has_stopped(to) && self.flow(to).is_ok_and(|flow| flow.has_backlog())
    }

    /// Tells `waiter` when a message to this actor would leave at once.
    pub fn when_roomy(&mut self, to: Address, waiter: Waiter) -> Result<()> {
        self.enlist(to, waiter, Flow::when_roomy)
    }

    fn enlist(&mut self, to: Address, waiter: Waiter, queue: fn(&mut Flow, Waiter)) -> Result<()> {
        match self.has_stopped(to) {
            true => waiter.tell(Err(self.undelivered(to))),
            false => queue(self.flow(to)?, waiter),
        }
        Ok(())
    }

    /// Tells `waiter` when this actor has stopped.
    pub fn when_stopped(&mut self, to: Address, waiter: Waiter) -> Result<()> {
        if self.has_stopped(to) {
            waiter.tell(Ok(()));
        } else if self.flow(to)?.when_closed(waiter) {
            self.send_control(to.rank, PieceKind::Watch, to.actor.0, &());
        }
        Ok(())
    }

    #[inline]
    fn flow(&mut self, to: Address) -> Result<&mut Flow> {
        let to = self.flow_to(to);
        if self.flows.get(to).is_none() {
            Rank::checked(to.rank.0, self.handle.size)?;
            // If the receiver never creates the thing, this is how it can say which.
            if let Some(description) = self.names.of_actor(to.actor) {
                self.send_control(to.rank, PieceKind::NameDeclaration, 0, &*description);
            }
        }
        Ok(self.flows.get_or_default(to))
    }

    pub(crate) fn receive_grant(&mut self, from: Address, amount: u64) {
        if self.has_stopped(from) {
            return;
        }
        let flow = self.flows.get_or_default(from);
        let was_full = !flow.has_room();
        flow.grant(amount, |messages| {
            self.counts.sent += messages.record.len() as u64;
            let head = Head::new(PieceKind::Messages, from.actor.0);
            self.links.send(from.rank, head, &messages.record, messages.attachments.take());
        });
        if was_full == flow.has_room() {
            self.handle.note_room(from, was_full);
        }
    }

    pub(crate) fn receive_recall(&mut self, from: Address) {
        let spare = self.flows.get(from).map_or(0, Flow::release);
        self.send_control(from.rank, PieceKind::Release, from.actor.0, &spare);
    }

    pub(crate) fn stopped(&self, address: Address) -> Error {
        error!(Stopped, "{} stopped before it answered", self.describe(address))
    }

    pub(crate) fn undelivered(&self, address: Address) -> Error {
        error!(Undelivered, "{} stopped before it got the message", self.describe(address))
    }

    pub(crate) fn describe(&self, address: Address) -> String {
        if let Some(index) = address.element() {
            return format!("element {index} of {}", self.describe(Address { rank: self.locate(address), ..address }));
        }
        match self.names.of_actor(address.actor) {
            None if address.actor == ActorId::ROUTER => {
                format!("the members of a section on or behind rank {}", address.rank)
            }
            None if address.actor == ActorId::DEVICE => format!("the device of rank {}", address.rank),
            None if address.actor == ActorId::SPAWNER => format!("rank {}", address.rank),
            Some(description) => format!("{} on rank {}", description.name, address.rank),
            None => format!("an actor on rank {}", address.rank),
        }
    }
}
