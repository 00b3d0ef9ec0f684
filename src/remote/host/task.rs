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

use super::actor_host::ActorHost;
use super::instance::{Intake, MessageSource, instance};
use super::mailbox::{Drained, Mailbox};
use super::responder::Responder;
use crate::base::Error;
use crate::bridge::{ActorId, Bridge, Receiver};
use crate::observe::ThreadOwner;
use crate::rank::RankState;
use crate::remote::traits::{Hostable, actor_type};

impl MessageSource for Mailbox {
    #[inline]
    fn drain<A: Hostable>(&self, actor: &mut A, context: &mut Context<A>) -> Drained {
        self.drain(actor, context, A::dispatch)
    }

    fn note_end(&self, panic: Option<&Error>) {
        self.responders().for_each(|responder| responder.note_end(panic));
        panic.inspect(|_| self.responder.count_restart());
    }
}

pub(crate) struct ActorTask {
    host: RefCell<ActorHost<Mailbox>>,
    intake: Rc<Intake<Mailbox>>,
    /// The task's waker, which is set when the task first runs. Until then the actor need not be polled.
    waker: OnceCell<Waker>,
    /// Whether a checkpoint is keeping the actor from running.
    is_frozen: Cell<bool>,
}

impl ActorTask {
    pub fn start<A: Hostable>(rank_state: &RankState, id: ActorId, actor: A) {
        Self::start_in(rank_state, Mailbox::new(rank_state, id, actor_type::<A>(), ""), actor, Context::new());
    }

    pub fn start_in<A: Hostable>(rank_state: &RankState, mailbox: Mailbox, actor: A, context: Context<A>) {
        let mut host = ActorHost::vacant(mailbox);
        host.start(|intake| instance(actor, context, intake));
        Self::spawn(rank_state, type_name::<A>(), host);
    }

    pub fn supervise<A: Hostable>(
        rank_state: &RankState,
        mailbox: Mailbox,
        mut make: impl FnMut(&Rc<Intake<Mailbox>>) -> (A, Context<A>) + 'static,
    ) {
        let mut factory = move |intake: &_| {
            let (actor, context) = make(intake);
            instance(actor, context, intake)
        };
        let mut host = ActorHost::vacant(mailbox);
        host.start(&mut factory);
        host.supervise(type_name::<A>(), Box::new(factory));
        Self::spawn(rank_state, type_name::<A>(), host);
    }

    fn spawn(rank_state: &RankState, type_name: &'static str, host: ActorHost<Mailbox>) {
        let intake = host.intake.clone();
        let task = Rc::new(Self { host: host.into(), intake, waker: OnceCell::new(), is_frozen: false.into() });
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
        let Bridge { inbound, outbound, .. } = &mut *rank_state.bridge();
        for responder in task.intake.source.responders() {
            inbound.attach(&mut outbound.port, responder.actor, type_name, task.clone());
        }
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

    /// The marker is posted as the actor freezes, so whatever is sent to its actix address later comes after it.
    fn set_frozen(&self, is_frozen: bool) {
        if is_frozen {
            self.host.borrow().mark();
        }
        self.is_frozen.set(is_frozen);
        self.waker.get().filter(|_| !is_frozen).inspect(|waker| waker.wake_by_ref());
    }

    fn stop(&self) {
        self.host.borrow_mut().stop();
        self.waker.get().inspect(|waker| waker.wake_by_ref());
    }
}
