//! Hosts one actor whose context ranktor owns: a group's member, a spawned or supervised actor, or an array's element.
//!
//! Hosted actors differ only in where their messages are queued, and in what schedules them.

use std::rc::Rc;
use std::task::Waker;

use super::instance::{Encode, Instance, Intake, MessageSource};
use super::supervisor::Supervisor;
use crate::base::{Result, RunningCode};
use crate::bridge::{Parcel, RankStatus};

pub(crate) struct ActorHost<S> {
    intake: Rc<Intake<S>>,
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

    pub fn start_supervised(&mut self, mut supervisor: Supervisor<S>) {
        self.start(|intake| supervisor.make(intake));
        self.supervisor = Some(Box::new(supervisor));
    }

    #[inline]
    pub fn intake(&self) -> &Rc<Intake<S>> {
        &self.intake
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
        if let Some(supervisor) = &mut self.supervisor {
            supervisor.poll(status, &mut self.instance, &self.intake, waker);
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
