//! One actor on every rank, under one name.

use std::any::type_name;
use std::sync::Arc;

use actix::{Addr, Context};

use super::address_names::NamedActors;
use super::host::{ActorTask, Checkpointed, Indexed, Mailbox, lasting_addr};
use super::send::RemoteAddr;
use super::traits::{Remote, actor_type, register_named};
use crate::base::{Members, Rank, Result};
use crate::bridge::{ActorId, Address, CommunicatorId};
use crate::rank::{Membership, World};

/// One actor on every rank, under one name.
///
/// Each rank starts its own member without waiting for the others: a message that arrives early is queued. A member
/// lives until it stops itself or the job ends, even if this handle is dropped.
///
/// ```
/// # use ranktor::prelude::*;
/// # #[derive(Default)]
/// # struct Counter(u64);
/// # impl Actor for Counter { type Context = Context<Self>; }
/// # #[derive(Message, serde::Serialize, serde::Deserialize)]
/// # #[rtype(result = "u64")]
/// # struct Add(u64);
/// # impl Handler<Add> for Counter {
/// #     type Result = u64;
/// #     fn handle(&mut self, Add(n): Add, _: &mut Context<Self>) -> u64 { self.0 += n; self.0 }
/// # }
/// # remote!(Counter: Add);
/// ranktor::run(async |world| {
///     let counters = Group::new(&world, "counters", Counter::default())?;
///     counters.iter().for_each(|counter| counter.do_send(Add(1)));
///     world.quiet().await?;
///     assert_eq!(counters.local().send(Add(0)).await?, world.size() as u64);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("Group<{}> of {}", type_name::<A>(), members.len())]
pub struct Group<A: Remote> {
    pub(crate) actor: ActorId,
    pub(crate) members: Members,
    name: Arc<str>,
    communicator: CommunicatorId,
    local: Addr<A>,
}

impl<A: Remote<Context = Context<A>>> Group<A> {
    /// Starts this rank's member. Every rank that is sent a message must do so, with the same name and type.
    pub fn new(world: &World, name: &str, actor: A) -> Result<Self> {
        Self::create(world, name, |_| actor)
    }

    /// Like [`Self::new`], for a member that needs the group's handle to reach the others.
    pub fn create(world: &World, name: &str, make: impl FnOnce(&Self) -> A) -> Result<Self> {
        let context = Context::new();
        let (group, mailbox) = Self::register(world, name, actix::AsyncContext::address(&context))?;
        ActorTask::start_in(world.rank_state(), mailbox, make(&group), context);
        Ok(group)
    }

    /// Like [`Self::create`], but `make` replaces a member that panics, as in [`World::supervise`]. The address from
    /// [`Self::local`] leads to the new member too.
    pub fn supervised(world: &World, name: &str, mut make: impl FnMut(&Self) -> A + 'static) -> Result<Self> {
        let (local, new_context) = lasting_addr();
        let (group, mailbox) = Self::register(world, name, local)?;
        let own = group.clone();
        ActorTask::supervise(world.rank_state(), mailbox, move |intake| (make(&own), new_context(intake)));
        Ok(group)
    }

    fn register(world: &World, name: &str, local: Addr<A>) -> Result<(Self, Mailbox)> {
        let label = format!("group {name:?}");
        let claim = world.claim(label.clone(), vec![format!("actors of type `{}`", type_name::<A>())])?;
        let actor = ActorId::named(claim.fingerprint);
        let Membership { communicator, members, .. } = world.communicator().membership.clone();
        let mailbox = Mailbox::new(world.rank_state(), actor, actor_type::<A>(), format_args!(", in {label}"));
        register_named::<A>(world.rank_state(), actor, label);
        world.rank_state().keep(claim);
        Ok((Self { actor, members, name: name.into(), communicator, local }, mailbox))
    }
}

impl<A: Remote> Group<A> {
    /// Returns the member on the given rank of the group's world. If there is no such rank, sending to it is an error.
    #[inline]
    pub fn on(&self, rank: usize) -> RemoteAddr<A> {
        RemoteAddr::new(Address::new(self.members.place(rank), self.actor))
    }

    /// Returns all members, in rank order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RemoteAddr<A>> + DoubleEndedIterator {
        (0..self.members.len()).map(|rank| self.on(rank))
    }

    /// Returns this rank's member as a plain actix address, for messages that need not be serialisable. Such messages
    /// are not ordered with respect to those sent through [`Self::on`].
    pub fn local(&self) -> &Addr<A> {
        &self.local
    }
}

impl<A: Remote> Checkpointed for Group<A> {
    fn listed(&self) -> NamedActors {
        let actor = self.actor;
        let count = self.count();
        NamedActors {
            kind: "group",
            name: self.name.to_string(),
            actor,
            index_of: Box::new(move |address| Some(address.rank().0).filter(|&rank| rank < count)),
            address_of: Box::new(move |rank| Address::new(Rank(rank.min(count)), actor)),
        }
    }

    fn communicator(&self) -> CommunicatorId {
        self.communicator
    }
}

impl<A: Remote> Indexed for Group<A> {
    fn count(&self) -> usize {
        self.members.len()
    }

    fn own(&self, world: &World) -> Vec<usize> {
        vec![world.rank()]
    }

    fn rank_of(&self, index: usize) -> usize {
        index
    }

    fn poll(&self, world: &World, _: usize) -> bool {
        let receiver = world.rank_state().bridge().inbound.receiver(self.actor);
        receiver.is_some_and(|receiver| receiver.run_frozen())
    }
}
