//! Schedules a hosted actor that has an address of its own.
//!
//! The actor has a tokio task for its timers and futures. The progress loop also polls the actor as soon as a message
//! arrives, which saves an envelope and a task switch. Both run on one thread, and their polls never nest.

use std::any::type_name;
use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use actix::Context;

use super::actor_host::{ActorHost, LastPanic};
use super::delivery::Responder;
use super::instance::{Intake, MessageSource, instance};
use super::mailbox::{Drained, Mailbox};
use crate::base::Error;
use crate::bridge::{ActorId, Receiver};
use crate::observe::ThreadOwner;
use crate::rank::RankState;
use crate::remote::traits::Hostable;

impl MessageSource for Mailbox {
    #[inline]
    fn drain<A: Hostable>(&self, actor: &mut A, context: &mut Context<A>) -> Drained {
        self.drain(actor, context, A::dispatch)
    }
}

pub(crate) struct ActorTask {
    host: RefCell<ActorHost<Mailbox>>,
    intake: Rc<Intake<Mailbox>>,
    last_panic: Option<LastPanic>,
    /// The task's waker, which is set when the task first runs. Until then the actor need not be polled.
    waker: OnceCell<Waker>,
    /// Whether a checkpoint is keeping the actor from running.
    is_frozen: Cell<bool>,
}

impl ActorTask {
    pub fn start<A: Hostable>(rank_state: &RankState, id: ActorId, actor: A) {
        Self::start_in(rank_state, Mailbox::new(rank_state, id, ""), actor, Context::new());
    }

    pub fn start_in<A: Hostable>(rank_state: &RankState, mailbox: Mailbox, actor: A, context: Context<A>) {
        let mut host = ActorHost::vacant(mailbox);
        host.start(|intake| instance(actor, context, intake));
        Self::spawn(rank_state, type_name::<A>(), host);
    }

    pub fn supervise<A: Hostable>(rank_state: &RankState, id: ActorId, factory: impl FnMut() -> A + 'static) {
        Self::spawn(rank_state, type_name::<A>(), ActorHost::supervised(Mailbox::new(rank_state, id, ""), factory));
    }

    fn spawn(rank_state: &RankState, type_name: &'static str, host: ActorHost<Mailbox>) {
        let intake = host.intake.clone();
        let id = intake.source.responder.actor;
        let last_panic = host.last_panic();
        let task =
            Rc::new(Self { host: host.into(), intake, last_panic, waker: OnceCell::new(), is_frozen: false.into() });
        // The actor stops when its task is dropped, as any actix actor does.
        let owner = scopeguard::guard(task.clone(), |task| {
            task.host.borrow_mut().stop();
            task.intake.source.actor_stopped();
        });
        actix::spawn(poll_fn(move |cx| {
            owner.waker.get_or_init(|| cx.waker().clone());
            owner.run();
            if owner.host.borrow().is_alive() { Poll::Pending } else { Poll::Ready(()) }
        }));
        rank_state.with_bridge(|bridge| bridge.inbound.attach(&mut bridge.outbound.port, id, type_name, task));
    }

    #[inline]
    fn poll(&self, takes_messages: bool) {
        let Some(waker) = self.waker.get() else { return };
        let Responder { handle, actor, .. } = &*self.intake.source.responder;
        handle.heartbeat.note_actor(actor.0);
        let poll = || self.host.borrow_mut().poll(handle, waker, takes_messages);
        if handle.heartbeat.during(ThreadOwner::HostedActor, poll) {
            waker.wake_by_ref();
        }
    }
}

impl Receiver for ActorTask {
    fn wake(&self) -> bool {
        true
    }

    fn run(&self) {
        if !self.is_frozen.get() {
            self.poll(true);
        }
    }

    fn run_frozen(&self) -> bool {
        let is_alive = self.host.borrow().is_alive();
        self.poll(false);
        is_alive
    }

    fn set_frozen(&self, is_frozen: bool) {
        self.is_frozen.set(is_frozen);
        self.waker.get().filter(|_| !is_frozen).inspect(|waker| waker.wake_by_ref());
    }

    fn stop(&self) {
        self.host.borrow_mut().stop();
        self.waker.get().inspect(|waker| waker.wake_by_ref());
    }

    fn last_panic(&self) -> Option<Error> {
        self.last_panic.as_ref()?.borrow().clone()
    }
}
