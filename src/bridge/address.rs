//! The identifiers of actors, flows, communicators and requests.

use serde::{Deserialize, Serialize};

use crate::base::{Place, Rank};

/// Identifies an actor on its rank. Built-in actors have the lowest ids. A published actor's id holds a serial number
/// and the index of its type. A named actor's id is the fingerprint of its declaration, with the top bit set.
///
/// An actor's urgent messages go to a second id, which has the next bit set too. So they have flows and an inbox of
/// their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ActorId(pub u64);

impl ActorId {
    /// The actor that starts what other ranks [spawn](crate::World::spawn_on) here.
    pub const SPAWNER: Self = Self(0);
    /// The actor through which other ranks use this one's device.
    pub const DEVICE: Self = Self(1);
    /// The actor that forwards multicasts.
    pub const ROUTER: Self = Self(2);
    /// The actor that reports this rank's metrics.
    pub const METRICS: Self = Self(3);
    /// The actor that takes the messages between the ranks of task pools.
    pub const TASKS: Self = Self(4);
    /// The actor that spreads shared values.
    pub const SHARED: Self = Self(5);
    const LAST_BUILT_IN: Self = Self::SHARED;
    const NAMED: u64 = 1 << 63;
    const URGENT: u64 = 1 << 62;

    pub fn named(fingerprint: u64) -> Self {
        Self(fingerprint | Self::NAMED).plain()
    }

    #[inline]
    pub fn urgent(self) -> Self {
        Self(self.0 | Self::URGENT)
    }

    /// Returns the id of the actor itself, also for the id of its urgent messages.
    #[inline]
    pub fn plain(self) -> Self {
        Self(self.0 & !Self::URGENT)
    }

    #[inline]
    pub fn is_urgent(self) -> bool {
        self != self.plain()
    }

    /// Serial numbers start at 1.
    pub(crate) fn published(serial: u64, type_place: u16) -> Self {
        Self(serial << u16::BITS | u64::from(type_place))
    }

    /// Returns the index of a published actor's type in `ActorTypes`, and `None` for any other actor.
    pub fn type_place(self) -> Option<usize> {
        (!self.may_come_late()).then_some(usize::from(self.0 as u16))
    }

    /// Whether the actor may be created after messages for it have arrived.
    pub(crate) fn may_come_late(self) -> bool {
        self.is_named() || self <= Self::LAST_BUILT_IN
    }

    pub fn is_named(self) -> bool {
        self.0 & Self::NAMED != 0
    }
}

/// Identifies the set of ranks of a `World`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CommunicatorId(pub u64);

impl CommunicatorId {
    pub const JOB: Self = Self(0);
}

/// Identifies an unanswered request on the rank that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RequestId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Address {
    pub place: Place,
    /// For an element, this is its array's actor.
    pub actor: ActorId,
}

impl Address {
    #[inline]
    pub fn new(place: impl Into<Place>, actor: ActorId) -> Self {
        Self { place: place.into(), actor }
    }

    /// Returns where the actor's urgent messages go if `is_urgent` is set, and otherwise this address.
    #[inline]
    pub fn urgent_if(self, is_urgent: bool) -> Self {
        if is_urgent { Self { actor: self.actor.urgent(), ..self } } else { self }
    }

    pub fn plain(self) -> Self {
        Self { actor: self.actor.plain(), ..self }
    }

    #[inline]
    pub fn element(self) -> Option<usize> {
        self.place.element()
    }

    /// See [`Place::rank`].
    #[inline]
    pub fn rank(self) -> Rank {
        self.place.rank()
    }
}

/// Identifies a flow, the messages from one rank to one actor, on the actor's rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FlowId {
    pub sender: Rank,
    pub actor: ActorId,
}
