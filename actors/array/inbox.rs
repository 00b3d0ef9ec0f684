//! An element's queue of messages, and the state that the elements of an array share on one rank.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use actix::{ActorContext, AsyncContext, Context};
use tokio::sync::oneshot;

use super::layout::ArrayLayout;
use crate::actors::multicast::ElementAddresses;
use crate::base::{Error, Rank};
use crate::bridge::{ActorType, Header, PROBE, Parcel, RequestId, UNPUBLISH, Unfinished, WATCH};
use crate::observe::{ActorMeters, Stamp};
use crate::rank::{Hold, RankState};
use crate::remote::{Delivery, Drained, ImmediateReply, MessageSource, Remote, Responder, actor_type};

/// Backpressure is per element: its senders are told to pause once more than this many bytes are queued for it, and to
/// resume at half of that.
const PAUSE_AT: u64 = 32 << 10;
/// The length of a time slice, unless an urgent message may come.
const SLICE_MESSAGES: u32 = 16;
/// An element may have this many unfinished handlers even while those of its array have reached their limit. Each may
/// be waiting for a message of its own.
const UNFINISHED: usize = 64;

/// A message's payload. All local members of a multicast share one.
pub(crate) struct SharedMessage {
    pub sender: Rank,
    pub parcel: Parcel,
    pub is_multicast: bool,
    pub is_urgent: bool,
    /// This sender is dropped when the last member has taken the message, which signals progress.
    pub _taken: Option<oneshot::Sender<()>>,
}

pub(crate) struct QueuedMessage {
    pub post: Rc<SharedMessage>,
    pub request: Option<RequestId>,
}

impl QueuedMessage {
    /// Returns the bytes that count for the element's backpressure. A multicast counts against its stream's window
    /// instead.
    fn cost(&self) -> u64 {
        if self.post.is_multicast { 0 } else { self.post.parcel.cost() }
    }

    #[inline]
    pub fn method(&self) -> u16 {
        Header::of(&self.post.parcel.record).method
    }

    pub fn header(&self) -> Header {
        Header::of(&self.post.parcel.record).asking(self.request)
    }

    pub fn is_urgent(&self) -> bool {
        self.post.is_urgent
    }

    /// Returns a copy that can be forwarded to this element alone.
    pub fn parcel(&self) -> Parcel {
        let mut parcel = self.post.parcel.clone();
        self.request.inspect(|&request| parcel.set_request(request));
        parcel
    }
}

/// The multicast that idle elements are being [called](super::element::ArrayElement::call) with, and the last reply.
#[derive(Default)]
pub(crate) struct Call {
    pub message: Option<(Rc<SharedMessage>, Header)>,
    pub reply: ImmediateReply,
}

/// The state that the elements of an array share on one rank.
pub(crate) struct ArrayShared {
    pub rank_state: Rc<RankState>,
    pub layout: Rc<ArrayLayout>,
    /// The responder for elements that have no unfinished handler. A handler that replies later keeps a clone, so the
    /// reference count reveals it. Its element then keeps that responder, and a new spare is made.
    pub spare: RefCell<Arc<Responder>>,
    /// The number of elements that have messages left or are in a handler's `ctx.wait`, and one hold for them all.
    awake: RefCell<(usize, Option<Hold>)>,
    pub element_type: ActorType,
    meters: Arc<ActorMeters>,
    /// An element handles at most this many messages in one time slice.
    slice_messages: u32,
    pub unfinished: Arc<Unfinished>,
    /// The elements that wait for unfinished handlers to end, and how many handlers had ended when the first of those
    /// elements began to wait.
    pub saturated: RefCell<(BTreeSet<usize>, u64)>,
    /// Whether any element has taken a message since this was last cleared.
    pub has_handed: Cell<bool>,
    pub call: RefCell<Call>,
    /// Whether the element that is being polled has yet to take the message of the call.
    pub is_call_pending: Cell<bool>,
    /// Whether anything uses the time that each element takes: load balancing, or a trace.
    pub is_timed: bool,
    /// Set while the array is being closed.
    pub closing: Cell<Option<Stamp>>,
}

impl ArrayShared {
    pub fn new<A: Remote>(rank_state: &Rc<RankState>, layout: ArrayLayout, is_movable: bool) -> Self {
        let unfinished = Arc::new(Unfinished::new(rank_state.handle.queue_limit));
        // The responder has no trace suffix, since a trace records the elements' time slices and not each handler.
        let spare = Responder::new(&rank_state.handle, layout.actor, actor_type::<A>(), false, unfinished.clone());
        Self {
            rank_state: rank_state.clone(),
            meters: spare.meters.clone(),
            slice_messages: if actor_type::<A>().has_urgent() { 1 } else { SLICE_MESSAGES },
            spare: RefCell::new(Arc::new(spare)),
            layout: Rc::new(layout),
            awake: Default::default(),
            element_type: actor_type::<A>(),
            unfinished,
            saturated: Default::default(),
            has_handed: Default::default(),
            call: Default::default(),
            is_call_pending: Default::default(),
            is_timed: is_movable || rank_state.handle.is_traced(),
            closing: Default::default(),
        }
    }

    pub fn is_at_work(&self) -> bool {
        self.awake.borrow().0 > 0 || self.unfinished.weight() > 0
    }
}

/// State that few elements need, which is boxed to keep the others small.
#[derive(Default)]
pub(crate) struct ElementExtras {
    /// The ranks that have been told to pause, each with whether that concerns its urgent messages.
    pub paused: Vec<(Rank, bool)>,
    /// The requests that wait for the element to stop.
    pub watchers: Vec<(Rank, RequestId)>,
    /// Each of the element's unfinished handlers has a clone of this.
    responder: Option<Arc<Responder>>,
}

pub(crate) struct ElementInbox {
    pub common: Rc<ArrayShared>,
    pub index: usize,
    /// The urgent messages come first.
    queue: RefCell<VecDeque<QueuedMessage>>,
    /// The cost of the other queued messages, and that of the urgent ones.
    bytes: [Cell<u64>; 2],
    extras: Cell<Option<Box<ElementExtras>>>,
    /// The number of messages handled in the current time slice.
    pub handled: Cell<u32>,
    is_awake: Cell<bool>,
}

impl ElementInbox {
    pub fn new(common: Rc<ArrayShared>, index: usize) -> Self {
        let queue = RefCell::default();
        Self {
            common,
            index,
            queue,
            bytes: Default::default(),
            extras: None.into(),
            handled: 0.into(),
            is_awake: false.into(),
        }
    }

    /// Whether the element has no message left, and is not in a handler's `ctx.wait`.
    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.is_awake.get()
    }

    pub fn with_extras<R>(&self, work: impl FnOnce(&mut ElementExtras) -> R) -> R {
        self.extras.set(Some(self.extras.take().unwrap_or_default()));
        self.if_extras(work).expect("they were just made")
    }

    /// Calls `work` only if the element has extras, and drops them once they are not needed.
    #[inline(always)]
    fn if_extras<R>(&self, work: impl FnOnce(&mut ElementExtras) -> R) -> Option<R> {
        self.extras.take().map(|extras| self.use_extras(extras, work))
    }

    #[inline(never)]
    fn use_extras<R>(&self, mut extras: Box<ElementExtras>, work: impl FnOnce(&mut ElementExtras) -> R) -> R {
        let result = work(&mut extras);
        extras.responder.take_if(|responder| Arc::strong_count(responder) == 1);
        let is_needed = !(extras.paused.is_empty() && extras.watchers.is_empty() && extras.responder.is_none());
        self.extras.set(is_needed.then_some(extras));
        result
    }

    /// Queues a message, and pauses `from` if the queue is too long. `from` is the rank that the message last came
    /// from, which differs from its sender if it was forwarded.
    pub fn push(&self, entry: QueuedMessage, from: Option<Rank>) {
        let is_urgent = entry.is_urgent();
        let bytes = self.count_in(&entry);
        let queue = &mut *self.queue.borrow_mut();
        match is_urgent {
            true => queue.insert(queue.partition_point(QueuedMessage::is_urgent), entry),
            false => queue.push_back(entry),
        }
        let flow = from.filter(|_| bytes > PAUSE_AT).map(|from| (from, is_urgent));
        if let Some(flow) = flow.filter(|flow| self.with_extras(|extras| !extras.paused.contains(flow))) {
            self.with_extras(|extras| extras.paused.push(flow));
            self.notify_sender(flow, true);
        }
    }

    /// Puts a message before those of its urgency that are queued.
    pub fn push_older(&self, entry: QueuedMessage) {
        self.count_in(&entry);
        let queue = &mut *self.queue.borrow_mut();
        queue.insert(if entry.is_urgent() { 0 } else { queue.partition_point(QueuedMessage::is_urgent) }, entry);
    }

    /// Accounts for a message that joins the queue, and returns the cost of all that have its urgency.
    fn count_in(&self, entry: &QueuedMessage) -> u64 {
        self.set_awake(true);
        self.common.meters.add_queued(1);
        let bytes = &self.bytes[usize::from(entry.is_urgent())];
        bytes.update(|bytes| bytes + entry.cost());
        bytes.get()
    }

    fn notify_sender(&self, (sender, is_urgent): (Rank, bool), is_paused: bool) {
        let address = self.common.layout.address(self.index).urgent_if(is_urgent);
        self.common.rank_state.bridge().outbound.send_pause(sender, address, is_paused);
    }

    /// Lets the senders resume whose part of the queue has become short.
    fn unpause(&self) {
        let is_short = |flow: &mut (Rank, bool)| self.bytes[usize::from(flow.1)].get() <= PAUSE_AT / 2;
        if let Some(resumed) = self.if_extras(|extras| Vec::from_iter(extras.paused.extract_if(.., is_short))) {
            resumed.into_iter().for_each(|flow| self.notify_sender(flow, false));
        }
    }

    /// Empties the queue, and lets its paused senders resume.
    pub fn take_all(&self) -> VecDeque<QueuedMessage> {
        self.bytes.iter().for_each(|bytes| bytes.set(0));
        self.set_awake(false);
        self.unpause();
        self.common.meters.add_queued(-(self.queue.borrow().len() as i64));
        self.queue.take()
    }

    fn set_awake(&self, is_awake: bool) {
        if self.is_awake.replace(is_awake) == is_awake {
            return;
        }
        let (count, hold) = &mut *self.common.awake.borrow_mut();
        *count = if is_awake { *count + 1 } else { *count - 1 };
        *hold = (*count > 0).then(|| hold.take().unwrap_or_else(|| Hold::new(&self.common.rank_state.handle)));
    }

    pub fn unfinished_handlers(&self) -> usize {
        let clones = self.if_extras(|extras| extras.responder.as_ref().map(Arc::strong_count));
        clones.flatten().map_or(0, |clones| clones - 1)
    }

    /// Whether the next message has to wait for unfinished handlers. If so, the element is woken when one has ended.
    fn is_saturated(&self) -> bool {
        let ArrayShared { rank_state, unfinished, saturated, .. } = &*self.common;
        let is_saturated =
            unfinished.is_full() && !self.queue.borrow().is_empty() && self.unfinished_handlers() >= UNFINISHED;
        if is_saturated {
            unfinished.note_refusal(rank_state.handle.clock.now());
            let (indices, ended) = &mut *saturated.borrow_mut();
            if indices.is_empty() {
                *ended = unfinished.ended();
            }
            indices.insert(self.index);
        }
        is_saturated
    }

    /// Describes the element for a stall report, completing "element 3 ...". Returns `None` if it has nothing to do.
    pub fn describe_work(&self) -> Option<String> {
        let next = self.queue.borrow().front().and_then(|entry| self.common.element_type.message(entry.method()));
        match next.map(|listed| listed.names) {
            _ if self.unfinished_handlers() > 0 => Some("has not finished a handler".into()),
            Some((_, message)) => Some(format!("is in `ctx.wait` or behind, and has not got to its next `{message}`")),
            None => self.is_awake.get().then(|| "is in `ctx.wait`".into()),
        }
    }

    fn deliver<A: Remote<Context = Context<A>>>(&self, entry: QueuedMessage, actor: &mut A, context: &mut Context<A>) {
        let bytes = &self.bytes[usize::from(entry.is_urgent())];
        bytes.update(|bytes| bytes - entry.cost());
        self.common.meters.add_queued(-1);
        if bytes.get() <= PAUSE_AT / 2 {
            self.unpause();
        }
        match entry.method() {
            UNPUBLISH => context.stop(),
            WATCH => self.with_extras(|extras| extras.watchers.extend(Some(entry.post.sender).zip(entry.request))),
            PROBE => {}
            _ => {
                self.handled.update(|handled| handled + 1);
                self.handle(&self.common, &entry.post, entry.header(), None, actor, context);
            }
        }
    }

    #[inline(always)]
    fn handle<A: Remote<Context = Context<A>>>(
        &self,
        common: &ArrayShared,
        SharedMessage { sender, parcel, .. }: &SharedMessage,
        header: Header,
        immediate: Option<&mut ImmediateReply>,
        actor: &mut A,
        context: &mut Context<A>,
    ) {
        common.has_handed.set(true);
        let own = self.if_extras(|extras| extras.responder.clone()).flatten();
        let spare = &mut *common.spare.borrow_mut();
        Delivery { immediate, ..Delivery::new(own.as_ref().unwrap_or(spare), *sender, header, parcel) }
            .guarded(|delivery| actor.dispatch(context, delivery));
        if Arc::strong_count(spare) > 1 {
            self.keep_responder(spare);
        }
    }

    #[inline(never)]
    fn keep_responder(&self, spare: &mut Arc<Responder>) {
        let kept = std::mem::replace(spare, Arc::new(spare.sibling()));
        self.with_extras(|extras| extras.responder = Some(kept));
    }

    #[inline(never)]
    fn drain_queue<A: Remote<Context = Context<A>>>(&self, actor: &mut A, context: &mut Context<A>) -> Drained {
        while !context.waiting() && !self.is_saturated() {
            if self.handled.get() >= self.common.slice_messages && !self.queue.borrow().is_empty() {
                return Drained::Some;
            }
            let next = self.queue.borrow_mut().pop_front();
            let Some(entry) = next else {
                self.take_all();
                return Drained::All;
            };
            self.deliver(entry, actor, context);
        }
        Drained::Saturated
    }
}

impl MessageSource for ElementInbox {
    #[inline(always)]
    fn drain<A: Remote<Context = Context<A>>>(&self, actor: &mut A, context: &mut Context<A>) -> Drained {
        let common = &*self.common;
        if context.waiting() || !common.is_call_pending.take() {
            return self.drain_queue(actor, context);
        }
        if common.is_timed {
            self.handled.update(|handled| handled + 1);
        }
        let Call { message, reply } = &mut *common.call.borrow_mut();
        let (post, header) = message.as_ref().expect("a call has a message");
        self.handle(common, post, *header, header.request().map(|_| reply), actor, context);
        if !context.waiting() {
            return Drained::All;
        }
        self.set_awake(true);
        Drained::Saturated
    }

    fn note_end(&self, panic: Option<&Error>) {
        self.if_extras(|extras| extras.responder.iter().for_each(|responder| responder.note_end(panic)));
        panic.inspect(|_| self.common.spare.borrow().count_restart());
    }
}
