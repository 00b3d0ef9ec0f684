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

use super::mail::{Common, Entry, Mail, Pump};
use crate::bridge::Parcel;
use crate::error::{Result, error};
use crate::observe::Activity;
use crate::rank::Rank;
use crate::remote;
use crate::sync::lock;
use crate::transport::sim::Dice;
use crate::{Remote, TransportKind};

pub(super) type Encode = fn(&dyn Any) -> Result<Parcel>;
pub(super) type Decode = fn(Parcel) -> Result<Newcomer>;

/// An actor that has no context yet. actix starts and stops one that is dropped in its context.
pub(super) type Newcomer = Box<dyn FnOnce(&Rc<Mail>) -> Box<dyn Instance>>;

/// An actor in its context, with its type forgotten.
pub(super) trait Instance {
    /// True once the actor has stopped.
    fn run(&mut self, waker: &Waker) -> bool;

    /// Whether nothing but its pump keeps it alive: no future, and no `Addr`. `None` if it has stopped.
    fn is_idle(&mut self, mail: &Rc<Mail>, waker: &Waker) -> Option<bool>;

    /// It is idle and frozen.
    fn save(&mut self, encode: Encode, waker: &Waker) -> Result<Parcel>;

    /// Puts the marker of a visit in its mailbox.
    fn mark(&self);
}

impl<A: Remote<Context = Context<A>>> Instance for ContextFut<A, Context<A>> {
    fn run(&mut self, waker: &Waker) -> bool {
        Pin::new(self).poll(&mut std::task::Context::from_waker(waker)).is_ready()
    }

    fn is_idle(&mut self, mail: &Rc<Mail>, waker: &Waker) -> Option<bool> {
        // actix tells only whether anything at all keeps an actor alive. So an `Addr` stands in while the pump leaves.
        let stand_in = self.address();
        mail.is_retiring.set(true);
        let has_stopped = self.run(waker);
        drop(stand_in);
        if mail.is_retiring.take() || has_stopped {
            return (!has_stopped).then_some(false);
        }
        let is_idle = !self.alive();
        self.ctx().spawn(Pump(mail.clone()));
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

pub(super) fn instance<A: Remote<Context = Context<A>>>(actor: A, mail: &Rc<Mail>) -> Box<dyn Instance> {
    let mut context = Context::new();
    context.spawn(Pump(mail.clone()));
    Box::new(context.into_future(actor))
}

/// The elements that are due to run. Their wakers may be called from any thread.
pub(super) struct Rota(Mutex<Due>);

struct Due {
    indices: VecDeque<usize>,
    sleeper: Option<Waker>,
    /// The simulator runs them in any order.
    dice: Option<Dice>,
}

impl Rota {
    pub fn new(dice: Option<Dice>) -> Self {
        Self(Mutex::new(Due { indices: VecDeque::new(), sleeper: None, dice }))
    }

    /// With none, the waker is called when one is due.
    pub fn next(&self, waker: &Waker) -> Option<usize> {
        let Due { indices, sleeper, dice } = &mut *lock(&self.0);
        match (indices.len(), dice) {
            (0, _) => {
                indices.shrink_to(1024);
                *sleeper = Some(waker.clone());
                None
            }
            (count, Some(dice)) => indices.swap_remove_front(dice.among(0..=count as u64 - 1) as usize),
            (_, None) => indices.pop_front(),
        }
    }
}

struct Bell {
    index: usize,
    is_due: AtomicBool,
    rota: Arc<Rota>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if !self.is_due.swap(true, Ordering::SeqCst) {
            let Due { indices: due, sleeper, .. } = &mut *lock(&self.rota.0);
            due.push_back(self.index);
            sleeper.take().into_iter().for_each(Waker::wake);
        }
    }
}

pub(super) struct Element {
    /// `None` once the actor has stopped, and while a frozen one is expected.
    instance: Option<Box<dyn Instance>>,
    pub mail: Rc<Mail>,
    bell: Arc<Bell>,
    /// Since the last balancing: nanoseconds, or in the simulator messages.
    pub load: u64,
}

impl Element {
    /// A place that takes messages, and is frozen until its actor [settles](Self::settle).
    pub fn vacant(common: &Rc<Common>, rota: &Arc<Rota>, index: usize) -> Self {
        let (mail, bell) = (Mail::new(common.clone(), index), Bell { index, is_due: false.into(), rota: rota.clone() });
        mail.is_frozen.set(true);
        Self { instance: None, mail, bell: Arc::new(bell), load: 0 }
    }

    pub fn settle(&mut self, actor: impl FnOnce(&Rc<Mail>) -> Box<dyn Instance>) {
        self.instance = Some(actor(&self.mail));
        self.thaw();
    }

    pub fn wake(&self) {
        self.bell.clone().wake();
    }

    /// See [`Mail::push`].
    pub fn take(&self, entry: Entry, from: Option<Rank>) {
        self.mail.push(entry, from);
        if self.instance.is_some() || self.mail.is_frozen.get() { self.wake() } else { self.turn_away() }
    }

    /// Gives it a turn. `start` is when that begins, and the result when it has ended.
    pub fn run(&mut self, start: Instant) -> Instant {
        self.bell.is_due.store(false, Ordering::SeqCst);
        if self.mail.is_frozen.get() {
            return start;
        }
        let waker = Waker::from(self.bell.clone());
        self.mail.common.node.home.heartbeat.note_element(self.mail.index);
        if self.instance.take_if(|instance| instance.run(&waker)).is_some() {
            self.turn_away();
        }
        let (Common { node, layout, .. }, end, handled) =
            (&*self.mail.common, Instant::now(), self.mail.handled.take());
        let is_simulated = node.home.job.transport == TransportKind::Sim;
        self.load += if is_simulated { handled.into() } else { (end - start).as_nanos() as u64 };
        node.home.end_span(
            Some(start).filter(|_| handled > 0),
            Activity::Handler,
            format_args!("an element of {}", layout.label),
        );
        end
    }

    /// Whether it could move now.
    pub fn is_idle(&mut self) -> bool {
        let Some(instance) = &mut self.instance else { return false };
        self.mail.is_frozen.set(true);
        let is_idle = instance.is_idle(&self.mail, &self.bell.clone().into());
        self.mail.is_frozen.set(false);
        self.wake();
        if is_idle.is_none() {
            self.stop();
        }
        is_idle == Some(true) && !self.mail.has_unfinished_handler()
    }

    /// It is idle. From now on it takes no message.
    pub fn freeze(&mut self, encode: Encode) -> Result<Parcel> {
        self.mail.is_frozen.set(true);
        self.instance.as_mut().expect("it is idle").save(encode, &self.bell.clone().into())
    }

    pub fn mark(&self) {
        self.instance.iter().for_each(|instance| instance.mark());
    }

    /// Polls it for a visit, with no message from its queue. False if it had stopped.
    pub fn poll_frozen(&mut self) -> bool {
        if self.mail.is_frozen.get() {
            return true;
        }
        let Some(instance) = &mut self.instance else { return false };
        self.mail.common.node.home.heartbeat.note_element(self.mail.index);
        self.mail.is_frozen.set(true);
        let has_stopped = instance.run(&self.bell.clone().into());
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
        self.mail.is_frozen.set(false);
        self.wake();
    }

    /// The actor has stopped. Each rank hears of that before it gets any answer.
    fn turn_away(&self) {
        let (Common { node, layout, .. }, index) = (&*self.mail.common, self.mail.index);
        let (entries, watchers) =
            (self.mail.take_all(), self.mail.with_rare(|rare| std::mem::take(&mut rare.watchers)));
        let senders = entries.iter().map(|entry| entry.post.sender).chain(watchers.iter().map(|&(rank, _)| rank));
        let address = layout.address(index);
        let bridge = &mut *node.bridge();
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
