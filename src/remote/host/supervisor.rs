//! Replaces an actor that has panicked. The actor's inbox lies outside it, so no queued message is lost.

use std::any::type_name;
use std::cell::RefCell;
use std::rc::Rc;
use std::task::Waker;

use actix::Context;

use super::instance::{Instance, Intake, MessageSource, instance};
use crate::base::{Error, contain, print_diagnostic};
use crate::bridge::RankStatus;
use crate::remote::traits::Remote;

/// The job fails when this many instances in a row have panicked as they started.
const MAX_START_PANICS: u32 = 10;

type Factory<S> = Box<dyn FnMut(&Rc<Intake<S>>) -> Box<dyn Instance<S>>>;

pub(crate) struct Supervisor<S> {
    type_name: &'static str,
    factory: Factory<S>,
    is_unpolled: bool,
    /// How many instances in a row have panicked before they could take messages.
    start_panics: u32,
    /// The panic that ended the previous instance. The cell is shared because failed replies read it while the host is
    /// borrowed.
    pub last_panic: Rc<RefCell<Option<Error>>>,
}

impl<S: MessageSource> Supervisor<S> {
    pub fn new<A: Remote<Context = Context<A>>>(mut factory: impl FnMut() -> A + 'static) -> Self {
        let factory: Factory<S> = Box::new(move |intake| instance(factory(), Context::new(), intake));
        Self { type_name: type_name::<A>(), factory, is_unpolled: true, start_panics: 0, last_panic: Rc::default() }
    }

    pub fn make(&mut self, intake: &Rc<Intake<S>>) -> Box<dyn Instance<S>> {
        self.is_unpolled = true;
        intake.has_served.set(false);
        (self.factory)(intake)
    }

    /// Polls the instance in `slot`, and replaces it if it panics. Leaves `slot` empty once the actor has stopped for
    /// good.
    #[inline(never)]
    pub fn poll(
        &mut self,
        status: &RankStatus,
        slot: &mut Option<Box<dyn Instance<S>>>,
        intake: &Rc<Intake<S>>,
        waker: &Waker,
    ) {
        // The first poll takes no message, so that a panic in it is known to come from the actor's start.
        if std::mem::take(&mut self.is_unpolled) {
            intake.is_open.set(false);
            waker.wake_by_ref();
        }
        let panic = match contain(|| slot.as_mut().is_some_and(|instance| instance.run(waker))) {
            Ok(false) => return,
            Ok(true) => return drop((self.last_panic.take(), slot.take())),
            Err(panic) => panic.on_rank(status.rank.0),
        };
        // Dropping a context runs `stopping` and `stopped`, on an actor that may be broken.
        intake.is_open.set(false);
        let _second_panic = contain(|| drop(slot.take()));
        self.start_panics = if intake.has_served.get() { 0 } else { self.start_panics + 1 };
        let name = self.type_name;
        if self.start_panics == MAX_START_PANICS {
            status.fail(panic.and(format_args!("; `{name}` did so {MAX_START_PANICS} times in a row as it started")));
        } else if !intake.is_unpublished.get() {
            print_diagnostic(format_args!("warning: {panic}; a new `{name}` takes its place"));
            self.last_panic.replace(Some(panic));
            *slot = Some(self.make(intake));
            waker.wake_by_ref();
        }
    }
}
