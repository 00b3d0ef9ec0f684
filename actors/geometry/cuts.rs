//! Cuts weighted keys, which are spread over the ranks, into ranges of equal weight.
//!
//! The search fixes one byte of the cuts in each round. All cuts with a common prefix are searched together, by the
//! rank that has the number of the first of them. Only the ranks with keys under that prefix take part.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::curve::CurveKey;

/// A cut is accepted once its error is within this fraction of a rank's share.
const TOLERANCE: f64 = 0.005;

/// For each byte that follows a prefix, the weight and the number of the keys.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Histogram(BTreeMap<u8, (f64, u64)>);

impl Histogram {
    pub fn merge(mut self, other: Self) -> Self {
        other.0.into_iter().for_each(|(byte, (weight, count))| self.add(byte, weight, count));
        self
    }

    fn add(&mut self, byte: u8, weight: f64, count: u64) {
        let sums = self.0.entry(byte).or_default();
        *sums = (sums.0 + weight, sums.1 + count);
    }

    pub fn weight(&self) -> f64 {
        self.0.values().map(|(weight, _)| weight).sum()
    }

    /// Whether any of the counted keys has a prefix, which is one byte longer than theirs.
    pub fn has(&self, child: &Prefix) -> bool {
        self.0.contains_key(&byte_of(&child.key, child.bytes - 1))
    }
}

/// The first bytes of some keys, and the cuts that lie among those keys. Cut `n` is the first key of rank `n`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Prefix {
    /// The prefix, followed by zeros.
    key: CurveKey,
    bytes: usize,
    /// The weight of all smaller keys.
    before: f64,
    cuts: Range<usize>,
}

fn byte_of(key: &CurveKey, index: usize) -> u8 {
    key[index / 8].to_be_bytes()[index % 8]
}

impl Prefix {
    pub fn root(ranks: usize) -> Self {
        Self { key: [0; 5], bytes: 0, before: 0.0, cuts: 1..ranks }
    }

    /// The rank that refines this prefix. No other prefix of the same length has that rank.
    pub fn home(&self) -> usize {
        self.cuts.start
    }

    /// Returns the first key after those with this prefix, which is not empty. No key has its highest bit set.
    fn end(&self) -> CurveKey {
        let mut end = self.key;
        let mut carry = 1 << (56 - 8 * ((self.bytes - 1) % 8));
        for word in end[..=(self.bytes - 1) / 8].iter_mut().rev() {
            let has_wrapped;
            (*word, has_wrapped) = word.overflowing_add(carry);
            carry = has_wrapped.into();
        }
        end
    }

    /// Counts those of a rank's sorted keys that have this prefix.
    pub fn histogram(&self, keys: &[(CurveKey, f64)]) -> Histogram {
        let place = |key: CurveKey| keys.partition_point(|&(own, _)| own < key);
        let own = if self.bytes == 0 { keys } else { &keys[place(self.key)..place(self.end())] };
        let mut histogram = Histogram::default();
        for run in own.chunk_by(|one, other| byte_of(&one.0, self.bytes) == byte_of(&other.0, self.bytes)) {
            histogram.add(byte_of(&run[0].0, self.bytes), run.iter().map(|(_, weight)| weight).sum(), run.len() as u64);
        }
        histogram
    }

    /// Takes the histogram of all ranks' keys, and the weight that each rank is to get. Appends the cuts that this
    /// decides, each with its number, and returns the longer prefixes that have the others.
    pub fn refine(&self, histogram: &Histogram, share: f64, found: &mut Vec<(usize, CurveKey)>) -> Vec<Self> {
        let mut open = Vec::new();
        let mut before = self.before;
        let mut first = self.cuts.start;
        for (place, (&byte, &(weight, count))) in histogram.0.iter().enumerate() {
            let is_last = place + 1 == histogram.0.len();
            let end = if is_last { self.cuts.end } else { ((before + weight) / share).ceil() as usize };
            let cuts = first..end.clamp(first, self.cuts.end);
            let mut child = Self { key: self.key, bytes: self.bytes + 1, before, cuts: cuts.clone() };
            child.key[self.bytes / 8] |= u64::from(byte) << (56 - 8 * (self.bytes % 8));
            first = cuts.end;
            if count == 1 || weight <= 2.0 * TOLERANCE * share || child.bytes == size_of::<CurveKey>() {
                let nearer =
                    |cut: usize| if cut as f64 * share < before + weight / 2.0 { child.key } else { child.end() };
                found.extend(cuts.map(|cut| (cut, nearer(cut))));
            } else if !cuts.is_empty() {
                open.push(child);
            }
            before += weight;
        }
        open
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Many of these keys share their leading digits.
    fn key() -> impl Strategy<Value = CurveKey> {
        prop::array::uniform5(prop_oneof![3 => Just(7), 1 => Just(u64::MAX >> 1), 1 => 0..1_u64 << 63])
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn each_rank_gets_its_share_to_within_one_particle(
            weights in prop::collection::btree_map(key(), 0.1..9.0_f64, 1..200), ranks in 1..20_usize,
        ) {
            let keys = Vec::from_iter(weights.clone());
            let share = weights.values().sum::<f64>() / ranks as f64;
            let mut open = vec![Prefix::root(ranks)];
            let mut found = vec![(0, [0; 5]), (ranks, [u64::MAX; 5])];
            while let Some(prefix) = open.pop() {
                open.extend(prefix.refine(&prefix.histogram(&keys), share, &mut found));
            }
            found.sort();
            prop_assert!(found.iter().map(|cut| cut.0).eq(0..=ranks) && found.is_sorted_by_key(|cut| cut.1));
            let weight = |cuts: &[(usize, CurveKey)]| weights.range(cuts[0].1..cuts[1].1).map(|it| it.1).sum::<f64>();
            prop_assert!(found.windows(2).all(|cuts| weight(cuts) <= 1.01 * share + 9.0));
        }
    }
}
