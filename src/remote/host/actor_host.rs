//! Hosts one actor whose context ranktor owns: a group's member, a spawned or supervised actor, or an array's element.
//!
//! Hosted actors differ only in where their messages are queued, and in what schedules them.

use std::any::type_name;
use std::cell::RefCell;
use std::rc::Rc;
use std::task::Waker;

use actix::Context;

use super::instance::{Encode, Instance, Intake, MessageSource, instance};
use crate::base::{Error, Result, RunningCode, contain, print_diagnostic};
use crate::bridge::{Parcel, RankStatus};
use crate::remote::traits::Hostable;

pub(crate) struct ActorHost<S> {
    pub intake: Rc<Intake<S>>,
    /// `None` before the actor starts, and after it has stopped.
    instance: Option<Box<dyn Instance<S>>>,
    supervisor: Option<Box<Supervisor<S>>>,
}

impl<S: MessageSource> ActorHost<S> {
    /// Creates a host whose actor has not started yet. Its source can already queue messages.
    pub fn vacant(source: S) -> Self {
        Self { intake: Intake::new(source), instance: None, supervisor: None }
    }

    pub fn start(&mut self, make: impl FnOnce(&Rc<Intake<S>>) -> Box<dyn Instance<S>>) {
        self.instance = Some(make(&self.intake));
    }

    #[inline]
    pub fn is_alive(&self) -> bool {
        self.instance.is_some()
    }

    /// Polls the actor's context. Returns true if the actor has stopped in this call.
    #[inline]
    pub fn poll(&mut self, status: &RankStatus, waker: &Waker, takes_messages: bool) -> bool {
        let Some(instance) = &mut self.instance else { return false };
        self.intake.is_open.set(takes_messages);
        if self.supervisor.is_some() {
            self.poll_supervised(status, waker);
        } else if status.run_as(RunningCode::Actor, || instance.run(waker)) {
            self.instance = None;
        }
        !self.is_alive()
    }

    /// See [`Instance::is_idle`].
    pub fn is_idle(&mut self, waker: &Waker) -> Option<bool> {
        self.intake.is_open.set(false);
        self.instance.as_mut()?.is_idle(&self.intake, waker)
    }

    /// Encodes an actor that is idle.
    pub fn save(&mut self, encode: Encode, waker: &Waker) -> Result<Parcel> {
        self.intake.is_open.set(false);
        self.instance.as_mut().expect("the actor is idle").save(encode, waker)
    }

    /// See [`Instance::mark`].
    pub fn mark(&self) {
        self.instance.iter().for_each(|instance| instance.mark());
    }

    /// Drops the context, which makes actix stop the actor. That runs the user's code, so the bridge must not be
    /// borrowed.
    pub fn stop(&mut self) {
        self.intake.is_open.set(false);
        self.instance = None;
        self.supervisor = None;
    }
}

/// The job fails when this many instances in a row have panicked as they started.
const MAX_START_PANICS: u32 = 10;

type Factory<S> = Box<dyn FnMut(&Rc<Intake<S>>) -> Box<dyn Instance<S>>>;

/// The panic that ended the previous instance. The cell is shared because failed replies read it while the host is
/// borrowed.
pub(super) type LastPanic = Rc<RefCell<Option<Error>>>;

/// Replaces an actor that has panicked. The actor's inbox lies outside it, so no queued message is lost.
struct Supervisor<S> {
    name: &'static str,
    factory: Factory<S>,
    is_unpolled: bool,
    /// How many instances in a row have panicked before they could take messages.
    start_panics: u32,
    last_panic: LastPanic,
}

/// Supervision.
impl<S: MessageSource> ActorHost<S> {
    pub fn supervised<A: Hostable>(source: S, mut make: impl FnMut() -> A + 'static) -> Self {
        let mut factory: Factory<S> = Box::new(move |intake| instance(make(), Context::new(), intake));
        let mut host = Self::vacant(source);
        host.start(&mut factory);
        let name = type_name::<A>();
        let supervisor = Supervisor { name, factory, is_unpolled: true, start_panics: 0, last_panic: Rc::default() };
        Self { supervisor: Some(Box::new(supervisor)), ..host }
    }

    pub(super) fn last_panic(&self) -> Option<LastPanic> {
        Some(self.supervisor.as_ref()?.last_panic.clone())
    }

    /// Polls the instance, and replaces it if it panics. Leaves no instance once the actor has stopped for good.
    #[inline(never)]
    fn poll_supervised(&mut self, status: &RankStatus, waker: &Waker) {
        let Self { intake, instance: slot, supervisor: Some(supervisor) } = self else { return };
        // The first poll takes no message, so that a panic in it is known to come from the actor's start.
        if std::mem::take(&mut supervisor.is_unpolled) {
            intake.is_open.set(false);
            waker.wake_by_ref();
        }
        let panic = match contain(|| slot.as_mut().is_some_and(|instance| instance.run(waker))) {
            Ok(false) => return,
            Ok(true) => return drop((supervisor.last_panic.take(), slot.take())),
            Err(panic) => panic.on_rank(status.rank.0),
        };
        // Dropping a context runs `stopping` and `stopped`, on an actor that may be broken.
        intake.is_open.set(false);
        let _second_panic = contain(|| drop(slot.take()));
        supervisor.start_panics = if intake.has_served.get() { 0 } else { supervisor.start_panics + 1 };
        let name = supervisor.name;
        if supervisor.start_panics == MAX_START_PANICS {
            status.fail(panic.and(format_args!("; `{name}` did so {MAX_START_PANICS} times in a row as it started")));
        } else if !intake.is_unpublished.get() {
            print_diagnostic(format_args!("warning: {panic}; a new `{name}` takes its place"));
            supervisor.last_panic.replace(Some(panic));
            supervisor.is_unpolled = true;
            intake.has_served.set(false);
            *slot = Some((supervisor.factory)(intake));
            waker.wake_by_ref();
        }
    }
}
