//! A binary tree of point masses, stored in depth-first order.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};
use ranktor::{Result, View, Workspace};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Mass {
    pub at: [f64; 3],
    pub mass: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Link {
    /// The square of the distance beyond which the node stands for its bodies. It is negative if they coincide.
    squared: f64,
    /// The next node outside this node's subtree.
    next: usize,
}

/// The lowest and the highest corner.
pub type Cuboid = [[f64; 3]; 2];

pub fn around(masses: &[Mass]) -> Cuboid {
    let corner =
        |start, pick: fn(f64, f64) -> f64| from_fn(|axis| masses.iter().map(|mass| mass.at[axis]).fold(start, pick));
    [corner(f64::INFINITY, f64::min), corner(f64::NEG_INFINITY, f64::max)]
}

pub struct Tree {
    /// The total mass and the centre of mass of each node's bodies.
    pub nodes: View<Mass, 1>,
    links: View<Link, 1>,
}

/// Splits at the median, so bodies that coincide do not make the tree deep.
fn grow(bodies: &mut [Mass], theta: f64, first: usize, nodes: &mut [Mass], links: &mut [Link]) {
    let count = bodies.len();
    let [low, high] = around(bodies);
    if count == 1 {
        return (nodes[first], links[first]) = (bodies[0], Link { squared: -1.0, next: first + 1 });
    }
    let side = |axis: usize| high[axis] - low[axis];
    let longest = (0..3).max_by(|&one, &other| side(one).total_cmp(&side(other))).unwrap_or(0);
    bodies.select_nth_unstable_by(count / 2, |one, other| one.at[longest].total_cmp(&other.at[longest]));
    let (lower, upper) = bodies.split_at_mut(count / 2);
    let second = first + count / 2 * 2;
    grow(lower, theta, first + 1, nodes, links);
    grow(upper, theta, second, nodes, links);

    let one = nodes[first + 1];
    let other = nodes[second];
    let part = if other.mass > 0.0 { other.mass / (one.mass + other.mass) } else { 0.0 };
    let at: [f64; 3] = from_fn(|axis| one.at[axis] + part * (other.at[axis] - one.at[axis]));
    let size: f64 = (0..3).map(|axis| side(axis).powi(2)).sum();
    // Whatever theta is, a node must not stand for its bodies at a point within their bounding box.
    let to_corner: f64 = (0..3).map(|axis| (at[axis] - low[axis]).max(high[axis] - at[axis]).powi(2)).sum();
    nodes[first] = Mass { at, mass: one.mass + other.mass };
    links[first] = Link {
        squared: if size == 0.0 { -1.0 } else { to_corner.max(size / (theta * theta)) },
        next: first + 2 * count - 1,
    };
}

impl Tree {
    /// Builds the tree in the workspace's memory, under this name.
    pub async fn grow(scratch: &mut Workspace, name: &str, bodies: &mut [Mass], theta: f64) -> Result<Self> {
        let count = (2 * bodies.len()).saturating_sub(1);
        let nodes = scratch.buffer(&format!("{name} nodes"), count)?;
        let links = scratch.buffer(&format!("{name} links"), count)?;
        if count > 0 {
            grow(bodies, theta, 0, nodes.view_mut().await?.as_row_mut(), links.view_mut().await?.as_row_mut());
        }
        Ok(Self { nodes: nodes.view().await?, links: links.view().await? })
    }

    /// Returns the fewest nodes that stand for all the tree's bodies, as seen from anywhere in the cuboid.
    pub fn seen_from(&self, [low, high]: Cuboid) -> impl Iterator<Item = (usize, Mass)> {
        let nodes = self.nodes.as_row();
        let links = self.links.as_row();
        let mut next = 0;
        std::iter::from_fn(move || {
            loop {
                let number = next;
                let node = *nodes.get(next)?;
                let gap = |axis: usize| node.at[axis] - node.at[axis].clamp(low[axis], high[axis]);
                let is_far = gap(0) * gap(0) + gap(1) * gap(1) + gap(2) * gap(2) > links[number].squared;
                next = if is_far { links[number].next } else { number + 1 };
                if is_far {
                    return Some((number, node));
                }
            }
        })
    }
}
