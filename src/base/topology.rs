//! Which ranks share a host, and the trees of ranks that follow from that.
//!
//! A tree has two levels: one over the *leaders* of the hosts, and one within each host. So exactly one of its links
//! enters each host but the root's, however the launcher has placed the ranks.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::rank::Rank;

/// The hosts of the ranks of a job or of a split world, numbered in the order of their lowest ranks.
#[derive(Debug, Default)]
pub(crate) struct Topology {
    host_of: Vec<u32>,
    ranks: Vec<Vec<Rank>>,
}

impl Topology {
    /// Takes a value for each rank that identifies its host.
    pub fn new<K: Hash + Eq>(hosts: impl IntoIterator<Item = K>) -> Self {
        let mut numbers = FxHashMap::default();
        let mut topology = Self::default();
        for (rank, key) in hosts.into_iter().enumerate() {
            let host = *numbers.entry(key).or_insert(topology.ranks.len());
            topology.ranks.resize(numbers.len(), Vec::new());
            topology.ranks[host].push(Rank(rank));
            topology.host_of.push(host as u32);
        }
        topology
    }

    pub fn host_of(&self, rank: Rank) -> usize {
        self.host_of[rank.0] as usize
    }

    /// Returns a rank's host, the ranks of that host, and the rank's index among them.
    fn locate(&self, rank: Rank) -> (usize, &[Rank], usize) {
        let host = self.host_of(rank);
        let ranks = &self.ranks[host];
        (host, ranks, ranks.partition_point(|&other| other < rank))
    }

    /// Returns the rank above this one in the tree of collectives, which is binomial on both levels. Its root is rank
    /// 0.
    pub fn parent(&self, rank: Rank) -> Option<Rank> {
        let (host, ranks, index) = self.locate(rank);
        let within = Rank(index).parent().map(|parent| ranks[parent.0]);
        within.or_else(|| Rank(host).parent().map(|parent| self.ranks[parent.0][0]))
    }

    /// Returns the ranks directly below this one, those of its own host first.
    pub fn children(&self, rank: Rank) -> impl DoubleEndedIterator<Item = Rank> {
        let (host, ranks, index) = self.locate(rank);
        let leaders = Rank(host).children(self.ranks.len()).filter(move |_| index == 0);
        let within = Rank(index).children(ranks.len()).map(|child| ranks[child.0]);
        within.chain(leaders.map(|child| self.ranks[child.0][0]))
    }

    /// Returns the parent and the children.
    pub fn neighbours(&self, rank: Rank) -> impl Iterator<Item = Rank> {
        self.parent(rank).into_iter().chain(self.children(rank))
    }

    /// Returns a rank's parent and children in a tree from `root` that is binary on both levels. A rank sends at most
    /// four copies of what it gets, so this tree suits a pipeline.
    pub fn binary_tree(&self, root: Rank, rank: Rank) -> (Option<Rank>, Vec<Rank>) {
        let (root_host, _, root_index) = self.locate(root);
        let leader_index = |host| if host == root_host { root_index } else { 0 };
        let leader = |host: usize| self.ranks[host][leader_index(host)];
        let (host, ranks, index) = self.locate(rank);
        let (above, below) = binary_links(index, leader_index(host), ranks.len());
        let within = below.map(|child| ranks[child]);
        match above {
            Some(parent) => (Some(ranks[parent]), within.collect()),
            None => {
                let (above, below) = binary_links(host, root_host, self.ranks.len());
                (above.map(leader), below.map(leader).chain(within).collect())
            }
        }
    }
}

/// Returns the parent and the children of a node in a binary tree over `0..size`.
fn binary_links(node: usize, root: usize, size: usize) -> (Option<usize>, impl Iterator<Item = usize>) {
    let place = (node + size - root) % size;
    let node_at = move |place: usize| (place + root) % size;
    (place.checked_sub(1).map(|place| node_at(place / 2)), (2 * place + 1..size.min(2 * place + 3)).map(node_at))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    /// Checks that a tree reaches each rank once, and enters each other host once. Returns its depth.
    fn check(topology: &Topology, root: Rank, links: impl Fn(Rank) -> (Option<Rank>, Vec<Rank>)) -> u32 {
        let mut reached = vec![(root, 0)];
        let mut crossings = 0;
        assert_eq!(links(root).0, None);
        for next in 0..topology.host_of.len() {
            let (rank, depth) = reached[next];
            for child in links(rank).1 {
                assert_eq!(links(child).0, Some(rank));
                crossings += usize::from(topology.host_of(child) != topology.host_of(rank));
                reached.push((child, depth + 1));
            }
        }
        assert!(reached.iter().map(|(rank, _)| rank.0).sorted().eq(0..topology.host_of.len()));
        assert_eq!(crossings, topology.ranks.len() - 1);
        reached[reached.len() - 1].1
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn both_trees_reach_every_rank_in_few_steps_and_enter_each_host_once(
            hosts in (1..20_usize).prop_flat_map(|count| prop::collection::vec(0..count, 1..100)),
            root: prop::sample::Index,
        ) {
            let topology = Topology::new(&hosts);
            let root = Rank(root.index(hosts.len()));
            let most = topology.ranks.len().ilog2() + hosts.iter().counts().into_values().max().unwrap().ilog2();
            let binomial = check(&topology, Rank::ROOT, |rank| (topology.parent(rank), topology.children(rank).collect()));
            prop_assert!(binomial <= most && check(&topology, root, |rank| topology.binary_tree(root, rank)) <= most);
        }
    }
}
