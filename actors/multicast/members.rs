//! Sets of indices, stored as strided runs. A row, a column or a contiguous range of any size takes three integers.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
struct IndexRun {
    first: usize,
    stride: usize,
    count: usize,
}

/// A set of indices, in ascending order.
#[derive(Clone, Default, Hash, Serialize, Deserialize)]
pub(crate) struct Indices(Vec<IndexRun>);

impl Indices {
    /// Appends an index, which must be greater than all others.
    pub fn push(&mut self, index: usize) {
        match self.0.last_mut() {
            Some(run) if run.count == 1 => (run.stride, run.count) = (index - run.first, 2),
            Some(run) if run.first + run.count * run.stride == index => run.count += 1,
            _ => self.0.push(IndexRun { first: index, stride: 1, count: 1 }),
        }
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|run| run.count).sum()
    }

    /// Returns the memory that the runs occupy.
    pub fn bytes(&self) -> u64 {
        size_of_val(&*self.0) as u64
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|run| (0..run.count).map(|number| run.first + number * run.stride))
    }
}

impl FromIterator<usize> for Indices {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        let mut indices = Vec::from_iter(indices);
        let mut set = Self::default();
        indices.sort_unstable();
        indices.dedup();
        indices.into_iter().for_each(|index| set.push(index));
        set
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn a_set_gives_back_its_indices(indices in prop::collection::vec(0..40_usize, 0..60)) {
            let set = Indices::from_iter(indices.clone());
            let expected = BTreeSet::from_iter(indices);
            prop_assert!(set.len() == expected.len() && set.iter().eq(expected));
        }
    }

    #[test]
    fn a_column_is_one_run() {
        assert_eq!(Indices::from_iter((7..1_000_000).step_by(1000)).0.len(), 1);
    }
}
