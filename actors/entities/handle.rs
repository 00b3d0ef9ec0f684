//! The handle on the entities of one name, and the address of one of them.

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::actor::ForEntity;
use super::table::EntityTable;
use crate::base::{Place, Rank, Result, ensure};
use crate::bridge::{ActorId, Address, Backpressure, CommunicatorId, Outgoing, Parcel};
use crate::rank::RankState;
use crate::remote::{Accepts, Checkpointed, Credit, Handle, NamedActors, RemoteMessage, RemoteRecipient, Reply};

/// The longest key, in bytes. An index of PostgreSQL takes about 2,700 for a key and its entities' name together.
const LONGEST_KEY: usize = 1024;

/// Actors of one type that are addressed by a key, which may be any text of up to 1,024 bytes.
///
/// An entity is started by its first message, and deactivated when it has been idle for a while. A key has one live
/// instance in the job, on a rank that the key's hash decides. Its state is the actor itself, encoded with serde.
///
/// The handle is cheap to clone, and works on any thread. It implements serde's traits, so that an entity can keep one.
///
/// ```
/// # use ranktor::prelude::*;
/// # use serde::{Deserialize, Serialize};
/// #[derive(Default, Serialize, Deserialize)]
/// struct Counter(u64);
/// # impl Actor for Counter { type Context = Context<Self>; }
/// # #[derive(Message, Serialize, Deserialize)]
/// # #[rtype(result = "u64")]
/// # struct Add(u64);
/// # impl Handler<Add> for Counter {
/// #     type Result = u64;
/// #     fn handle(&mut self, Add(n): Add, _: &mut Context<Self>) -> u64 { self.0 += n; self.0 }
/// # }
/// remote!(Counter: Add);
///
/// ranktor::run(async |world| {
///     let visits = Entities::builder("visits", |_page| Counter::default()).build(&world)?;
///     visits.at("/index.html").send(Add(1)).await?;
///     world.barrier().await?;
///     assert_eq!(visits.at("/index.html").send(Add(0)).await?, world.size() as u64);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("entities {name:?} of the type `{}`", type_name::<A>())]
pub struct Entities<A> {
    handle: Handle,
    id: ActorId,
    name: Arc<str>,
    actor: PhantomData<fn() -> A>,
}

/// The entities of this rank by their names, each with its type.
#[derive(Clone, Default)]
pub(super) struct KnownEntities(pub Rc<RefCell<BTreeMap<Arc<str>, Known>>>);

pub(super) struct Known {
    pub id: ActorId,
    pub of: TypeId,
    pub table: Weak<EntityTable>,
}

impl<A: 'static> Entities<A> {
    /// Returns the entities of this name and type, to any actor or task on the thread of a rank that has built them.
    pub fn find(name: &str) -> Option<Self> {
        let KnownEntities(known) = RankState::current()?.service(KnownEntities::default);
        let known = known.borrow();
        let (name, known) = known.get_key_value(name).filter(|(_, known)| known.of == TypeId::of::<A>())?;
        Some(Self { handle: Handle::current()?, id: known.id, name: name.clone(), actor: PhantomData })
    }
}

impl<A> Entities<A> {
    /// Returns the address of the entity with this key. If the key is too long, sending to it is an error.
    pub fn at(&self, key: impl Into<String>) -> EntityAddr<'_, A> {
        EntityAddr { entities: self, key: key.into() }
    }

    /// The rank on which the entity with this key lives.
    pub fn rank_of(&self, key: &str) -> usize {
        (xxh3_64(key.as_bytes()) % self.handle.size() as u64) as usize
    }

    /// Returns the table of the rank that runs on this thread.
    pub(crate) fn table(&self) -> Rc<EntityTable> {
        let KnownEntities(known) = RankState::current().expect("on a rank's thread").service(KnownEntities::default);
        known
            .borrow()
            .get(&self.name)
            .and_then(|known| known.table.upgrade())
            .expect("entities last as long as their rank")
    }
}

impl<A> Checkpointed for Entities<A> {
    fn listed(&self) -> NamedActors {
        let actor = self.id;
        let address_of = Box::new(move |_| Address::new(Place::NOT_RESTORED, actor));
        NamedActors { kind: "entities", name: self.name.to_string(), actor, index_of: Box::new(|_| None), address_of }
    }

    fn communicator(&self) -> CommunicatorId {
        CommunicatorId::JOB
    }

    fn check(&self) -> Result<()> {
        let name = &self.name;
        ensure!(!self.table().has_store(), Invalid, "entities {name:?} have a store, so a checkpoint cannot hold them");
        Ok(())
    }
}

impl<A> Serialize for Entities<A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name)
    }
}

impl<'de, A: 'static> Deserialize<'de> for Entities<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let missing = || format!("this rank has built no entities {name:?} of the type `{}`", type_name::<A>());
        Self::find(&name).ok_or_else(|| serde::de::Error::custom(missing()))
    }
}

/// The address of one entity, from [`Entities::at`]. The messages of one rank are handled in the order of the calls,
/// also when the entity is deactivated between them.
#[derive_where::derive_where(Clone)]
#[derive(derive_more::Debug)]
#[debug("the key {key:?} of {entities:?}")]
pub struct EntityAddr<'a, A> {
    entities: &'a Entities<A>,
    key: String,
}

impl<A> EntityAddr<'_, A> {
    /// Sends, and waits for the reply. With a store, the reply comes once the state that the handler left is durable.
    ///
    /// After an error of the kind [`Store`](crate::ErrorKind::Store), the change may have been stored or not.
    #[track_caller]
    pub fn send<M: RemoteMessage>(&self, message: M) -> Reply<M::Result>
    where
        A: Accepts<M>,
    {
        match self.wrap(&message) {
            Ok(wrapped) => self.entities.handle.send(self.recipient(), wrapped),
            Err(error) => {
                let to = self.recipient::<M>().target.address;
                Reply::new(Err(error), Outgoing { to, type_name: type_name::<M>(), backpressure: Backpressure::Waits })
            }
        }
    }

    /// Sends without waiting. If the store then fails, the message is counted as [lost](crate::World::lost_messages).
    pub fn do_send<M: RemoteMessage>(&self, message: M) -> Result<()>
    where
        A: Accepts<M>,
    {
        self.entities.handle.do_send(self.recipient(), self.wrap(&message)?)
    }

    /// Like [`Self::do_send`], but waits until the message has left.
    #[track_caller]
    pub fn feed<M: RemoteMessage>(&self, message: M) -> Credit
    where
        A: Accepts<M>,
    {
        match self.wrap(&message) {
            Ok(wrapped) => self.entities.handle.feed(self.recipient(), wrapped),
            Err(error) => Credit::later(Err(error)),
        }
    }

    fn recipient<M>(&self) -> RemoteRecipient<ForEntity<M>>
    where
        A: Accepts<M>,
    {
        RemoteRecipient::new(Address::new(Rank(self.entities.rank_of(&self.key)), self.entities.id), A::METHOD)
    }

    fn wrap<M: RemoteMessage>(&self, message: &M) -> Result<ForEntity<M>>
    where
        A: Accepts<M>,
    {
        let Self { entities: Entities { name, .. }, key } = self;
        let length = key.len();
        ensure!(
            length <= LONGEST_KEY,
            Limit,
            "a key of entities {name:?} has {length} bytes, and the limit is {LONGEST_KEY}"
        );
        let mut parcel = Parcel::roomy();
        parcel.encode(A::METHOD, message)?;
        Ok(ForEntity { key: key.clone(), parcel, message: PhantomData })
    }
}
