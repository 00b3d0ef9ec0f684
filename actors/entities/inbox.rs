//! An entity's queue of messages, and the snapshot of its state that follows each handler.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use actix::{ActorContext, ActorState, AsyncContext, Context};

use super::replies::{HeldReplies, Outcomes};
use super::state_form::EncodeState;
use crate::base::{Error, Rank};
use crate::bridge::{ActorType, Header, ListedMessage, Parcel};
use crate::rank::RankState;
use crate::remote::{Delivery, Drained, Hostable, MessageSource, ReplyHolder, Responder};

/// What the entities of one name share on a rank.
pub(super) struct EntityKind {
    pub rank_state: Rc<RankState>,
    /// The entities' name as errors show it: `entities "accounts"`.
    pub label: String,
    pub of: ActorType,
    pub encode: EncodeState,
    /// Each entity's responder is a sibling of this one.
    pub responder: Responder,
    /// The buffer for the next snapshot.
    pub spare: RefCell<Parcel>,
    /// About the memory that the queued messages of all these entities take.
    pub queued_bytes: Cell<u64>,
}

/// A queued message counts as an unfinished handler of the mailbox that it came through. That bounds all queues
/// together.
pub(super) struct QueuedMessage {
    pub sender: Rank,
    pub header: Header,
    parcel: Parcel,
    mailbox: Arc<Responder>,
    weight: u64,
}

impl QueuedMessage {
    /// `parcel` is the message inside the delivery.
    pub fn new(delivery: &Delivery<'_>, parcel: Parcel) -> Self {
        let mailbox = delivery.responder.clone();
        let header = Header::of(&parcel.record).asking(delivery.header.request());
        Self { sender: delivery.sender, header, weight: mailbox.unfinished.add(parcel.cost()), parcel, mailbox }
    }

    fn bytes(&self) -> u64 {
        self.parcel.cost() + 2 * size_of::<Self>() as u64
    }

    pub fn is_urgent(&self) -> bool {
        ListedMessage::is_urgent(self.header.method)
    }
}

impl Drop for QueuedMessage {
    fn drop(&mut self) {
        if self.mailbox.unfinished.remove(self.weight) {
            self.mailbox.handle.send_command(Box::new(self.mailbox.resume_later()));
        }
    }
}

/// What one poll of an entity's context may do, and what it has done.
#[derive(Default)]
pub(super) struct PollState {
    /// How many more messages may be handled.
    pub budget: Cell<u32>,
    /// Asks for a snapshot even if no message is handled.
    pub wants_snapshot: Cell<bool>,
    /// How often actix has polled the pump. It does so again when a handler has added a future.
    pub drains: Cell<u32>,
    /// Whether the context is in `ctx.wait`.
    pub is_waiting: Cell<bool>,
    /// Whether the last snapshot was taken after the actor had asked to stop.
    pub has_last_snapshot: Rc<Cell<bool>>,
    /// Whether this instance has taken any message.
    pub has_taken: Cell<bool>,
    /// Why a snapshot has failed.
    pub failure: Cell<Option<Error>>,
}

pub(super) struct EntityInbox {
    pub kind: Rc<EntityKind>,
    /// The urgent messages come first.
    queue: RefCell<VecDeque<QueuedMessage>>,
    /// Each unfinished handler has a clone of the responder.
    replies: RefCell<(Arc<Responder>, Arc<HeldReplies>)>,
    /// The last snapshot, or `None` before the entity has a state.
    pub state: RefCell<Option<Parcel>>,
    /// The outcomes that the last snapshot covers.
    pub covered: RefCell<Outcomes>,
    pub poll: PollState,
}

fn new_replies(kind: &EntityKind, waker: Waker) -> (Arc<Responder>, Arc<HeldReplies>) {
    let held = HeldReplies::new(&kind.responder.handle, kind.of, waker);
    let mut responder = kind.responder.sibling();
    responder.holder = Some(held.clone());
    (Arc::new(responder), held)
}

impl EntityInbox {
    pub fn new(kind: &Rc<EntityKind>, state: Option<Parcel>, waker: Waker) -> Self {
        Self {
            kind: kind.clone(),
            queue: RefCell::default(),
            replies: new_replies(kind, waker).into(),
            state: state.into(),
            covered: RefCell::default(),
            poll: PollState::default(),
        }
    }

    pub fn push(&self, message: QueuedMessage) {
        self.kind.responder.meters.add_queued(1);
        self.kind.queued_bytes.update(|bytes| bytes + message.bytes());
        let queue = &mut *self.queue.borrow_mut();
        match message.is_urgent() {
            true => queue.insert(queue.partition_point(QueuedMessage::is_urgent), message),
            false => queue.push_back(message),
        }
    }

    fn pop(&self) -> Option<QueuedMessage> {
        let message = self.queue.borrow_mut().pop_front()?;
        self.kind.responder.meters.add_queued(-1);
        self.kind.queued_bytes.update(|bytes| bytes - message.bytes());
        Some(message)
    }

    pub fn has_queued(&self) -> bool {
        !self.queue.borrow().is_empty()
    }

    pub fn has_unfinished_handlers(&self) -> bool {
        Arc::strong_count(&self.replies.borrow().0) > 1
    }

    pub fn set_running(&self, is_running: bool) {
        self.replies.borrow().1.set_running(is_running);
    }

    /// Lets the last snapshot cover all replies so far.
    pub fn cover_replies(&self) {
        self.replies.borrow().1.move_to(&mut self.covered.borrow_mut());
    }

    /// Fails the queued messages.
    pub fn refuse_queued(&self, error: &Error) {
        let EntityKind { rank_state, of, .. } = &*self.kind;
        let mut lost = Outcomes::default();
        while let Some(message) = self.pop() {
            match message.header.request() {
                Some(request) => rank_state.bridge().outbound.reply(message.sender, request, Err(error.clone())),
                None => lost.add_unanswered(message.header.method, 1),
            }
        }
        lost.fail(&rank_state.handle, *of, error);
    }

    /// Fails the requests that no snapshot covers, also those whose handlers are unfinished.
    pub fn void_replies(&self, error: &Error, waker: Waker) {
        let (responder, held) = self.replies.replace(new_replies(&self.kind, waker));
        responder.note_end(Some(error));
        held.void(error);
    }

    fn snapshot<A: Hostable>(&self, actor: &A, context: &mut Context<A>) {
        let spare = &mut *self.kind.spare.borrow_mut();
        let state = &mut *self.state.borrow_mut();
        if let Err(error) = (self.kind.encode)(actor, state.as_ref(), spare) {
            self.poll.budget.set(0);
            return self.poll.failure.set(Some(error));
        }
        let state = state.get_or_insert_default();
        // A copy keeps the spare buffer's capacity, which is that of the largest state, out of every other entity.
        state.record.clone_from(&spare.record);
        state.attachments = spare.attachments.take();
        self.cover_replies();
        if matches!(context.state(), ActorState::Stopping | ActorState::Stopped) {
            let is_last = self.poll.has_last_snapshot.clone();
            is_last.set(true);
            // actix polls this only if `stopping` lets the actor go on.
            context.wait(actix::fut::wrap_future(async move { is_last.set(false) }));
        }
    }
}

impl MessageSource for EntityInbox {
    fn drain<A: Hostable>(&self, actor: &mut A, context: &mut Context<A>) -> Drained {
        let poll = &self.poll;
        poll.drains.update(|drains| drains + 1);
        if poll.wants_snapshot.take() {
            self.snapshot(actor, context);
        }
        while poll.budget.get() > 0 && !context.waiting() {
            let Some(message) = self.pop() else { break };
            poll.budget.update(|budget| budget - 1);
            poll.has_taken.set(true);
            let QueuedMessage { sender, header, ref parcel, .. } = message;
            let (responder, held) = &*self.replies.borrow();
            let unfinished = Arc::strong_count(responder);
            Delivery::new(responder, sender, header, parcel).guarded(|delivery| actor.dispatch(context, delivery));
            if header.request().is_none() && Arc::strong_count(responder) == unfinished {
                held.hold_unanswered(header.method);
            }
            self.snapshot(actor, context);
        }
        poll.is_waiting.set(context.waiting());
        Drained::All
    }

    fn note_end(&self, panic: Option<&Error>) {
        panic.inspect(|_| self.kind.responder.count_restart());
    }
}
