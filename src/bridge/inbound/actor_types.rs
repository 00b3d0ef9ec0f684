//! The type of each actor of a rank, for reports. The type is still known after the actor has stopped.

use std::any::type_name;

use rustc_hash::FxHashMap;

use crate::base::Result;
use crate::bridge::address::ActorId;
use crate::bridge::codec::Parcel;

#[doc(hidden)]
pub struct ListedMessage {
    /// The names of the actor's type and of the message's, as `remote!` spells them.
    pub names: (&'static str, &'static str),
    pub type_name: fn() -> &'static str,
    pub combiner: fn() -> Option<Combiner>,
}

#[derive(Clone, Copy)]
pub(crate) struct ActorType {
    pub name: &'static str,
    /// A message type's index in this list is its *method*.
    pub messages: &'static [ListedMessage],
}

impl ActorType {
    pub fn message(self, method: u16) -> Option<&'static ListedMessage> {
        self.messages.get(usize::from(method))
    }

    /// Returns the method that takes `M`. `likely` decides between types that have the same name.
    pub fn method_of<M>(self, likely: u16) -> Option<u16> {
        let mut methods = [likely].into_iter().chain(0..self.messages.len() as u16);
        methods.find(|&method| self.message(method).is_some_and(|listed| (listed.type_name)() == type_name::<M>()))
    }
}

#[derive(Default)]
pub(crate) struct ActorTypes {
    /// A published actor's id holds an index into this list, so nothing is stored for each actor.
    published: Vec<ActorType>,
    /// Groups and arrays, with their labels.
    named: FxHashMap<ActorId, (ActorType, String)>,
}

impl ActorTypes {
    /// Returns the type's index among the types of published actors, and adds the type if it is new.
    pub fn place_of(&mut self, wanted: ActorType) -> u16 {
        let known = self.published.iter().position(|known| known.name == wanted.name);
        known.unwrap_or_else(|| {
            self.published.push(wanted);
            self.published.len() - 1
        }) as u16
    }

    pub fn add_named(&mut self, actor: ActorId, of: ActorType, label: String) {
        self.named.insert(actor, (of, label));
    }

    pub fn forget(&mut self, actor: ActorId) {
        self.named.remove(&actor);
    }

    /// Returns an actor's type, which for an array is the type of its elements. A built-in actor has none.
    pub fn of(&self, actor: ActorId) -> Option<ActorType> {
        match actor.type_place() {
            Some(place) => self.published.get(place).copied(),
            None => self.named.get(&actor).map(|&(of, _)| of),
        }
    }

    pub fn describe(&self, actor: ActorId, element: Option<usize>) -> Option<String> {
        let name = self.of(actor)?.name;
        Some(match (self.named.get(&actor), element) {
            (Some((_, label)), Some(index)) => format!("element {index} of {label} (a `{name}`)"),
            (Some((_, label)), None) => format!("a `{name}` of {label}"),
            (None, _) => format!("a `{name}`"),
        })
    }
}

/// Combines encoded replies, of which there is at least one, from the first to the last.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Combiner(pub(crate) fn(Vec<Parcel>) -> Result<Parcel>);
