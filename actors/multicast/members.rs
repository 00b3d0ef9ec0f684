//! The members of a section: a set of indices into a group or an array.

use std::rc::Rc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::{Members, Result};
use crate::bridge::{ActorId, Address};

/// The group or the array from which a section is taken.
#[derive(Clone)]
pub(crate) struct Recipients {
    pub actor: ActorId,
    pub length: usize,
    pub homes: Homes,
}

#[derive(Clone)]
pub(crate) enum Homes {
    Group(Members),
    Array(Rc<dyn ElementAddresses>),
}

/// What a multicast needs of an array. The arrays themselves are in a later layer.
pub(crate) trait ElementAddresses {
    fn address(&self, index: usize) -> Address;

    /// Fails if the array has been closed.
    fn check_open(&self) -> Result<()>;
}

#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
struct IndexRun {
    first: usize,
    stride: usize,
    count: usize,
}

/// A set of indices in ascending order, stored as strided runs. A row, a column or a contiguous range of any size takes
/// three integers.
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

    pub fn iter(&self) -> IndexIter {
        self.clone().into_iter()
    }
}

/// Yields the indices of a set in ascending order.
pub(crate) struct IndexIter {
    run: IndexRun,
    later: std::vec::IntoIter<IndexRun>,
}

impl Iterator for IndexIter {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        if self.run.count == 0 {
            self.run = self.later.next()?;
        }
        let IndexRun { first, stride, count } = self.run;
        self.run = IndexRun { first: first + stride, stride, count: count - 1 };
        Some(first)
    }
}

impl IntoIterator for Indices {
    type Item = usize;
    type IntoIter = IndexIter;

    fn into_iter(self) -> IndexIter {
        IndexIter { run: IndexRun { first: 0, stride: 0, count: 0 }, later: self.0.into_iter() }
    }
}

impl FromIterator<usize> for Indices {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        let mut set = Self::default();
        indices.into_iter().sorted_unstable().dedup().for_each(|index| set.push(index));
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
