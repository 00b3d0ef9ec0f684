//! Where an actor is: on a rank of some `World`, or at an index of an array.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::{Result, error};
use super::rank::Rank;

/// An actor's location, packed into one `usize` to keep addresses small. The high bits tell the cases apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Place(usize);

impl Place {
    pub const MAX_ELEMENTS: usize = (1 << Self::INDEX_BITS) - 1;
    pub const MAX_HOME_RANKS: usize = 1 << 22;
    /// The place in an address from a checkpoint, whose actor was not restored.
    pub const NOT_RESTORED: Self = Self(1 << 61);

    const INDEX_BITS: u32 = 34;
    const ELEMENT_TAG: usize = 0xa5 << 56;
    const TAG_MASK: usize = 0xff << 56;
    const OUTSIDE_TAG: usize = 1 << 62;

    /// An element's *home* is the rank on which it started.
    pub fn of_element(home: Rank, index: usize) -> Self {
        Self(Self::ELEMENT_TAG | (home.0 % Self::MAX_HOME_RANKS) << Self::INDEX_BITS | index.min(Self::MAX_ELEMENTS))
    }

    /// Marks a rank number past the end of a split `World`, which might otherwise be taken for a rank of the job.
    pub fn outside_split_world(number: usize) -> Self {
        Self(number | Self::OUTSIDE_TAG)
    }

    #[inline]
    pub fn element(self) -> Option<usize> {
        (self.0 & Self::TAG_MASK == Self::ELEMENT_TAG).then_some(self.0 & Self::MAX_ELEMENTS)
    }

    /// Returns the rank, or an element's home rank. The rank may not exist unless the place has been
    /// [checked](Self::checked).
    #[inline]
    pub fn rank(self) -> Rank {
        Rank(if self.element().is_some() { (self.0 >> Self::INDEX_BITS) % Self::MAX_HOME_RANKS } else { self.0 })
    }

    /// Returns the [rank](Self::rank) if a job of this size has it.
    pub fn checked(self, size: usize) -> Result<Rank> {
        let Rank(number) = self.rank();
        if number < size {
            Ok(Rank(number))
        } else if self == Self::NOT_RESTORED {
            Err(error!(
                Undelivered,
                "this address is from a checkpoint or a store, and its actor was not restored with it"
            ))
        } else if number & !(Self::OUTSIDE_TAG - 1) == Self::OUTSIDE_TAG {
            Err(error!(Invalid, "there is no rank {} in this split `World`", number - Self::OUTSIDE_TAG))
        } else {
            Err(error!(Invalid, "there is no rank {number}: this job has ranks 0 to {}", size - 1))
        }
    }
}

impl From<Rank> for Place {
    #[inline]
    fn from(rank: Rank) -> Self {
        Self(rank.0)
    }
}

/// The ranks of a `World`, in its order.
#[derive(Clone, Debug)]
pub(crate) enum Members {
    /// All ranks of a job of this size.
    All(usize),
    Some(Arc<[Rank]>),
}

impl Members {
    pub fn len(&self) -> usize {
        match self {
            Self::All(size) => *size,
            Self::Some(list) => list.len(),
        }
    }

    /// Returns a member's rank in the job. The member must exist.
    #[inline]
    pub fn in_job(&self, member: usize) -> Rank {
        match self {
            Self::All(_) => Rank(member),
            Self::Some(list) => list[member],
        }
    }

    /// Like [`Self::in_job`], for a number from the user. [`Place::checked`] refuses one that is past the end.
    #[inline]
    pub fn place(&self, member: usize) -> Place {
        match self {
            Self::Some(list) if member >= list.len() => Place::outside_split_world(member),
            _ => self.in_job(member).into(),
        }
    }
}
