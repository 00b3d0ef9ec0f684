//! The ranks of a `World`.

use std::sync::Arc;

use super::place::Place;
use super::rank::Rank;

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
