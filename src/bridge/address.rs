//! The identifiers of actors, flows, communicators and requests.

use serde::{Deserialize, Serialize};

use crate::base::{Place, Rank};

/// Names an actor on its rank. Built-in actors have the first few. A published one has a serial number and the place of
/// its type, and a named one its fingerprint and the top bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ActorId(pub u64);

impl ActorId {
    /// The actor that starts what other ranks [spawn](crate::World::spawn_on) here.
    pub const SPAWNER: Self = Self(0);
    /// The actor through which other ranks use this one's device.
    pub const DEVICE: Self = Self(1);
    /// The actor that passes multicasts on.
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

    /// Only for a published actor.
    pub fn type_place(self) -> Option<usize> {
        (!self.may_come_late()).then_some(usize::from(self.0 as u16))
    }

    /// Whether it may come to life after messages for it have arrived.
    pub(crate) fn may_come_late(self) -> bool {
        self.is_named() || self <= Self::LAST_BUILT_IN
    }

    pub fn is_named(self) -> bool {
        self.0 & Self::NAMED != 0
    }
}

/// Names the ranks of a `World`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CommunicatorId(pub u64);

impl CommunicatorId {
    pub const JOB: Self = Self(0);
}

/// Names an unanswered request on the rank that made it.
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

/// What one rank sends to one actor, as the actor's rank names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FlowId {
    pub sender: Rank,
    pub actor: ActorId,
}
