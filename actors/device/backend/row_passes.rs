//! Describes the passes over rows that every back end provides: sorting, permuting, and the search for neighbours.
//!
//! The search works on *spheres* of four `f64`s: a centre and a radius. Each run of [`FAN_OUT`] spheres is a leaf of a
//! bounding volume hierarchy, and each run of as many nodes has a parent. Spheres that are sorted along a space-filling
//! curve therefore need no further sorting, and the cost does not depend on how much of the box is empty.

use std::ops::Range;

use crate::actors::kernel::LIST_ROW;

pub(super) const FAN_OUT: usize = 8;
pub(super) const SPHERE: usize = size_of::<[f64; 4]>();
/// A node's box has a low corner, a high corner, and the largest radius of the spheres whose centres it bounds.
pub(super) const NODE_NUMBERS: usize = 7;

/// Each variant lists its operands, in their order.
#[derive(Clone)]
pub(crate) enum RowPass {
    /// Sorts `u64` keys stably by their low `bits`. The operands are the keys, the `u32` row that each has come from,
    /// and scratch memory.
    Sort { count: usize, bits: u32 },
    /// Rearranges the rows of an array, which have `size` bytes each. The first `listed` come from the rows that an
    /// order names, which are below `appended.end`, and the `appended` rows follow. The operands are the array, the
    /// order, and scratch memory.
    Permute { size: usize, listed: usize, appended: Range<usize> },
    /// Builds the hierarchy. The operands are the spheres and the tree.
    BuildTree { count: usize },
    /// The operands are the spheres whose neighbours are wanted, those of the tree, the `u64` ids of the latter, the
    /// tree, the spans of the groups, the entries, and the `u64` number of entries so far.
    ListNeighbours(NeighbourSearch),
}

/// Lists for some groups of spheres the rows of the tree's spheres that are closer than `margin` to any of the group's.
///
/// The entries of a group are sorted by id, and then by centre. A group whose entries do not fit is only counted.
#[derive(Clone)]
pub(crate) struct NeighbourSearch {
    pub own: usize,
    pub others: usize,
    pub group_rows: usize,
    pub groups: Range<usize>,
    pub margin: f64,
    /// The number of entries that there is room for.
    pub capacity: usize,
}

/// Returns the number of nodes on each level of a tree, from the leaves up to the root. There are two levels or more.
pub(super) fn tree_levels(spheres: usize) -> Vec<usize> {
    let mut levels = vec![spheres.div_ceil(FAN_OUT).max(1)];
    while let [.., last] = levels[..]
        && (last > 1 || levels.len() < 2)
    {
        levels.push(last.div_ceil(FAN_OUT));
    }
    levels
}

impl RowPass {
    /// There is room for a copy of each leaf's spheres, and for the boxes of each other node's children.
    pub fn tree_bytes(spheres: usize) -> usize {
        let levels = tree_levels(spheres);
        FAN_OUT * (levels[0] * SPHERE + levels[1..].iter().sum::<usize>() * NODE_NUMBERS * size_of::<f64>())
    }

    /// There is room for a second copy of the keys and the rows, and for a back end's histograms.
    pub fn sort_bytes(count: usize) -> usize {
        14 * count + 1024
    }

    /// Returns how many bytes each operand must have, and whether the pass writes it.
    pub fn operands(&self) -> Vec<(usize, bool)> {
        match *self {
            Self::Sort { count, .. } => vec![(8 * count, true), (4 * count, true), (Self::sort_bytes(count), true)],
            Self::Permute { size, listed, ref appended } => {
                let rows = listed + appended.len();
                vec![(size * appended.end.max(rows), true), (4 * listed, false), (size * rows, true)]
            }
            Self::BuildTree { count } => vec![(SPHERE * count, false), (Self::tree_bytes(count), true)],
            Self::ListNeighbours(NeighbourSearch { own, others, ref groups, capacity, .. }) => vec![
                (SPHERE * own, false),
                (SPHERE * others, false),
                (8 * others, false),
                (Self::tree_bytes(others), false),
                (LIST_ROW * groups.end, true),
                (4 * capacity, true),
                (8, true),
            ],
        }
    }
}
