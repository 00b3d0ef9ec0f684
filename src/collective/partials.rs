//! The partial results of a reduction. This module has no I/O.
//!
//! Values are always grouped as a binomial tree over the ranks would group them, so a result does not depend on which
//! ranks share a host. A rank passes on unmerged what it cannot merge in that way yet.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The merged values of the ranks `first..end`.
#[derive(Serialize, Deserialize)]
pub(super) struct Partial<U> {
    pub first: usize,
    end: usize,
    pub value: U,
}

impl<U> Partial<U> {
    pub fn of(rank: usize, value: U) -> Self {
        Self { first: rank, end: rank + 1, value }
    }

    /// Whether these two are the halves of one subtree, among `size` ranks.
    fn precedes(&self, higher: &Self, size: usize) -> bool {
        let length = self.end - self.first;
        self.first.is_multiple_of(2 * length) && higher.first == self.end && higher.end == size.min(self.end + length)
    }
}

/// Joins two sorted lists, and merges all that can be merged. `merge` gets the lower half and then the higher one.
pub(super) fn join<U>(
    own: Vec<Partial<U>>,
    theirs: Vec<Partial<U>>,
    size: usize,
    mut merge: impl FnMut(Partial<U>, Partial<U>) -> U,
) -> Vec<Partial<U>> {
    let mut merged = Vec::<Partial<U>>::new();
    for mut higher in own.into_iter().merge_by(theirs, |own, theirs| own.first < theirs.first) {
        while let Some(lower) = merged.pop_if(|lower| lower.precedes(&higher, size)) {
            higher = Partial { first: lower.first, end: higher.end, value: merge(lower, higher) };
        }
        merged.push(higher);
    }
    merged
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::Rank;

    fn binomial(rank: Rank, size: usize) -> String {
        rank.children(size).fold(rank.to_string(), |lower, child| format!("({lower} {})", binomial(child, size)))
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn the_grouping_does_not_depend_on_the_order_of_arrival(
            order in (1..70_usize).prop_flat_map(|size| Just(Vec::from_iter(0..size)).prop_shuffle()),
        ) {
            let merge = |lower: Partial<String>, higher: Partial<String>| format!("({} {})", lower.value, higher.value);
            let singles = order.iter().map(|&rank| vec![Partial::of(rank, rank.to_string())]);
            let all = singles.fold(Vec::new(), |all, one| join(all, one, order.len(), merge));
            prop_assert!(all.into_iter().map(|partial| partial.value).eq([binomial(Rank::ROOT, order.len())]));
        }
    }
}
