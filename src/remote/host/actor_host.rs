//! Hosts one actor whose context ranktor owns: a group's member, a spawned or supervised actor, an array's element, or
//! an entity.
//!
//! Hosted actors differ only in where their messages are queued, and in what schedules them.

use std::rc::Rc;
use std::task::Waker;

use super::instance::{Encode, Instance, Intake, MessageSource};
use crate::base::{Error, Result, RunningCode, contain, warn};
use crate::bridge::{Parcel, RankStatus};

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
        self.intake.has_served.set(false);
        self.instance = Some(make(&self.intake));
    }

    #[inline]
    pub fn is_alive(&self) -> bool {
        self.instance.is_some()
    }

    /// Polls the actor's context. Returns true if the actor has stopped in this call.
    #[inline(always)]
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

    /// Like [`Self::poll`], for a caller that starts the next instance itself. A panic ends the instance, and is
    /// returned.
    #[inline]
    pub fn try_poll(&mut self, status: &RankStatus, waker: &Waker) -> Result<()> {
        self.intake.is_open.set(true);
        if self.contain(status, |instance, _| instance.run(waker))? {
            self.intake.source.note_end(None);
            self.instance = None;
        }
        Ok(())
    }

    /// See [`Instance::is_idle`]. An actor that has stopped is not idle.
    pub fn is_idle(&mut self, status: &RankStatus, may_have_timers: bool, waker: &Waker) -> bool {
        self.inspect(status, waker, |instance, intake| instance.is_idle(intake, may_have_timers, waker)) == Some(true)
    }

    /// Like [`Self::is_idle`], for a caller of [`Self::try_poll`].
    pub fn try_is_idle(&mut self, status: &RankStatus, waker: &Waker) -> Result<bool> {
        self.intake.is_open.set(false);
        let is_idle = self.contain(status, |instance, intake| instance.is_idle(intake, false, waker))?;
        self.instance.take_if(|_| is_idle.is_none());
        Ok(is_idle == Some(true))
    }

    /// See [`Instance::save`].
    pub fn save(&mut self, status: &RankStatus, encode: Encode, waker: &Waker) -> Option<Result<Parcel>> {
        self.inspect(status, waker, |instance, _| instance.save(encode, waker))
    }

    /// Runs `work`, which polls the instance with no messages, and so may run its timers.
    fn inspect<R>(
        &mut self,
        status: &RankStatus,
        waker: &Waker,
        work: impl FnOnce(&mut dyn Instance<S>, &Rc<Intake<S>>) -> Option<R>,
    ) -> Option<R> {
        self.intake.is_open.set(false);
        let instance = self.instance.as_mut()?;
        let result = match self.supervisor {
            None => status.run_as(RunningCode::Actor, || work(&mut **instance, &self.intake)),
            Some(_) => self.contain(status, work).map_err(|panic| self.restart(status, waker, panic)).ok()?,
        };
        self.instance.take_if(|instance| instance.has_stopped());
        result
    }

    /// Runs `work` on the instance, which must exist. A panic ends the instance.
    #[inline]
    fn contain<R>(
        &mut self,
        status: &RankStatus,
        work: impl FnOnce(&mut dyn Instance<S>, &Rc<Intake<S>>) -> R,
    ) -> Result<R> {
        let Self { intake, instance, .. } = self;
        contain(|| work(&mut **instance.as_mut().expect("the actor is alive"), intake)).map_err(|panic| {
            let panic = panic.on_rank(status.rank.0);
            intake.source.note_end(Some(&panic));
            // Dropping a context runs `stopping` and `stopped`, on an actor that may be broken.
            intake.is_open.set(false);
            let _second_panic = contain(|| drop(instance.take()));
            panic
        })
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

pub(crate) type Factory<S> = Box<dyn FnMut(&Rc<Intake<S>>) -> Box<dyn Instance<S>>>;

/// Replaces an actor that has panicked. The actor's inbox lies outside it, so no queued message is lost.
struct Supervisor<S> {
    name: &'static str,
    factory: Factory<S>,
    is_unpolled: bool,
    /// How many instances in a row have panicked before they could take messages.
    start_panics: u32,
}

/// Supervision.
impl<S: MessageSource> ActorHost<S> {
    /// From now on, replaces an instance that panics with one from the factory. `name` is that of the actor's type.
    pub fn supervise(&mut self, name: &'static str, factory: Factory<S>) {
        self.supervisor = Some(Box::new(Supervisor { name, factory, is_unpolled: true, start_panics: 0 }));
    }

    /// Polls the instance, and replaces it if it panics. Leaves no instance once the actor has stopped for good.
    #[inline(never)]
    fn poll_supervised(&mut self, status: &RankStatus, waker: &Waker) {
        // The first poll takes no message, so that a panic in it is known to come from the actor's start.
        if self.supervisor.as_mut().is_some_and(|supervisor| std::mem::take(&mut supervisor.is_unpolled)) {
            self.intake.is_open.set(false);
            waker.wake_by_ref();
        }
        match self.contain(status, |instance, _| instance.run(waker)) {
            Ok(false) => {}
            Ok(true) => {
                self.intake.source.note_end(None);
                self.instance = None;
            }
            Err(panic) => self.restart(status, waker, panic),
        }
    }

    #[cold]
    fn restart(&mut self, status: &RankStatus, waker: &Waker, panic: Error) {
        let Self { intake, instance, supervisor: Some(supervisor) } = self else { return };
        supervisor.start_panics = if intake.has_served.take() { 0 } else { supervisor.start_panics + 1 };
        let name = supervisor.name;
        if supervisor.start_panics == MAX_START_PANICS {
            status.fail(panic.and(format_args!("; `{name}` did so {MAX_START_PANICS} times in a row as it started")));
        } else if !intake.is_unpublished.get() {
            warn(format_args!("{panic}; a new `{name}` takes its place"));
            supervisor.is_unpolled = true;
            *instance = Some((supervisor.factory)(intake));
            waker.wake_by_ref();
        }
    }
}
