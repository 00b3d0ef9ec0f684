//! Load balancing: chooses the elements that migrate, from their loads. This module has no I/O.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A rank is overloaded above this percentage of the mean load. Balancing then aims for `AIM` percent.
const OVERLOADED: u128 = 110;
const AIM: u128 = 103;

/// An element that could move: its load and its index.
pub(crate) type Offer = (u64, usize);

/// A summary of the loads of some ranks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Loads {
    total: u128,
    largest: u64,
    ranks: u64,
}

impl Loads {
    pub fn of(load: u64) -> Self {
        Self { total: load.into(), largest: load, ranks: 1 }
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            largest: self.largest.max(other.largest),
            ranks: self.ranks + other.ranks,
        }
    }

    fn of_mean(self, hundredths: u128) -> u64 {
        (self.total * hundredths / 100).div_ceil(self.ranks.into()) as u64
    }

    /// Returns the load above which a rank offers its elements, or `None` if the loads are even. A load within `noise`
    /// of the mean counts as even.
    pub fn threshold(self, noise: u64) -> Option<u64> {
        (self.largest > self.of_mean(OVERLOADED).max(self.of_mean(100) + noise)).then(|| self.of_mean(AIM))
    }
}

/// Takes each rank's load and offers. Returns for each element that migrates its old rank, its index and its new rank.
///
/// The busiest rank repeatedly passes one element to the idlest. Among those that fit there, it picks the smallest that
/// removes its whole excess, or else the largest, to keep the moves few. If none fits it passes its smallest, as long
/// as that clearly lowers the larger of the two loads.
pub(crate) fn moves(aim: u64, offers: Vec<(u64, Vec<Offer>)>) -> Vec<(usize, (usize, usize))> {
    let mut ranks = BTreeSet::from_iter(offers.iter().map(|&(load, _)| load).zip(0..));
    let mut offers = Vec::from_iter(offers.into_iter().map(|(_, offers)| BTreeSet::from_iter(offers)));
    let mut moves = Vec::new();
    // A rank that has no useful move is not put back in `ranks`.
    while let Some((busiest, from)) = ranks.pop_last().filter(|&(load, _)| load > aim) {
        let Some(&(idlest, to)) = ranks.first() else { break };
        let offers: &mut BTreeSet<Offer> = &mut offers[from];
        let room = aim.saturating_sub(idlest);
        let enough = offers.range((busiest - aim, 0)..).next().filter(|offer| offer.0 <= room);
        let fitting = enough.or(offers.range(..=(room, usize::MAX)).next_back());
        let is_gain = |offer: &&Offer| u128::from(idlest + offer.0) * AIM < u128::from(busiest) * 100;
        let Some(&(load, index)) = fitting.or(offers.first().filter(is_gain)) else { continue };
        offers.remove(&(load, index));
        ranks.remove(&(idlest, to));
        ranks.extend([(busiest - load, from), (idlest + load, to)]);
        moves.push((from, (index, to)));
    }
    moves
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn summary(loads: &[u64]) -> Loads {
        loads.iter().copied().map(Loads::of).reduce(Loads::join).unwrap()
    }

    /// Returns the loads afterwards, and the number of moves.
    fn balance(ranks: &[Vec<u64>]) -> (Vec<u64>, usize) {
        let mut loads = Vec::from_iter(ranks.iter().map(|elements| elements.iter().sum()));
        let Some(aim) = summary(&loads).threshold(0) else { return (loads, 0) };
        let offers =
            ranks.iter().enumerate().map(|(rank, elements)| elements.iter().copied().zip(1000 * rank..).collect());
        let moves = moves(aim, loads.iter().copied().zip(offers).collect());
        assert_eq!(
            BTreeSet::from_iter(moves.iter().map(|(_, (index, _))| index)).len(),
            moves.len(),
            "one has moved twice"
        );
        for &(from, (index, to)) in &moves {
            loads[from] -= ranks[index / 1000][index % 1000];
            loads[to] += ranks[index / 1000][index % 1000];
        }
        (loads, moves.len())
    }

    #[test]
    fn an_even_load_or_one_that_no_move_helps_is_left_alone() {
        assert_eq!(balance(&[vec![10; 21], vec![10; 19], vec![200]]).1, 0);
        assert_eq!(balance(&[vec![100], vec![], vec![1]]).1, 0);
        assert_eq!(summary(&[900, 0]).threshold(1000), None);
    }

    #[test]
    fn one_large_element_moves_in_place_of_many_small_ones() {
        assert_eq!(balance(&[[vec![1; 150], vec![50]].concat(), vec![1; 100]]), (vec![150, 150], 1));
        assert_eq!(balance(&[vec![7; 16], vec![], vec![], vec![]]), (vec![28; 4], 12));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]
        #[test]
        fn the_busiest_rank_gets_no_busier_and_ends_within_one_element_of_the_aim(
            ranks in prop::collection::vec(prop::collection::vec(1..100_u64, 0..40), 1..9),
        ) {
            let before = Vec::from_iter(ranks.iter().map(|elements| elements.iter().sum::<u64>()));
            let (after, _) = balance(&ranks);
            let most = *after.iter().max().unwrap();
            let largest = ranks.iter().flatten().copied().max().unwrap_or(0);
            prop_assert!(Some(&most) <= before.iter().max() && most <= summary(&before).of_mean(OVERLOADED) + largest);
        }
    }
}
