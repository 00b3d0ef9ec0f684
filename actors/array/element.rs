//! One element: its actor in a context, and the waker that gets it its turn.

use std::any::Any;
use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use actix::dev::ContextFut;
use actix::{ActorFutureExt, AsyncContext, Context};
use tokio::time::Instant;

use super::inbox::{ArrayShared, ElementInbox, Pump, QueuedMessage};
use crate::base::{Rank, Result, error, lock};
use crate::bridge::Parcel;
use crate::observe::Activity;
use crate::remote;
use crate::remote::Remote;
use crate::runtime::TransportKind;
use crate::transport::SeededRng;

pub(super) type Encode = fn(&dyn Any) -> Result<Parcel>;
pub(super) type Decode = fn(Parcel) -> Result<UnstartedActor>;

/// An actor that has no context yet. actix starts and stops one that is dropped in its context.
pub(super) type UnstartedActor = Box<dyn FnOnce(&Rc<ElementInbox>) -> Box<dyn Instance>>;

/// An actor in its context, with its type forgotten.
pub(super) trait Instance {
    /// True once the actor has stopped.
    fn run(&mut self, waker: &Waker) -> bool;

    /// Whether nothing but its pump keeps it alive: no future, and no `Addr`. `None` if it has stopped.
    fn is_idle(&mut self, inbox: &Rc<ElementInbox>, waker: &Waker) -> Option<bool>;

    /// It is idle and frozen.
    fn save(&mut self, encode: Encode, waker: &Waker) -> Result<Parcel>;

    /// Puts the marker of a visit in its mailbox.
    fn mark(&self);
}

impl<A: Remote<Context = Context<A>>> Instance for ContextFut<A, Context<A>> {
    fn run(&mut self, waker: &Waker) -> bool {
        Pin::new(self).poll(&mut std::task::Context::from_waker(waker)).is_ready()
    }

    fn is_idle(&mut self, inbox: &Rc<ElementInbox>, waker: &Waker) -> Option<bool> {
        // actix tells only whether anything at all keeps an actor alive. So an `Addr` stands in while the pump leaves.
        let stand_in = self.address();
        inbox.is_retiring.set(true);
        let has_stopped = self.run(waker);
        drop(stand_in);
        if inbox.is_retiring.take() || has_stopped {
            return (!has_stopped).then_some(false);
        }
        let is_idle = !self.alive();
        self.ctx().spawn(Pump(inbox.clone()));
        (!self.run(waker)).then_some(is_idle)
    }

    fn save(&mut self, encode: Encode, waker: &Waker) -> Result<Parcel> {
        let saved = Rc::new(Cell::new(None));
        let slot = saved.clone();
        self.ctx().spawn(actix::fut::ready(()).map(move |(), actor: &mut A, _| slot.set(Some(encode(actor)))));
        self.run(waker);
        saved.take().expect("nothing comes before it in an idle context")
    }

    fn mark(&self) {
        A::wake(&self.address(), remote::Wake::marker());
    }
}

pub(super) fn instance<A: Remote<Context = Context<A>>>(actor: A, inbox: &Rc<ElementInbox>) -> Box<dyn Instance> {
    let mut context = Context::new();
    context.spawn(Pump(inbox.clone()));
    Box::new(context.into_future(actor))
}

/// The elements that are due to run. Their wakers may be called from any thread.
pub(super) struct RunQueue(Mutex<Due>);

struct Due {
    indices: VecDeque<usize>,
    sleeper: Option<Waker>,
    /// The simulator runs them in any order.
    rng: Option<SeededRng>,
}

impl RunQueue {
    pub fn new(rng: Option<SeededRng>) -> Self {
        Self(Mutex::new(Due { indices: VecDeque::new(), sleeper: None, rng }))
    }

    /// With none, the waker is called when one is due.
    pub fn next(&self, waker: &Waker) -> Option<usize> {
        let Due { indices, sleeper, rng } = &mut *lock(&self.0);
        match (indices.len(), rng) {
            (0, _) => {
                indices.shrink_to(1024);
                *sleeper = Some(waker.clone());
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
            let Due { indices: due, sleeper, .. } = &mut *lock(&self.run_queue.0);
            due.push_back(self.index);
            sleeper.take().into_iter().for_each(Waker::wake);
        }
    }
}

pub(super) struct ArrayElement {
    /// `None` once the actor has stopped, and while a frozen one is expected.
    instance: Option<Box<dyn Instance>>,
    pub inbox: Rc<ElementInbox>,
    waker: Arc<ElementWaker>,
    /// Since the last balancing: nanoseconds, or in the simulator messages.
    pub load: u64,
}

impl ArrayElement {
    /// A place that takes messages, and is frozen until its actor [settles](Self::settle).
    pub fn vacant(common: &Rc<ArrayShared>, run_queue: &Arc<RunQueue>, index: usize) -> Self {
        let (inbox, waker) = (
            ElementInbox::new(common.clone(), index),
            ElementWaker { index, is_due: false.into(), run_queue: run_queue.clone() },
        );
        inbox.is_frozen.set(true);
        Self { instance: None, inbox, waker: Arc::new(waker), load: 0 }
    }

    pub fn settle(&mut self, actor: impl FnOnce(&Rc<ElementInbox>) -> Box<dyn Instance>) {
        self.instance = Some(actor(&self.inbox));
        self.thaw();
    }

    pub fn wake(&self) {
        self.waker.clone().wake();
    }

    /// See [`ElementInbox::push`].
    pub fn take(&self, entry: QueuedMessage, from: Option<Rank>) {
        self.inbox.push(entry, from);
        if self.instance.is_some() || self.inbox.is_frozen.get() { self.wake() } else { self.turn_away() }
    }

    /// Gives it a turn. `start` is when that begins, and the result when it has ended.
    pub fn run(&mut self, start: Instant) -> Instant {
        self.waker.is_due.store(false, Ordering::SeqCst);
        if self.inbox.is_frozen.get() {
            return start;
        }
        let waker = Waker::from(self.waker.clone());
        self.inbox.common.rank_state.handle.heartbeat.note_element(self.inbox.index);
        if self.instance.take_if(|instance| instance.run(&waker)).is_some() {
            self.turn_away();
        }
        let (ArrayShared { rank_state, layout, .. }, end, handled) =
            (&*self.inbox.common, Instant::now(), self.inbox.handled.take());
        let is_simulated = rank_state.handle.job.transport == TransportKind::Sim;
        self.load += if is_simulated { handled.into() } else { (end - start).as_nanos() as u64 };
        rank_state.handle.end_span(
            Some(start).filter(|_| handled > 0),
            Activity::Handler,
            format_args!("an element of {}", layout.label),
        );
        end
    }

    /// Whether it could move now.
    pub fn is_idle(&mut self) -> bool {
        let Some(instance) = &mut self.instance else { return false };
        self.inbox.is_frozen.set(true);
        let is_idle = instance.is_idle(&self.inbox, &self.waker.clone().into());
        self.inbox.is_frozen.set(false);
        self.wake();
        if is_idle.is_none() {
            self.stop();
        }
        is_idle == Some(true) && !self.inbox.has_unfinished_handler()
    }

    /// It is idle. From now on it takes no message.
    pub fn freeze(&mut self, encode: Encode) -> Result<Parcel> {
        self.inbox.is_frozen.set(true);
        self.instance.as_mut().expect("it is idle").save(encode, &self.waker.clone().into())
    }

    pub fn mark(&self) {
        self.instance.iter().for_each(|instance| instance.mark());
    }

    /// Polls it for a visit, with no message from its queue. False if it had stopped.
    pub fn poll_frozen(&mut self) -> bool {
        if self.inbox.is_frozen.get() {
            return true;
        }
        let Some(instance) = &mut self.instance else { return false };
        self.inbox.common.rank_state.handle.heartbeat.note_element(self.inbox.index);
        self.inbox.is_frozen.set(true);
        let has_stopped = instance.run(&self.waker.clone().into());
        self.thaw();
        if has_stopped {
            self.stop();
        }
        true
    }

    /// Dropping its context has actix stop the actor.
    pub fn stop(&mut self) {
        self.instance = None;
        self.turn_away();
    }

    pub fn thaw(&self) {
        self.inbox.is_frozen.set(false);
        self.wake();
    }

    /// The actor has stopped. Each rank hears of that before it gets any answer.
    fn turn_away(&self) {
        let (ArrayShared { rank_state, layout, .. }, index) = (&*self.inbox.common, self.inbox.index);
        let (entries, watchers) =
            (self.inbox.take_all(), self.inbox.with_extras(|extras| std::mem::take(&mut extras.watchers)));
        let senders = entries.iter().map(|entry| entry.post.sender).chain(watchers.iter().map(|&(rank, _)| rank));
        let address = layout.address(index);
        let bridge = &mut *rank_state.bridge();
        BTreeSet::from_iter(senders).into_iter().for_each(|sender| bridge.send_gone(sender, address));
        for entry in entries {
            let undelivered =
                || error!(Undelivered, "element {index} of {} stopped before it got the message", layout.label);
            match entry.request {
                Some(request) => bridge.reply(entry.post.sender, request, Err(undelivered())),
                None => bridge.count_lost(layout.actor, entry.method(), 1),
            }
        }
        watchers.into_iter().for_each(|(rank, request)| bridge.reply(rank, request, Ok(Parcel::of_own(&()))));
    }
}
