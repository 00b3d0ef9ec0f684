//! Actors that ranktor starts itself. It owns their contexts, so the progress loop can run a handler the moment that
//! its message is in, with no envelope and no switch of task.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use actix::{ActorFuture, AsyncContext, Context};

use super::{Inbox, Remote};

/// An actor's context, which both its own task and the progress loop poll. They are on one thread and never nest.
pub(crate) struct Resident {
    /// `None` once the actor has stopped.
    context: RefCell<Option<Pin<Box<dyn Future<Output = ()>>>>>,
    task: OnceCell<Waker>,
    /// Whether the inbox may still be drained in this poll. actix would otherwise go round and round.
    has_turn: Rc<Cell<bool>>,
}

impl Resident {
    pub fn start<A: Remote<Context = Context<A>>>(actor: A, mut context: Context<A>, inbox: Arc<Inbox>) -> Rc<Self> {
        let has_turn = Rc::new(Cell::new(false));
        context.spawn(Pump { inbox, has_turn: has_turn.clone() });
        let context = RefCell::new(Some(Box::pin(context.into_future(actor)) as Pin<Box<dyn Future<Output = ()>>>));
        let resident = Rc::new(Self { context, task: OnceCell::new(), has_turn });
        let owner = Owner(resident.clone());
        actix::spawn(poll_fn(move |cx| {
            owner.0.task.get_or_init(|| cx.waker().clone());
            owner.0.run();
            if owner.0.context.borrow().is_some() { Poll::Pending } else { Poll::Ready(()) }
        }));
        resident
    }

    /// Polls the actor on behalf of its task. Before that has first run, there is no need.
    #[inline]
    pub fn run(&self) {
        let (Some(task), slot) = (self.task.get(), &mut *self.context.borrow_mut()) else { return };
        self.has_turn.set(true);
        if slot.take_if(|context| context.as_mut().poll(&mut std::task::Context::from_waker(task)).is_ready()).is_some()
        {
            task.wake_by_ref();
        }
    }
}

/// The actor ends with its task, as any other does.
struct Owner(Rc<Resident>);

impl Drop for Owner {
    fn drop(&mut self) {
        drop(self.0.context.take());
    }
}

/// A future in the actor's context that never ends. actix polls it only when the actor may handle a message.
struct Pump {
    inbox: Arc<Inbox>,
    has_turn: Rc<Cell<bool>>,
}

impl<A: Remote<Context = Context<A>>> ActorFuture<A> for Pump {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut A,
        context: &mut Context<A>,
        cx: &mut std::task::Context<'_>,
    ) -> Poll<()> {
        if self.has_turn.get() && !self.inbox.drain(actor, context) {
            self.has_turn.set(false);
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.inbox.actor_stopped();
    }
}
