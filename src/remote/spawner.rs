//! The spawner: an actor on every rank that starts the actors sent to it by `spawn_on`.
//!
//! [`remote!`](crate::remote!) enters each serialisable actor type in a table, which is the same on all ranks. The
//! spawner receives an actor as a message whose method is its index in that table. So a spawn needs credit and delays
//! `quiet`, like any other message.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::LazyLock;

use actix::{Actor, Addr, Context, Handler, Message};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::host::{ActorTask, Delivery, Wake};
use super::send::{Origin, RemoteAddr, Reply, Target};
use super::traits::{Remote, actor_type};
use crate::base::{HandlerNames, Place, Portable, error};
use crate::bridge::{ActorId, Address, Backpressure};
use crate::rank::RankState;

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct SpawnEntry {
    actor: TypeId,
    names: HandlerNames,
    start: fn(&mut SpawnActor, &mut Context<SpawnActor>, &mut Delivery<'_>, HandlerNames),
}

#[doc(hidden)]
pub struct Spawnable(pub fn() -> Option<SpawnEntry>);

inventory::collect!(Spawnable);

/// Finds out whether `A` can be spawned. Rust picks the inherent `entry` where its bounds hold, and that of
/// [`NotSpawnable`] elsewhere.
#[doc(hidden)]
pub struct Candidate<A>(PhantomData<A>);

impl<A: Remote<Context = Context<A>> + Serialize + DeserializeOwned> Candidate<A> {
    pub fn entry(names: HandlerNames) -> Option<SpawnEntry> {
        let start = |spawner: &mut _, context: &mut _, delivery: &mut Delivery<'_>, names| {
            delivery.handle::<SpawnActor, Spawn<A>>(spawner, context, names);
        };
        Some(SpawnEntry { actor: TypeId::of::<A>(), names, start })
    }
}

#[doc(hidden)]
pub trait NotSpawnable {
    fn entry(_: HandlerNames) -> Option<SpawnEntry> {
        None
    }
}

impl<A> NotSpawnable for Candidate<A> {}

/// The table is sorted so that all ranks agree on it, since the order of registration is unspecified.
static TABLE: LazyLock<Vec<SpawnEntry>> = LazyLock::new(|| {
    let mut table: Vec<_> = inventory::iter::<Spawnable>().filter_map(|spawnable| spawnable.0()).collect();
    table.sort_by_key(|entry| entry.actor);
    table
});

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Spawn<A>(A);

impl<A: 'static> Message for Spawn<A> {
    type Result = RemoteAddr<A>;
}

struct SpawnActor(Rc<RankState>);

impl Actor for SpawnActor {
    type Context = Context<Self>;
}

impl<A: Remote<Context = Context<A>>> Handler<Spawn<A>> for SpawnActor {
    type Result = RemoteAddr<A>;

    fn handle(&mut self, Spawn(actor): Spawn<A>, _: &mut Context<Self>) -> RemoteAddr<A> {
        let address = self.0.bridge().inbound.new_address(actor_type::<A>());
        ActorTask::start(&self.0, address.actor, actor);
        RemoteAddr::new(address)
    }
}

impl Remote for SpawnActor {
    fn dispatch(&mut self, context: &mut Context<Self>, delivery: &mut Delivery<'_>) {
        let entry = TABLE[usize::from(delivery.method())];
        (entry.start)(self, context, delivery, entry.names);
    }

    fn wake(_: &Addr<Self>, _: Wake) {}
}

pub(crate) fn start_spawner(rank_state: &Rc<RankState>) {
    ActorTask::start(rank_state, ActorId::SPAWNER, SpawnActor(rank_state.clone()));
}

#[track_caller]
pub(crate) fn spawn<A: Portable + 'static>(origin: Origin, place: Place, actor: &A) -> Reply<RemoteAddr<A>> {
    let entry = TABLE.binary_search_by_key(&TypeId::of::<A>(), |entry| entry.actor);
    let target = Target { address: Address::new(place, ActorId::SPAWNER), method: entry.unwrap_or(0) as u16 };
    if entry.is_ok() {
        return target.send(origin, actor);
    }
    let error = error!(
        Invalid,
        "cannot spawn a `{}`: the linker has dropped what its `remote!` registers; link a static library with \
         --whole-archive, or build a shared one",
        type_name::<A>()
    );
    Reply::new(Err(error), target.outgoing::<A>(Backpressure::Waits))
}
