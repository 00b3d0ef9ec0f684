//! One element of an array.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::inbox::{ArrayShared, ElementInbox, QueuedMessage};
use crate::actors::multicast::ElementAddresses;
use crate::base::{Rank, Result, error};
use crate::bridge::{Parcel, RankStatus};
use crate::observe::Activity;
use crate::rank::TransportKind;
use crate::remote::{ActorHost, Encode, Factory, Instance, Intake, QueueWaker, RunQueue};

/// A decoded actor that has no context yet. If the migration is undone it can be dropped silently, whereas actix would
/// start and stop an actor that is dropped inside a context.
pub(crate) type UnstartedActor = Box<dyn FnOnce(&Rc<Intake<ElementInbox>>) -> Box<dyn Instance<ElementInbox>>>;

pub(crate) struct ArrayElement {
    host: ActorHost<ElementInbox>,
    /// Whether the element is migrating. A frozen element queues messages, and is not run.
    is_frozen: bool,
    queue_waker: Arc<QueueWaker>,
    /// Wraps `queue_waker`. It is kept, since making one for each poll would cost two atomic operations.
    waker: Waker,
    /// The load since the last balancing: nanoseconds of run time, or in the simulator the number of messages.
    pub load: u64,
}

impl ArrayElement {
    /// Creates an element that queues messages, and is frozen until its actor [starts](Self::start).
    pub fn vacant(common: &Rc<ArrayShared>, run_queue: &Arc<RunQueue>, index: usize) -> Self {
        let queue_waker = QueueWaker::new(run_queue, index);
        let host = ActorHost::vacant(ElementInbox::new(common.clone(), index));
        Self { host, is_frozen: true, waker: queue_waker.clone().into(), queue_waker, load: 0 }
    }

    /// With a factory, the element is supervised.
    pub fn start(
        &mut self,
        actor: impl FnOnce(&Rc<Intake<ElementInbox>>) -> Box<dyn Instance<ElementInbox>>,
        factory: Option<Factory<ElementInbox>>,
    ) {
        self.host.start(actor);
        if let Some(factory) = factory {
            self.host.supervise(self.inbox().common.element_type.name, factory);
        }
        self.thaw();
    }

    pub fn inbox(&self) -> &ElementInbox {
        &self.host.intake.source
    }

    #[inline(always)]
    fn poll(&mut self, status: &RankStatus, takes_messages: bool) {
        status.heartbeat.note_element(self.inbox().index);
        if self.host.poll(status, &self.waker, takes_messages) {
            self.reject_queued();
        }
    }

    pub fn is_alive(&self) -> bool {
        self.host.is_alive()
    }

    /// Whether the element could migrate now.
    pub fn is_idle(&mut self, common: &ArrayShared, may_have_timers: bool) -> bool {
        if !self.host.is_alive() {
            return false;
        }
        let is_idle = self.host.is_idle(&common.rank_state.handle, may_have_timers, &self.waker);
        self.after_inspection();
        is_idle && self.inbox().unfinished_handlers() == 0
    }

    /// Encodes an idle element, which takes no message from now on. Returns `None` if it is no longer idle.
    pub fn freeze(&mut self, common: &ArrayShared, encode: Encode) -> Option<Result<Parcel>> {
        let state = self.host.save(&common.rank_state.handle, encode, &self.waker);
        self.is_frozen = state.is_some();
        self.after_inspection();
        state
    }

    fn after_inspection(&mut self) {
        self.wake();
        if !self.host.is_alive() {
            self.stop();
        }
    }

    pub fn mark(&self) {
        self.host.mark();
    }

    /// Polls the element for a checkpoint, with no message from its queue. Returns false if it had stopped.
    pub fn poll_frozen(&mut self, common: &ArrayShared) -> bool {
        let is_alive = self.host.is_alive();
        if is_alive && !self.is_frozen {
            self.poll(&common.rank_state.handle, false);
            self.wake();
        }
        is_alive || self.is_frozen
    }

    pub fn stop(&mut self) {
        self.host.stop();
        self.reject_queued();
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    /// See [`ElementInbox::push`].
    pub fn take(&self, entry: QueuedMessage, from: Option<Rank>) {
        if entry.is_urgent() {
            self.queue_waker.wake_first();
        }
        self.inbox().push(entry, from);
        if self.host.is_alive() || self.is_frozen { self.wake() } else { self.reject_queued() }
    }

    /// Runs the element for one time slice, which begins at `start`. Returns the time at which it ended.
    pub fn run(&mut self, common: &ArrayShared, start: Instant) -> Instant {
        self.queue_waker.begin_slice();
        if self.is_frozen {
            return start;
        }
        self.poll(&common.rank_state.handle, true);
        self.end_slice(common, start)
    }

    /// Whether the element can take a message without queueing it.
    #[inline]
    pub fn can_be_called(&self) -> bool {
        !self.is_frozen && self.host.is_alive() && self.inbox().is_idle()
    }

    /// Lets an element that [can be called](Self::can_be_called) handle [`ArrayShared::call`] now. Returns
    /// false if a timer or a future of the element makes it wait or stop first.
    #[inline(always)]
    pub fn call(&mut self, common: &ArrayShared, status: &RankStatus) -> bool {
        common.is_call_pending.set(true);
        self.poll(status, true);
        !common.is_call_pending.take()
    }

    /// Records the time slice that began at `start`, and returns the time now.
    pub fn end_slice(&mut self, common: &ArrayShared, start: Instant) -> Instant {
        let ArrayShared { rank_state, layout, .. } = common;
        let end = Instant::now();
        let handled = self.inbox().handled.take();
        let is_simulated = rank_state.handle.job.transport == TransportKind::Sim;
        self.load += if is_simulated { handled.into() } else { (end - start).as_nanos() as u64 };
        let span = Some(start).filter(|_| handled > 0 && rank_state.handle.is_traced());
        rank_state.handle.end_span(span, Activity::Handler, format_args!("an element of {}", layout.label));
        end
    }

    pub fn thaw(&mut self) {
        self.is_frozen = false;
        self.wake();
    }

    /// Fails the queued messages of an actor that has stopped, and notifies its watchers. Each rank learns of the stop
    /// before it gets any reply.
    fn reject_queued(&self) {
        let ArrayShared { rank_state, layout, .. } = &*self.inbox().common;
        let index = self.inbox().index;
        let entries = self.inbox().take_all();
        let watchers = self.inbox().with_extras(|extras| std::mem::take(&mut extras.watchers));
        let senders = entries.iter().map(|entry| entry.post.sender).chain(watchers.iter().map(|&(rank, _)| rank));
        let address = layout.address(index);
        let bridge = &mut *rank_state.bridge();
        BTreeSet::from_iter(senders).into_iter().for_each(|sender| bridge.outbound.send_gone(sender, address));
        let label = &layout.label;
        let undelivered = || error!(Undelivered, "element {index} of {label} stopped before it got the message");
        for entry in entries {
            match entry.request {
                Some(request) => bridge.outbound.reply(entry.post.sender, request, Err(undelivered())),
                None => bridge.inbound.count_lost(layout.actor, entry.method(), 1),
            }
        }
        watchers.into_iter().for_each(|(rank, request)| bridge.outbound.reply(rank, request, Ok(Parcel::of_own(&()))));
    }
}
