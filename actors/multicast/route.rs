//! The routes of a multicast: which rank forwards it to which.
//!
//! Every route reaches the member ranks in one order: the source, the ranks above it, and then those from the lowest
//! up. Each rank's subtree is a contiguous range of that order, so replies combine in that order on every route.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::Rank;
use crate::bridge::CHUNK;

/// The algorithm that carries a multicast from its source to the ranks of its members. On every route each of those
/// ranks receives it once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Route {
    /// The route that a model of the network predicts to be fastest for each multicast's size.
    #[default]
    Auto,
    /// The source sends to each rank itself.
    Direct,
    /// A binomial tree.
    Tree,
    /// Each rank forwards the multicast to the next higher one, and the highest to the lowest. No rank sends it twice.
    Ring,
}

/// The network model, in nanoseconds: how long a message keeps its sender busy, and how long it then travels.
const SENDING: usize = 500;
const LATENCY: usize = 2000;
const BYTES_A_NANOSECOND: usize = 10;

impl Route {
    /// Replaces `Auto` by the fastest route for a payload of `bytes` to `others` ranks besides its source.
    pub(crate) fn resolve(self, others: usize, bytes: usize) -> Self {
        if self != Self::Auto {
            return self;
        }
        let whole = SENDING + bytes / BYTES_A_NANOSECOND;
        let chunk = SENDING + bytes.min(CHUNK) / BYTES_A_NANOSECOND;
        let levels = (others + 1).next_power_of_two().ilog2() as usize;
        let hop = 2 * LATENCY + SENDING;
        let depth = (others + 1).ilog2() as usize;
        let times = [
            (others.saturating_mul(whole) + hop, Self::Direct),
            (levels * whole + depth * hop + depth.saturating_sub(1) * chunk, Self::Tree),
            (whole + others * hop + others.saturating_sub(1) * chunk, Self::Ring),
        ];
        times.into_iter().min_by_key(|&(time, _)| time).map_or(Self::Direct, |(_, route)| route)
    }
}

/// The ranks to which one rank forwards a multicast, on each route.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hops {
    direct: Vec<Rank>,
    tree: Vec<Rank>,
    ring: Option<Rank>,
}

impl Hops {
    /// Returns the hops of the source, and then those of each other member rank.
    pub fn of_all(members: impl Iterator<Item = Rank>, source: Rank) -> Vec<(Rank, Self)> {
        let order = members.chain([source]).sorted_by_key(|&rank| (rank < source, rank)).dedup().collect_vec();
        let hops = |(place, &rank): (usize, &Rank)| {
            let direct = if place == 0 { order[1..].into() } else { Vec::new() };
            let tree = Rank(place).children(order.len()).map(|child| order[child.0]).collect();
            (rank, Self { direct, tree, ring: order.get(place + 1).copied() })
        };
        order.iter().enumerate().map(hops).collect()
    }

    pub fn on(&self, route: Route) -> &[Rank] {
        match route {
            Route::Auto | Route::Direct => &self.direct,
            Route::Tree => &self.tree,
            Route::Ring => self.ring.as_slice(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn walk(hops: &BTreeMap<Rank, Hops>, route: Route, at: Rank, reached: &mut Vec<usize>) {
        for &next in hops[&at].on(route) {
            reached.push(next.0);
            walk(hops, route, next, reached);
        }
    }

    fn reached(members: &[usize], source: usize, route: Route) -> Vec<usize> {
        let members = members.iter().copied().map(Rank);
        let mut reached = Vec::new();
        walk(&Hops::of_all(members, Rank(source)).into_iter().collect(), route, Rank(source), &mut reached);
        reached
    }

    #[test]
    fn every_route_reaches_each_other_member_once_and_in_one_order() {
        for (set, source) in (0..256_u32).flat_map(|set| (0..8).map(move |source| (set, source))) {
            let members = Vec::from_iter((0..8).filter(|rank| set >> rank & 1 == 1));
            let expected = Vec::from_iter((1..8).map(|step| (source + step) % 8).filter(|rank| members.contains(rank)));
            for route in [Route::Ring, Route::Tree, Route::Direct] {
                assert_eq!(reached(&members, source, route), expected, "{members:?} from {source} by {route:?}");
            }
        }
    }

    #[test]
    fn the_ring_wraps_round_and_stops_before_its_source() {
        assert_eq!(reached(&[1, 4, 6], 5, Route::Ring), [6, 1, 4]);
        assert_eq!(reached(&[1, 4, 6], 4, Route::Ring), [6, 1]);
    }

    #[test]
    fn auto_takes_direct_for_few_the_tree_for_many_and_the_ring_for_large_payloads() {
        let choices = [(1, 1 << 30), (7, 8), (4095, 8), (4095, 1 << 20), (7, 16 << 20)];
        let routes = choices.map(|(others, bytes)| Route::Auto.resolve(others, bytes));
        assert_eq!(routes, [Route::Direct, Route::Direct, Route::Tree, Route::Tree, Route::Ring]);
    }
}
