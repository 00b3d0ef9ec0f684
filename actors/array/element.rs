//! One element of an array, and the run queue that schedules the elements of a rank.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use tokio::time::Instant;

use super::inbox::{ArrayShared, ElementInbox, QueuedMessage};
use crate::actors::multicast::ElementAddresses;
use crate::base::{Rank, Result, SeededRng, error, lock};
use crate::bridge::Parcel;
use crate::observe::Activity;
use crate::rank::TransportKind;
use crate::remote::{ActorHost, Encode, Instance, Intake};

/// A decoded actor that has no context yet. If the migration is undone it can be dropped silently, whereas actix would
/// start and stop an actor that is dropped inside a context.
pub(crate) type UnstartedActor = Box<dyn FnOnce(&Rc<Intake<ElementInbox>>) -> Box<dyn Instance<ElementInbox>>>;

/// The elements that are due to run. Their wakers may be called from any thread.
pub(crate) struct RunQueue(Mutex<Due>);

struct Due {
    indices: VecDeque<usize>,
    scheduler: Option<Waker>,
    /// In the simulator, this picks the next element at random.
    rng: Option<SeededRng>,
}

impl RunQueue {
    pub fn new(rng: Option<SeededRng>) -> Self {
        Self(Mutex::new(Due { indices: VecDeque::new(), scheduler: None, rng }))
    }

    /// Takes the index of the next element to run. If there is none, `waker` is woken when an element becomes due.
    pub fn next(&self, waker: &Waker) -> Option<usize> {
        let Due { indices, scheduler, rng } = &mut *lock(&self.0);
        match (indices.len(), rng) {
            (0, _) => {
                indices.shrink_to(1024);
                *scheduler = Some(waker.clone());
                None
            }
            (count, Some(rng)) => indices.swap_remove_front(rng.among(0..=count as u64 - 1) as usize),
            (_, None) => indices.pop_front(),
        }
    }
}

struct ElementWaker {
    index: usize,
    is_due: AtomicBool,
    run_queue: Arc<RunQueue>,
}

impl Wake for ElementWaker {
    fn wake(self: Arc<Self>) {
        if !self.is_due.swap(true, Ordering::SeqCst) {
            let Due { indices: due, scheduler, .. } = &mut *lock(&self.run_queue.0);
            due.push_back(self.index);
            scheduler.take().into_iter().for_each(Waker::wake);
        }
    }
}

pub(crate) struct ArrayElement {
    host: ActorHost<ElementInbox>,
    /// Whether the element is migrating. A frozen element queues messages, and is not run.
    is_frozen: bool,
    waker: Arc<ElementWaker>,
    /// The load since the last balancing: nanoseconds of run time, or in the simulator the number of messages.
    pub load: u64,
}

impl ArrayElement {
    /// Creates an element that queues messages, and is frozen until its actor [starts](Self::start).
    pub fn vacant(common: &Rc<ArrayShared>, run_queue: &Arc<RunQueue>, index: usize) -> Self {
        let waker = Arc::new(ElementWaker { index, is_due: false.into(), run_queue: run_queue.clone() });
        Self { host: ActorHost::vacant(ElementInbox::new(common.clone(), index)), is_frozen: true, waker, load: 0 }
    }

    pub fn start(&mut self, actor: impl FnOnce(&Rc<Intake<ElementInbox>>) -> Box<dyn Instance<ElementInbox>>) {
        self.host.start(actor);
        self.thaw();
    }

    pub fn inbox(&self) -> &ElementInbox {
        &self.host.intake.source
    }

    fn poll(&mut self, common: &ArrayShared, takes_messages: bool) {
        let handle = &common.rank_state.handle;
        handle.heartbeat.note_element(self.waker.index);
        if self.host.poll(handle, &self.waker.clone().into(), takes_messages) {
            self.reject_queued();
        }
    }

    /// Whether the element could migrate now.
    pub fn is_idle(&mut self) -> bool {
        if !self.host.is_alive() {
            return false;
        }
        let is_idle = self.host.is_idle(&self.waker.clone().into());
        self.wake();
        if is_idle.is_none() {
            self.stop();
        }
        is_idle == Some(true) && self.inbox().unfinished_handlers() == 0
    }

    /// Encodes an idle element, which takes no message from now on.
    pub fn freeze(&mut self, encode: Encode) -> Result<Parcel> {
        self.is_frozen = true;
        self.host.save(encode, &self.waker.clone().into())
    }

    pub fn mark(&self) {
        self.host.mark();
    }

    /// Polls the element for a checkpoint, with no message from its queue. Returns false if it had stopped.
    pub fn poll_frozen(&mut self, common: &ArrayShared) -> bool {
        let is_alive = self.host.is_alive();
        if is_alive && !self.is_frozen {
            self.poll(common, false);
            self.wake();
        }
        is_alive || self.is_frozen
    }

    pub fn stop(&mut self) {
        self.host.stop();
        self.reject_queued();
    }

    pub fn wake(&self) {
        self.waker.clone().wake();
    }

    /// See [`ElementInbox::push`].
    pub fn take(&self, entry: QueuedMessage, from: Option<Rank>) {
        self.inbox().push(entry, from);
        if self.host.is_alive() || self.is_frozen { self.wake() } else { self.reject_queued() }
    }

    /// Runs the element for one time slice, which begins at `start`. Returns the time at which it ended.
    pub fn run(&mut self, common: &ArrayShared, start: Instant) -> Instant {
        self.waker.is_due.store(false, Ordering::SeqCst);
        if self.is_frozen {
            return start;
        }
        self.poll(common, true);
        let ArrayShared { rank_state, layout, .. } = common;
        let end = Instant::now();
        let handled = self.inbox().handled.take();
        let is_simulated = rank_state.handle.job.transport == TransportKind::Sim;
        self.load += if is_simulated { handled.into() } else { (end - start).as_nanos() as u64 };
        let span = Some(start).filter(|_| handled > 0);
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
