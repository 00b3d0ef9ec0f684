//! Runs ranktor's own code on an actor of this thread, between two of its messages.

use std::any::Any;
use std::cell::RefCell;

use actix::{Actor, ActorContext};
use slab::Slab;

use super::Listed;
use crate::World;
use crate::bridge::TeamId;

/// A group or an array.
pub(crate) trait Visited {
    fn listed(&self) -> Listed;
    fn team(&self) -> TeamId;
    fn count(&self) -> usize;

    /// The indices of those on this rank, in order. The world is the whole job's.
    fn own(&self, world: &World) -> Vec<usize>;
    fn rank_of(&self, index: usize) -> usize;

    /// For one on this rank.
    fn visit(&self, index: usize, visit: Visit);
}

/// It is given the actor, which stops if it gives false. If the actor has stopped already, it is only dropped.
pub(crate) struct Visit(pub Box<Errand>);

type Errand = dyn FnOnce(&mut dyn Any) -> bool;

impl Visit {
    pub fn pay<A: Actor>(self, actor: &mut A, context: &mut A::Context) {
        if !(self.0)(actor) {
            context.terminate();
        }
    }
}

thread_local! {
    static WAITING: RefCell<Slab<Visit>> = const { RefCell::new(Slab::new()) };
}

/// Stands for a visit in a mailbox, which takes only what is `Send`. It stays on its thread.
pub(super) struct Ticket(Option<usize>);

impl Ticket {
    pub fn new(visit: Visit) -> Self {
        Self(Some(WAITING.with_borrow_mut(|waiting| waiting.insert(visit))))
    }

    pub fn redeem(&mut self) -> Option<Visit> {
        let key = self.0.take()?;
        WAITING.try_with(|waiting| waiting.borrow_mut().remove(key)).ok()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.redeem();
    }
}
