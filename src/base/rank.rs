//! Rank numbers, and the binomial tree over them.

use derive_more::Display;
use serde::{Deserialize, Serialize};

/// A rank's number, in the job unless said otherwise. The public API uses `usize`, since users compute with it.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Rank(pub usize);

impl Rank {
    pub const ROOT: Self = Self(0);

    /// Returns the rank above this one in the binomial tree.
    pub fn parent(self) -> Option<Self> {
        self.0.checked_sub(1).map(|below| Self(self.0 & below))
    }

    /// Returns the ranks directly below this one. A rank followed by its children's subtrees is a range of consecutive
    /// ranks, so a reduction up the tree combines in rank order.
    pub fn children(self, size: usize) -> impl DoubleEndedIterator<Item = Self> {
        let room = (size - self.0).next_power_of_two().trailing_zeros();
        (0..self.0.trailing_zeros().min(room)).map(move |bit| Self(self.0 + (1 << bit)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(rank: Rank, size: usize, seen: &mut Vec<usize>) {
        seen.push(rank.0);
        for child in rank.children(size) {
            assert_eq!(child.parent(), Some(rank));
            walk(child, size, seen);
        }
    }

    #[test]
    fn the_tree_reaches_every_rank_once_and_in_order() {
        for size in 1..300 {
            let mut seen = Vec::new();
            walk(Rank::ROOT, size, &mut seen);
            assert_eq!(seen, (0..size).collect::<Vec<_>>());
        }
    }
}
