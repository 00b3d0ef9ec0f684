//! The trees of the Unbalanced Tree Search benchmark, and the worker that counts their nodes.

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// A node of a geometric tree has at most this many children.
const MOST_CHILDREN: u32 = 100;

#[derive(Clone, Copy)]
pub enum Tree {
    /// Down to `depth`, the number of a node's children has a geometric distribution with this mean.
    Geometric { mean: f64, depth: u32 },
    /// The root has `first` children. Any other node has `m` with the probability `q`, and otherwise none.
    Binomial { first: u32, q: f64, m: u32 },
}

/// A node's hash decides how many children it has, and their hashes. So any rank finds the same subtree.
#[derive(Serialize, Deserialize)]
pub struct Node {
    hash: [u8; 20],
    level: u32,
}

impl Node {
    pub fn root(seed: u32) -> Self {
        Self { hash: Sha1::new().chain_update([0; 16]).chain_update(seed.to_be_bytes()).finalize().into(), level: 0 }
    }

    fn child(&self, number: u32) -> Self {
        let hash = Sha1::new().chain_update(self.hash).chain_update(number.to_be_bytes()).finalize();
        Self { hash: hash.into(), level: self.level + 1 }
    }

    fn children(&self, tree: Tree) -> u32 {
        let [.., a, b, c, d] = self.hash;
        let uniform = f64::from(u32::from_be_bytes([a & 0x7f, b, c, d])) / 2_f64.powi(31);
        match tree {
            Tree::Geometric { depth, .. } if self.level >= depth => 0,
            Tree::Geometric { mean, .. } => {
                (((1.0 - uniform).ln() / (1.0 - 1.0 / (1.0 + mean)).ln()) as u32).min(MOST_CHILDREN)
            }
            Tree::Binomial { first, .. } if self.level == 0 => first,
            Tree::Binomial { q, m, .. } => m * u32::from(uniform < q),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub nodes: u64,
    pub leaves: u64,
    pub depth: u32,
}

impl Combine for Counts {
    fn combine(self, other: Self) -> Self {
        Self { nodes: self.nodes + other.nodes, leaves: self.leaves + other.leaves, depth: self.depth.max(other.depth) }
    }
}

pub struct Search {
    pub tree: Tree,
    pub counts: Counts,
}

impl Search {
    /// Counts a node, and returns its children.
    pub fn visit(&mut self, node: Node) -> impl Iterator<Item = Node> + use<> {
        let children = node.children(self.tree);
        self.counts = self.counts.combine(Counts { nodes: 1, leaves: (children == 0).into(), depth: node.level });
        (0..children).map(move |number| node.child(number))
    }
}

impl Worker for Search {
    type Task = Node;

    fn run(&mut self, node: Node, tasks: &mut Spawner<Node>) {
        self.visit(node).for_each(|child| tasks.spawn(child));
    }
}

/// A collective that returns what this rank has counted. The root starts on rank 0, and the others steal.
pub async fn search(world: &World, tree: Tree, seed: u32) -> ranktor::Result<Counts> {
    let pool = TaskPool::new(world, "tree", Search { tree, counts: Counts::default() })?;
    Ok(pool.run((world.rank() == 0).then(|| Node::root(seed))).await?.counts)
}
