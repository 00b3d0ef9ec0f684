//! Delivers the messages of an inbox to their actor, and returns their credit.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use actix::Actor;
use tokio::time::Instant;

use super::delivery::{Batch, Delivery, Pausing};
use super::responder::Responder;
use crate::base::Rank;
use crate::bridge::{
    ActorId, ActorType, AnyThread, FlowId, Inbound, Inbox, Popped, RankThreadOnly, RequestId, Sharing, UNPUBLISH,
};
use crate::rank::{Hold, RankState};

/// A time slice ends after this many messages or after `DRAIN_TIME`, so that other actors can run.
const DRAIN_MESSAGES: u32 = 4096;

const DRAIN_TIME: Duration = Duration::from_micros(200);

/// Why a drain has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drained {
    /// No message is left, and the actor is not in `ctx.wait`.
    All,
    /// The time slice is over or the actor has paused, so it must be drained again.
    Some,
    /// The actor has too many unfinished handlers, and is woken when one ends. An array's element also reports this
    /// while it is in `ctx.wait`.
    Saturated,
    /// The address has ended, and the inbox must never be drained again.
    Unpublished,
}

/// Calls the handler of a message. [`remote!`](crate::remote!) writes this function for each actor.
pub trait Dispatch<A: Actor>: Fn(&mut A, &mut A::Context, &mut Delivery<'_>) {}
impl<A: Actor, F: Fn(&mut A, &mut A::Context, &mut Delivery<'_>)> Dispatch<A> for F {}

/// The reading side of an actor's [`Inbox`]. This is separate from the actix mailbox, which holds local messages.
pub(crate) struct Mailbox<S: Sharing = RankThreadOnly> {
    inbox: Arc<Inbox<S>>,
    pub responder: Arc<Responder>,
    /// The mailbox of the urgent messages, which is drained before each message of this one.
    pub urgent: Option<Arc<Self>>,
}

type InboxOf<S> = fn(&mut Inbound, ActorId) -> Arc<Inbox<S>>;

impl Mailbox {
    /// Returns the mailbox of a hosted actor. A trace adds `suffix` to the names of its handlers.
    pub fn new(rank_state: &RankState, actor: ActorId, of: ActorType, suffix: impl Display) -> Self {
        Self::of_kind(rank_state, Inbound::hosted_inbox, actor, of, suffix)
    }

    /// Adds a mailbox for urgent messages, if one is needed.
    pub fn with_urgent(self, rank_state: &RankState, is_needed: bool) -> Self {
        self.with_urgent_of_kind(rank_state, Inbound::hosted_inbox, is_needed)
    }
}

impl Mailbox<AnyThread> {
    pub fn published(rank_state: &RankState, actor: ActorId, of: ActorType) -> Self {
        Self::of_kind(rank_state, Inbound::published_inbox, actor, of, "")
    }
}

impl<S: Sharing> Mailbox<S> {
    fn of_kind(
        rank_state: &RankState,
        inbox_of: InboxOf<S>,
        actor: ActorId,
        of: ActorType,
        suffix: impl Display,
    ) -> Self {
        let handle = &rank_state.handle;
        let inbox = inbox_of(&mut rank_state.bridge().inbound, actor);
        let mut responder = Responder::new(handle, actor, of, S::IS_SHARED, inbox.unfinished.clone());
        responder.trace_suffix = handle.is_traced().then(|| suffix.to_string());
        let mailbox = Self { inbox, responder: Arc::new(responder), urgent: None };
        mailbox.with_urgent_of_kind(rank_state, inbox_of, of.has_urgent())
    }

    fn with_urgent_of_kind(self, rank_state: &RankState, inbox_of: InboxOf<S>, is_needed: bool) -> Self {
        let urgent = is_needed.then(|| {
            let mut responder = self.responder.sibling();
            responder.actor = responder.actor.urgent();
            let inbox = inbox_of(&mut rank_state.bridge().inbound, responder.actor);
            responder.unfinished = inbox.unfinished.clone();
            Arc::new(Self { inbox, responder: Arc::new(responder), urgent: None })
        });
        Self { urgent, ..self }
    }

    /// Returns the responders of this mailbox and of the urgent one.
    pub fn responders(&self) -> impl Iterator<Item = &Responder> {
        [self].into_iter().chain(self.urgent.as_deref()).map(|mailbox| &*mailbox.responder)
    }

    /// Tells the bridge that the actor has stopped. A command does so, since the caller may be a `Drop` that runs while
    /// the bridge is borrowed.
    pub fn actor_stopped(&self) {
        let actor = self.responder.actor;
        self.responder.handle.send_command(Box::new(move |bridge| bridge.inbound.detach(&mut bridge.outbound, actor)));
    }

    /// Handles messages for one time slice.
    #[inline]
    pub fn drain<A: Actor<Context: Pausing>>(
        &self,
        actor: &mut A,
        context: &mut A::Context,
        dispatch: impl Dispatch<A>,
    ) -> Drained {
        let responder = &self.responder;
        // The credit is returned before the reader lets the rank fall idle.
        let mut reader = self.inbox.reader();
        let mut pending = PendingCredit::new(responder);
        let unfinished = &*responder.unfinished;
        let mut count = 0_u32;
        let mut start = None;
        loop {
            if let Some(urgent) = &self.urgent {
                start.get_or_insert_with(Instant::now);
                if urgent.drain_first(actor, context, &dispatch) == Drained::Some {
                    return Drained::Some;
                }
            }
            if context.is_pausing() {
                return Drained::Some;
            }
            if !reader.has_next() {
                return Drained::All;
            }
            if unfinished.is_full() {
                unfinished.note_refusal(responder.handle.clock.now());
                return Drained::Saturated;
            }
            // The clock is read at doubling intervals, and never for a lone message, unless an urgent one may come.
            if count.is_power_of_two() || self.urgent.is_some() {
                let now = Instant::now();
                if count == DRAIN_MESSAGES || now - *start.get_or_insert(now) > DRAIN_TIME {
                    self.end_slice();
                    return Drained::Some;
                }
            }
            let Popped { sender, header, record, attachments, following } =
                reader.pop().expect("the inbox has a message");
            pending.add(sender, header.cost() + attachments.size());
            if header.method == UNPUBLISH {
                // The inbox stays awake until it is shut, so nothing wakes the actor for what is left.
                self.actor_stopped();
                return Drained::Unpublished;
            }
            pending.reply = header.request();
            // A batch ends before the clock is next read.
            let next_reading = (count + 1).next_power_of_two();
            let left = Cell::new(next_reading - count - 1);
            let batch = Batch { following, unfinished, credit: &pending.credit, left: &left };
            let is_plain = pending.reply.is_none() && header.attachments() == 0 && self.urgent.is_none();
            let batch = is_plain.then_some(&batch);
            dispatch(
                actor,
                context,
                &mut Delivery { responder, sender, header, record, attachments, immediate: None, batch },
            );
            count = next_reading - left.get();
            pending.reply = None;
        }
    }

    #[inline(never)]
    fn drain_first<A: Actor<Context: Pausing>>(
        &self,
        actor: &mut A,
        context: &mut A::Context,
        dispatch: &dyn Dispatch<A>,
    ) -> Drained {
        self.drain(actor, context, dispatch)
    }

    /// Lets messages arrive between two time slices. A progress loop that rests would wait for the thread to be idle.
    #[cold]
    fn end_slice(&self) {
        match self.responder.handle.rank_state() {
            Some(rank_state) if self.urgent.is_some() => rank_state.poll(),
            Some(rank_state) => rank_state.bridge().port().wake(),
            None => {}
        }
    }

    /// Like [`Self::drain`], for one thread of a pool. No lock is held while a handler runs.
    ///
    /// An inbox that is awake has exactly one envelope in flight. A thread that gets the envelope and finds a message
    /// requests the next envelope before it runs the handler, so that an idle thread can take the next message
    /// meanwhile.
    pub fn drain_shared<A: Actor<Context: Pausing>>(
        &self,
        actor: &mut A,
        context: &mut A::Context,
        dispatch: impl Dispatch<A>,
    ) {
        let responder = &self.responder;
        let _hold = Hold::new(&responder.handle);
        let mut pending = PendingCredit::new(responder);
        let start = Instant::now();
        let mut record = Vec::new();
        for has_envelope in std::iter::once(true).chain(std::iter::repeat(false)) {
            let Some((sender, header, attachments)) = self.inbox.take_one(has_envelope, &mut record) else { break };
            pending.add(sender, header.cost() + attachments.size());
            if header.method == UNPUBLISH {
                return self.actor_stopped();
            }
            if has_envelope {
                responder.handle.with_bridge(responder.resume_later());
            }
            dispatch(
                actor,
                context,
                &mut Delivery { responder, sender, header, record: &record, attachments, immediate: None, batch: None },
            );
            if context.is_pausing() || start.elapsed() > DRAIN_TIME {
                break;
            }
        }
    }
}

/// The credit that a drain has yet to return to the sender of its latest messages. Dropping this returns the credit,
/// and fails the request of a handler that has panicked.
struct PendingCredit<'a> {
    responder: &'a Responder,
    sender: Rank,
    credit: Cell<u64>,
    reply: Option<RequestId>,
}

impl<'a> PendingCredit<'a> {
    #[inline]
    fn new(responder: &'a Responder) -> Self {
        Self { responder, sender: Rank::ROOT, credit: Cell::new(0), reply: None }
    }

    #[inline]
    fn add(&mut self, sender: Rank, cost: u64) {
        if sender != self.sender {
            self.return_credit();
            self.sender = sender;
        }
        *self.credit.get_mut() += cost;
    }

    #[inline]
    fn return_credit(&mut self) {
        if let cost @ 1.. = self.credit.take() {
            let flow = FlowId { sender: self.sender, actor: self.responder.actor };
            self.responder.handle.with_bridge(move |bridge| bridge.inbound.handled(&mut bridge.outbound, flow, cost));
        }
    }
}

impl Drop for PendingCredit<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.reply.is_some() {
            self.responder.refuse_panicked(self.sender, self.reply);
        }
        self.return_credit();
    }
}
