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
    pub is_urgent: bool,
    pub type_name: fn() -> &'static str,
    pub combiner: fn() -> Option<Combiner>,
}

impl ListedMessage {
    const URGENT: u16 = 1 << 14;

    /// Returns the *method* of a message, which is its index in its actor's list and a bit for urgency.
    pub const fn method(index: u16, is_urgent: bool) -> u16 {
        if is_urgent { index | Self::URGENT } else { index }
    }

    #[inline]
    pub(crate) fn index(method: u16) -> usize {
        usize::from(method & !Self::URGENT)
    }

    /// ranktor's own methods have the top bit set, and none of those is urgent.
    #[inline]
    pub(crate) fn is_urgent(method: u16) -> bool {
        method / Self::URGENT == 1
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ActorType {
    pub name: &'static str,
    pub messages: &'static [ListedMessage],
}

impl ActorType {
    pub fn message(self, method: u16) -> Option<&'static ListedMessage> {
        self.messages.get(ListedMessage::index(method))
    }

    /// Starts combining the replies to a method, whose type of reply must implement `Combine`.
    pub fn fold(self, method: u16) -> Box<dyn ReplyFold> {
        let combiner = self.message(method).and_then(|listed| (listed.combiner)());
        combiner.expect("only such replies are asked for").0()
    }

    pub fn has_urgent(self) -> bool {
        self.messages.iter().any(|listed| listed.is_urgent)
    }

    /// Whether this is one of the actors that ranktor has on every rank, or for an array or for entities.
    pub fn is_built_in(self) -> bool {
        ["ranktor::actors::", "ranktor::remote::"].iter().any(|module| self.name.starts_with(module))
    }

    /// Returns the method that takes `M`. `likely` decides between types that have the same name.
    pub fn method_of<M>(self, likely: u16) -> Option<u16> {
        let mut indices = [ListedMessage::index(likely)].into_iter().chain(0..self.messages.len());
        let is_it = |listed: &ListedMessage| (listed.type_name)() == type_name::<M>();
        let index = indices.find(|&index| self.messages.get(index).is_some_and(is_it))?;
        Some(ListedMessage::method(index as u16, self.messages[index].is_urgent))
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
            None => self.named.get(&actor.plain()).map(|&(of, _)| of),
        }
    }

    pub fn describe(&self, actor: ActorId, element: Option<usize>) -> Option<String> {
        let name = self.of(actor)?.name;
        Some(match (self.named.get(&actor.plain()), element) {
            (Some((_, label)), Some(index)) => format!("element {index} of {label} (a `{name}`)"),
            (Some((_, label)), None) => format!("a `{name}` of {label}"),
            (None, _) => format!("a `{name}`"),
        })
    }
}

/// Combines encoded replies from the first to the last, as they come.
pub(crate) trait ReplyFold {
    /// The reply's buffer is usually left to the caller, for the next reply.
    fn add(&mut self, reply: &mut Parcel) -> Result<()>;

    /// Returns `None` if there was no reply.
    fn finish(self: Box<Self>) -> Result<Option<Parcel>>;
}

/// Starts a fold over the replies to one type of message.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Combiner(pub(crate) fn() -> Box<dyn ReplyFold>);
