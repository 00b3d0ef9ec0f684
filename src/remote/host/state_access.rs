//! Runs ranktor's own code on a frozen actor of this thread, ahead of its timers.
//!
//! actix allows access to an actor only while its context is polled, and a poll handles the actix mailbox before timers
//! and futures. So a *marker* message is put in that mailbox, and the code runs as the marker's handler.

use std::any::Any;
use std::cell::Cell;

use actix::{Actor, ActorContext};

use crate::base::Result;
use crate::bridge::CommunicatorId;
use crate::rank::World;
use crate::remote::address_names::NamedActors;

/// A group, an array or entities, which a checkpoint freezes.
pub(crate) trait Checkpointed {
    fn listed(&self) -> NamedActors;
    fn communicator(&self) -> CommunicatorId;

    /// Fails if the actors cannot be saved or restored.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Posts a marker to each actor of this rank that did not get one when it was frozen.
    fn mark(&self) {}
}

/// A group or an array, whose actors a checkpoint reaches one by one.
pub(crate) trait Indexed: Checkpointed {
    fn count(&self) -> usize;

    /// Returns the indices of the actors on this rank, in order. `world` spans the whole job.
    fn own(&self, world: &World) -> Vec<usize>;
    fn rank_of(&self, index: usize) -> usize;

    /// Polls the context of a frozen actor on this rank. Returns false if the actor had stopped.
    fn poll(&self, world: &World, index: usize) -> bool;
}

/// A function to run on an actor's state. The actor is terminated if the function returns false.
pub(crate) struct StateAccess(pub Box<AccessFn>);

type AccessFn = dyn FnOnce(&mut dyn Any) -> bool;

thread_local! {
    static PENDING: Cell<Option<StateAccess>> = const { Cell::new(None) };
}

impl StateAccess {
    /// Calls `poll`, and runs this access at the first marker that is handled meanwhile.
    pub fn during<R>(self, poll: impl FnOnce() -> R) -> R {
        PENDING.set(Some(self));
        let result = poll();
        drop(PENDING.take());
        result
    }
}

/// Handles a marker. A marker left over from an earlier freeze does nothing if no access is pending.
pub(crate) fn at_marker<A: Actor>(actor: &mut A, context: &mut A::Context) {
    if PENDING.take().is_some_and(|StateAccess(access)| !access(actor)) {
        context.terminate();
    }
}
