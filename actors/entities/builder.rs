//! Creates the entities of one name.

use std::any::{TypeId, type_name};
use std::rc::Rc;
use std::time::Duration;

use actix::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::actor::EntitiesActor;
use super::entity::Start;
use super::handle::{Entities, Known, KnownEntities};
use super::inbox::EntityKind;
use super::state_form::StateForm;
use super::stores::{AnyStore, Store};
use super::table::EntityTable;
use crate::base::{Result, ensure};
use crate::bridge::{ActorId, CommunicatorId, Parcel};
use crate::rank::{TransportKind, World};
use crate::remote::{ActorTask, Mailbox, Remote, Responder, actor_type, instance, register_named};

const IDLE_AFTER: Duration = Duration::from_secs(60);
/// The longest name, in bytes.
const LONGEST_NAME: usize = 256;

/// Describes some [`Entities`].
#[must_use]
pub struct EntitiesBuilder<A> {
    name: String,
    make: Box<Make<A>>,
    idle_after: Duration,
    store: Option<Box<dyn AnyStore>>,
}

type Make<A> = dyn Fn(&String) -> A;

impl<A: Remote<Context = Context<A>> + Serialize + DeserializeOwned> Entities<A> {
    /// Returns a builder. `make` gives the first state of a key that has none yet.
    pub fn builder(name: &str, make: impl Fn(&String) -> A + 'static) -> EntitiesBuilder<A> {
        EntitiesBuilder { name: name.into(), make: Box::new(make), idle_after: IDLE_AFTER, store: None }
    }
}

impl<A: Remote<Context = Context<A>> + Serialize + DeserializeOwned> EntitiesBuilder<A> {
    /// Sets how long an entity stays live after its last message; by default a minute. One that has a timer, a future
    /// or an actix `Addr` stays live until it has none.
    pub fn idle_after(self, idle_after: Duration) -> Self {
        Self { idle_after, ..self }
    }

    /// Makes the entities durable. Every rank must use the same database. Without a store, the states are kept in
    /// memory.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Box::new(store)), ..self }
    }

    /// Creates the entities, which last until the job ends. Every rank of the job must do so, and none waits for
    /// another.
    pub fn build(self, world: &World) -> Result<Entities<A>> {
        let label = format!("entities {:?}", self.name);
        self.check(world, &label)?;
        let Self { name, make, idle_after, store } = self;
        let stored = if store.is_some() { "a store" } else { "no store" };
        let claim =
            world.claim(label.clone(), vec![format!("actors of type `{}`", type_name::<A>()), stored.into()])?;
        let rank_state = world.rank_state();
        let id = ActorId::named(claim.fingerprint);
        rank_state.keep(claim);
        register_named::<A>(rank_state, id, label.clone());

        let of = actor_type::<A>();
        let mailbox = Mailbox::new(rank_state, id, actor_type::<EntitiesActor>(), "");
        let mailbox = mailbox.with_urgent(rank_state, of.has_urgent());
        let mut responder = Responder::new(&rank_state.handle, id, of, false, mailbox.responder.unfinished.clone());
        responder.trace_suffix = rank_state.handle.is_traced().then(|| format!(", in {label}"));
        let StateForm { encode, decode } = if store.is_some() { StateForm::<A>::STORED } else { StateForm::IN_MEMORY };
        let start: Box<Start> = Box::new(move |key, intake| {
            let state = &mut *intake.source.state.borrow_mut();
            let actor = state.as_ref().map_or_else(|| Ok(make(key)), decode)?;
            let mut snapshot = Parcel::default();
            encode(&actor, state.as_ref(), &mut snapshot)?;
            *state = Some(snapshot);
            Ok(instance(actor, Context::new(), intake))
        });
        let kind = EntityKind {
            rank_state: rank_state.clone(),
            label,
            of,
            encode,
            responder,
            spare: Default::default(),
            queued_bytes: 0.into(),
        };
        let table = Rc::new(EntityTable::new(&name, kind, start, store));

        let known = Known { id, of: TypeId::of::<A>(), table: Rc::downgrade(&table) };
        rank_state.service(KnownEntities::default).0.borrow_mut().insert(name.as_str().into(), known);
        let reported = Rc::downgrade(&table);
        let waits = move |blocking| reported.upgrade().map_or(Vec::new(), |table| table.waits(blocking));
        rank_state.bridge().inbound.add_reporter(id, waits);
        ActorTask::start_in(rank_state, mailbox, EntitiesActor { table, idle_after }, Context::new());
        Ok(Entities::find(&name).expect("a world is on its rank's thread"))
    }

    fn check(&self, world: &World, label: &str) -> Result<()> {
        let is_plain = self.name.len() <= LONGEST_NAME && !self.name.contains('\0');
        ensure!(is_plain, Invalid, "{label}: a name has at most {LONGEST_NAME} bytes, and no NUL character");
        let is_whole = world.communicator().membership.communicator == CommunicatorId::JOB;
        ensure!(is_whole, Invalid, "{label} belong to the whole job; build them on a `World` that is not split");
        let has_one_host = world.transport() != TransportKind::Mpi || world.host().ranks == world.size();
        let fits = has_one_host || !self.store.as_ref().is_some_and(|store| store.is_for_one_host());
        ensure!(fits, Invalid, "{label} have a store for one host, and this job has several; use `Postgres`");
        Ok(())
    }
}
