//! Serialises an array's handle, and lets a checkpoint reach the states of its elements.

use std::marker::PhantomData;
use std::rc::Rc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::closing::KnownArrays;
use super::element::ArrayElement;
use super::handle::Array;
use super::local_elements::LocalElements;
use crate::actors::multicast::ElementAddresses;
use crate::base::Result;
use crate::bridge::{ActorId, Address, CommunicatorId};
use crate::observe::ThreadOwner;
use crate::rank::{RankState, World};
use crate::remote::{Checkpointed, Indexed, NamedActors, address_names};

const KIND: &str = "array";

impl<A> Checkpointed for Array<A> {
    fn listed(&self) -> NamedActors {
        let layout = self.layout().clone();
        let name = layout.name.clone();
        let actor = layout.actor;
        let address_of = Box::new(move |index| layout.address(index));
        NamedActors { kind: KIND, name, actor, index_of: Box::new(Address::element), address_of }
    }

    fn communicator(&self) -> CommunicatorId {
        self.inner.world.communicator().membership.communicator
    }

    fn check(&self) -> Result<()> {
        self.layout().check_open()
    }

    fn mark(&self) {
        self.inner.local_elements.elements.borrow().values().for_each(ArrayElement::mark);
    }
}

impl<A> Indexed for Array<A> {
    fn count(&self) -> usize {
        self.len()
    }

    fn own(&self, _: &World) -> Vec<usize> {
        self.inner.local_elements.elements.borrow().keys().copied().collect()
    }

    fn rank_of(&self, index: usize) -> usize {
        self.at(index).rank()
    }

    /// No element is polled during a round of migration, so the pending `StateAccess` does not run then.
    fn poll(&self, world: &World, index: usize) -> bool {
        if self.inner.round_lock.try_lock().is_err() {
            return true;
        }
        let handle = &world.rank_state().handle;
        let LocalElements { common, elements, .. } = &*self.inner.local_elements;
        // A missing element has just migrated, and must not be reported as stopped.
        let poll = || elements.borrow_mut().get_mut(&index).is_none_or(|element| element.poll_frozen(common));
        handle.heartbeat.note_actor(self.layout().actor.0);
        handle.heartbeat.during(ThreadOwner::HostedActor, poll)
    }
}

impl<A> Serialize for Array<A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let layout = self.layout();
        let Some(address_names) = address_names() else { return layout.actor.serialize(serializer) };
        if !address_names.listed.iter().any(|listed| listed.actor == layout.actor) {
            return Err(serde::ser::Error::custom(format!("it holds {}, which is not saved", layout.label)));
        }
        layout.name.serialize(serializer)
    }
}

impl<'de, A> Deserialize<'de> for Array<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let actor = match address_names() {
            None => ActorId::deserialize(deserializer)?,
            Some(address_names) => {
                let name = String::deserialize(deserializer)?;
                let listed = address_names.listed.iter().find(|listed| listed.kind == KIND && listed.name == name);
                let missing = || serde::de::Error::custom(format!("it holds array {name:?}, which is not restored"));
                listed.ok_or_else(missing)?.actor
            }
        };
        let known = RankState::current().map(|rank_state| rank_state.service(Rc::<KnownArrays>::default));
        let inner = known.and_then(|known| known.open.borrow().get(&actor)?.upgrade());
        let array = inner.map(|inner| Self { inner, actor: PhantomData });
        array.ok_or_else(|| serde::de::Error::custom("an `Array` can travel only to a rank that holds a handle on it"))
    }
}
