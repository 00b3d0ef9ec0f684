//! Which rank keeps the second copy of each rank's share.

use std::cmp::Reverse;

use itertools::Itertools;

/// Returns each rank's partner, given a value for each rank that identifies its host. The partner is on another host if
/// there is one. A rank is the partner of several only if one host has over half of all ranks.
pub(super) fn partners(hosts: &[usize]) -> Vec<usize> {
    let size = hosts.len();
    let counts = hosts.iter().counts();
    let order = Vec::from_iter((0..size).sorted_by_key(|&rank| (Reverse(counts[&hosts[rank]]), hosts[rank])));
    let largest = counts[&hosts[order[0]]];
    let partner = |position: usize| match size - largest {
        0 => (position + 1) % size,
        others if position < largest => largest + position % others,
        _ if 2 * largest > size => position - largest,
        _ => (position + largest) % size,
    };
    let pairs = (0..size).map(|position| (order[position], order[partner(position)]));
    pairs.sorted().map(|(_, partner)| partner).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]
        #[test]
        fn a_partner_is_on_another_host_and_the_copies_are_spread_evenly(
            hosts in (1..5_usize).prop_flat_map(|count| prop::collection::vec(0..count, 2..12)),
        ) {
            let partners = partners(&hosts);
            let largest = hosts.iter().counts().into_values().max().unwrap();
            let others = hosts.len() - largest;
            for (rank, &partner) in partners.iter().enumerate() {
                prop_assert!(partner != rank && (others == 0 || hosts[partner] != hosts[rank]));
            }
            let most = if others == 0 { 1 } else { largest.div_ceil(others) };
            prop_assert!(partners.iter().counts().into_values().all(|copies| copies <= most));
        }
    }
}
