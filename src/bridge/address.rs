//! The identifiers of actors, flows, communicators and requests.

use serde::{Deserialize, Serialize};

use crate::base::{Place, Rank};

/// Identifies an actor on its rank. Built-in actors have the lowest ids. A published actor's id holds a serial number
/// and the index of its type. A named actor's id is the fingerprint of its declaration, with the top bit set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ActorId(pub u64);

impl ActorId {
    /// The actor that starts what other ranks [spawn](crate::World::spawn_on) here.
    pub const SPAWNER: Self = Self(0);
    /// The actor through which other ranks use this one's device.
    pub const DEVICE: Self = Self(1);
    /// The actor that forwards multicasts.
    pub const ROUTER: Self = Self(2);
    const LAST_BUILT_IN: Self = Self::ROUTER;
    const NAMED: u64 = 1 << 63;

    pub fn named(fingerprint: u64) -> Self {
        Self(fingerprint | Self::NAMED)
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
