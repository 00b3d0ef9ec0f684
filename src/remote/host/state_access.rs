//! Runs ranktor's own code on a frozen actor of this thread, ahead of its timers.
//!
//! actix gives access to an actor only while its context is polled, and a poll runs its mailbox before its timers and
//! futures. So a *marker* is put in the mailbox, and the visit takes place when that is handled.

use std::any::Any;
use std::cell::Cell;

use actix::{Actor, ActorContext};

use crate::base::Result;
use crate::bridge::{CommunicatorId, Freezable};
use crate::rank::World;
use crate::remote::address_names::NamedActors;

/// A group or an array.
pub(crate) trait Checkpointed {
    fn listed(&self) -> NamedActors;
    fn communicator(&self) -> CommunicatorId;
    fn count(&self) -> usize;

    /// The indices of those on this rank, in order. The world is the whole job's.
    fn own(&self, world: &World) -> Vec<usize>;
    fn rank_of(&self, index: usize) -> usize;

    /// An error if the actors cannot be saved or restored any more.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn freezable(&self) -> Freezable;

    /// Gives a marker to each actor of this rank that did not get one as it was frozen.
    fn mark(&self) {}

    /// Polls the context of one on this rank, frozen as it is. False if it has stopped.
    fn poll(&self, world: &World, index: usize) -> bool;
}

/// It is given the actor, which stops if it gives false.
pub(crate) struct StateAccess(pub Box<Visitor>);

type Visitor = dyn FnOnce(&mut dyn Any) -> bool;

thread_local! {
    static PENDING: Cell<Option<StateAccess>> = const { Cell::new(None) };
}

impl StateAccess {
    /// Has the first marker that `poll` handles pay this visit.
    pub fn during<R>(self, poll: impl FnOnce() -> R) -> R {
        PENDING.set(Some(self));
        let result = poll();
        drop(PENDING.take());
        result
    }
}

/// A marker is being handled. One that is left from an earlier freeze finds no visit.
pub(crate) fn at_marker<A: Actor>(actor: &mut A, context: &mut A::Context) {
    if PENDING.take().is_some_and(|StateAccess(visit)| !visit(actor)) {
        context.terminate();
    }
}
