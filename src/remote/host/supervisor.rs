//! Replaces an actor that has panicked. Its inbox lies outside it, so no queued message is lost.

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Poll;

use actix::Context;

use super::task::{Door, Instance};
use crate::base::{Error, say};
use crate::remote::traits::Remote;
use crate::runtime::contain;

/// So many instances in a row may panic as they start. More would only go round and round.
const FALSE_STARTS: u32 = 10;

type Factory = Box<dyn FnMut(&Rc<Door>) -> Instance>;

pub(crate) struct Supervisor {
    pub type_name: &'static str,
    /// `None` once the actor has stopped for good.
    factory: RefCell<Option<Factory>>,
    is_unpolled: Cell<bool>,
    /// How many instances in a row have panicked before they took messages.
    false_starts: Cell<u32>,
    last_panic: RefCell<Option<Error>>,
}

impl Supervisor {
    pub fn new<A: Remote<Context = Context<A>>>(mut factory: impl FnMut() -> A + 'static) -> Self {
        let factory: Factory = Box::new(move |door| door.admit(factory(), Context::new()));
        let (is_unpolled, false_starts, last_panic) = Default::default();
        Self {
            type_name: type_name::<A>(),
            factory: RefCell::new(Some(factory)),
            is_unpolled,
            false_starts,
            last_panic,
        }
    }

    pub fn make(&self, door: &Rc<Door>) -> Instance {
        self.is_unpolled.set(true);
        door.has_served.set(false);
        self.factory.borrow_mut().as_mut().expect("a stopped actor is not polled")(door)
    }

    /// Ready once the actor has stopped for good.
    #[inline(never)]
    pub fn poll(&self, instance: &mut Instance, door: &Rc<Door>, cx: &mut std::task::Context<'_>) -> Poll<()> {
        // The first poll takes no message, so that a panic there is known to be the actor's own.
        if self.is_unpolled.take() {
            door.has_turn.set(false);
            cx.waker().wake_by_ref();
        }
        let handle = &door.inbox.handle;
        let panic = match contain(|| instance.as_mut().poll(cx)) {
            Ok(poll) => return poll.map(|()| drop(self.last_panic.take())),
            Err(panic) => panic.on_rank(handle.rank.0),
        };
        // Dropping a context runs `stopping` and `stopped`, on an actor that may be broken.
        door.has_turn.set(false);
        let _second_panic = contain(|| *instance = Box::pin(std::future::ready(())));
        self.false_starts.update(|count| if door.has_served.get() { 0 } else { count + 1 });
        if self.false_starts.get() == FALSE_STARTS {
            handle.fail(
                panic.and(format_args!("; `{}` did so {FALSE_STARTS} times in a row as it started", self.type_name)),
            );
        } else if !door.is_unpublished.get() {
            say(format_args!("warning: {panic}; a new `{}` takes its place", self.type_name));
            self.last_panic.replace(Some(panic));
            *instance = self.make(door);
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    pub fn last_panic(&self) -> Option<Error> {
        self.last_panic.borrow().clone()
    }

    /// The factory is the user's, and must not be dropped while the bridge is in use.
    pub fn retire(&self) {
        drop(self.factory.take());
    }
}
