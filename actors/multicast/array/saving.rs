//! An array in a message or a checkpoint: its handle, and the way to its elements' states.

use std::marker::PhantomData;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Array;
use super::element::Element;
use super::handle::Known;
use crate::World;
use crate::bridge::{ActorId, Address, Freezable, TeamId};
use crate::error;
use crate::remote::{Listed, Visited, ledger};
use crate::runtime::{Code, Node, Occupant};

const KIND: &str = "array";

impl<A> Visited for Array<A> {
    fn listed(&self) -> Listed {
        let layout = self.layout().clone();
        let (name, actor) = (layout.name.clone(), layout.actor);
        let address_of = Box::new(move |index| layout.address(index));
        Listed { kind: KIND, name, actor, index_of: Box::new(Address::element), address_of }
    }

    fn team(&self) -> TeamId {
        self.inner.world.team().seat.team
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn own(&self, _: &World) -> Vec<usize> {
        self.inner.stock.elements.borrow().keys().copied().collect()
    }

    fn rank_of(&self, index: usize) -> usize {
        self.at(index).rank()
    }

    fn check(&self) -> error::Result<()> {
        self.layout().check_open()
    }

    fn freezable(&self) -> Freezable {
        Freezable { actor: self.layout().actor, on_freeze: Box::new(|| ()) }
    }

    fn mark(&self) {
        self.inner.stock.elements.borrow().values().for_each(Element::mark);
    }

    /// While elements are being moved none is polled, so the visit is not paid.
    fn poll(&self, world: &World, index: usize) -> bool {
        if self.inner.turn.try_lock().is_err() {
            return true;
        }
        let (home, elements) = (&world.node().home, &self.inner.stock.elements);
        // It may have just moved away, and has not stopped then.
        let poll = || elements.borrow_mut().get_mut(&index).is_none_or(Element::poll_frozen);
        home.heartbeat.note_actor(self.layout().actor);
        home.heartbeat.during(Occupant::HostedActor, || Code::Actor.run(home, poll))
    }
}

impl<A> Serialize for Array<A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match ledger() {
            None => self.layout().actor.serialize(serializer),
            Some(ledger) if ledger.listed.iter().any(|listed| listed.actor == self.layout().actor) => {
                self.layout().name.serialize(serializer)
            }
            Some(_) => Err(serde::ser::Error::custom(format!("it holds {}, which is not saved", self.layout().label))),
        }
    }
}

impl<'de, A> Deserialize<'de> for Array<A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let actor = match ledger() {
            None => ActorId::deserialize(deserializer)?,
            Some(ledger) => {
                let name = String::deserialize(deserializer)?;
                let listed = ledger.listed.iter().find(|listed| listed.kind == KIND && listed.name == name);
                listed
                    .ok_or_else(|| serde::de::Error::custom(format!("it holds array {name:?}, which is not restored")))?
                    .actor
            }
        };
        let inner = Node::current().and_then(|node| node.service(Known::default).borrow().get(&actor)?.upgrade());
        let array = inner.map(|inner| Self { inner, actor: PhantomData });
        array.ok_or_else(|| serde::de::Error::custom("an `Array` can travel only to a rank that holds a handle on it"))
    }
}
