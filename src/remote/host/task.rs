//! Actors that ranktor starts itself. It owns their contexts, so the progress loop can run a handler the moment that
//! its message is in, with no envelope and no switch of task.

use std::any::type_name;
use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use actix::{ActorFuture, AsyncContext, Context};

use super::inbox::{Drained, Inbox};
use super::supervisor::Supervisor;
use crate::base::Error;
use crate::bridge::ActorId;
use crate::rank::RankState;
use crate::remote::lodging::Tenant;
use crate::remote::traits::Remote;
use crate::runtime::{RunningCode, ThreadOwner};

/// An actor in its context.
pub(crate) type Instance = Pin<Box<dyn Future<Output = ()>>>;

/// What joins an instance to its address.
pub(crate) struct Door {
    pub inbox: Arc<Inbox>,
    /// Whether the inbox may still be drained in this poll. actix would otherwise go round and round.
    pub has_turn: Cell<bool>,
    /// Whether this instance has got as far as taking messages.
    pub has_served: Cell<bool>,
    pub is_unpublished: Cell<bool>,
}

impl Door {
    pub fn admit<A: Remote<Context = Context<A>>>(self: &Rc<Self>, actor: A, mut context: Context<A>) -> Instance {
        context.spawn(Pump(self.clone()));
        Box::pin(context.into_future(actor))
    }
}

/// An actor's context, which both its own task and the progress loop poll. They are on one thread and never nest.
pub(crate) struct ActorTask {
    pub(crate) type_name: &'static str,
    /// `None` once the actor has stopped.
    instance: RefCell<Option<Instance>>,
    task: OnceCell<Waker>,
    door: Rc<Door>,
    supervisor: Option<Box<Supervisor>>,
    /// A checkpoint keeps it from running.
    is_frozen: Cell<bool>,
}

impl ActorTask {
    pub fn start<A: Remote<Context = Context<A>>>(rank_state: &RankState, id: ActorId, actor: A, context: Context<A>) {
        let door = Self::door(rank_state, id);
        Self::lodge(rank_state, type_name::<A>(), door.admit(actor, context), door, None);
    }

    pub(crate) fn supervised(rank_state: &RankState, id: ActorId, supervisor: Supervisor) {
        let door = Self::door(rank_state, id);
        Self::lodge(rank_state, supervisor.type_name, supervisor.make(&door), door, Some(Box::new(supervisor)));
    }

    fn door(rank_state: &RankState, id: ActorId) -> Rc<Door> {
        let inbox = rank_state.bridge().inbox(id).clone();
        Rc::new(Door {
            inbox,
            has_turn: Cell::new(false),
            has_served: Cell::new(false),
            is_unpublished: Cell::new(false),
        })
    }

    fn lodge(
        rank_state: &RankState,
        type_name: &'static str,
        first: Instance,
        door: Rc<Door>,
        supervisor: Option<Box<Supervisor>>,
    ) {
        let (id, instance) = (door.inbox.actor, RefCell::new(Some(first)));
        let resident =
            Rc::new(Self { type_name, instance, task: OnceCell::new(), door, supervisor, is_frozen: Cell::new(false) });
        let owner = Owner(resident.clone());
        actix::spawn(poll_fn(move |cx| {
            owner.0.task.get_or_init(|| cx.waker().clone());
            owner.0.run();
            if owner.0.instance.borrow().is_some() { Poll::Pending } else { Poll::Ready(()) }
        }));
        rank_state.bridge().lodge(id, Tenant::ActorTask(resident));
    }

    /// Polls the actor on behalf of its task, unless it is frozen.
    #[inline]
    pub fn run(&self) {
        if !self.is_frozen.get() {
            self.poll(true);
        }
    }

    /// Polls a frozen actor, which takes no remote message. False if it had stopped.
    pub fn poll_frozen(&self) -> bool {
        let is_alive = self.instance.borrow().is_some();
        self.poll(false);
        is_alive
    }

    /// Before the task has first run, there is no need.
    #[inline]
    fn poll(&self, has_turn: bool) {
        let (Some(task), slot) = (self.task.get(), &mut *self.instance.borrow_mut()) else { return };
        let cx = &mut std::task::Context::from_waker(task);
        let handle = &self.door.inbox.handle;
        self.door.has_turn.set(has_turn);
        handle.heartbeat.note_actor(self.door.inbox.actor);
        let has_stopped = |instance: &mut Instance| match &self.supervisor {
            None => RunningCode::Actor.run(handle, || instance.as_mut().poll(cx).is_ready()),
            Some(supervisor) => supervisor.poll(instance, &self.door, cx).is_ready(),
        };
        if handle.heartbeat.during(ThreadOwner::HostedActor, || slot.take_if(has_stopped).is_some()) {
            task.wake_by_ref();
        }
    }

    pub fn set_frozen(&self, is_frozen: bool) {
        self.is_frozen.set(is_frozen);
        self.task.get().filter(|_| !is_frozen).inspect(|task| task.wake_by_ref());
    }

    /// Drops the actor, and ends its task.
    pub fn stop(&self) {
        self.door.has_turn.set(false);
        drop(self.instance.take());
        self.task.get().inspect(|task| task.wake_by_ref());
    }

    /// What ended the instance before the one that runs.
    pub(crate) fn last_panic(&self) -> Option<Error> {
        self.supervisor.as_ref()?.last_panic()
    }
}

/// The actor ends with its task, as any other does.
struct Owner(Rc<ActorTask>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.door.has_turn.set(false);
        drop(self.0.instance.take());
        self.0.supervisor.iter().for_each(|supervisor| supervisor.retire());
        self.0.door.inbox.actor_stopped();
    }
}

/// A future in the actor's context that lasts as long as its address. actix polls it only when the actor may handle a
/// message.
struct Pump(Rc<Door>);

impl<A: Remote<Context = Context<A>>> ActorFuture<A> for Pump {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut A,
        context: &mut Context<A>,
        cx: &mut std::task::Context<'_>,
    ) -> Poll<()> {
        let door = &self.0;
        if door.has_turn.get() {
            door.has_served.set(true);
            match door.inbox.drain(actor, context) {
                Drained::All | Drained::Saturated => {}
                Drained::Some => {
                    door.has_turn.set(false);
                    cx.waker().wake_by_ref();
                }
                Drained::Unpublished => {
                    door.is_unpublished.set(true);
                    return Poll::Ready(());
                }
            }
        }
        Poll::Pending
    }
}
