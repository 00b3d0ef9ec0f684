//! The search for neighbours on the host. A vector holds one number of all spheres of a leaf, or of all children of a
//! node.

use std::array::from_fn;
use std::cell::Cell;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, Simd, dispatch, f64x8, prelude::*};

use crate::actors::device::backend::row_passes::{FAN_OUT, NODE_NUMBERS, NeighbourSearch, tree_levels};

type Sphere = [f64; 4];
/// The spheres of a leaf. One that does not exist has a NaN for its centre.
type Leaf = [[f64; FAN_OUT]; 4];
/// The boxes of a node's children. One that does not exist is [`EMPTY`].
type Node = [[f64; FAN_OUT]; NODE_NUMBERS];
type Bounds = [f64; NODE_NUMBERS];

/// Counting takes a time that grows with the square of the rows, so a longer list is sorted by comparisons.
const MOST_RANKED: usize = 768;

const EMPTY: Bounds = {
    let [low, high] = [f64::INFINITY, f64::NEG_INFINITY];
    [low, low, low, high, high, high, 0.0]
};

#[inline(always)]
fn union(one: Bounds, other: Bounds) -> Bounds {
    from_fn(|number| if (other[number] < one[number]) == (number < 3) { other[number] } else { one[number] })
}

#[inline(always)]
fn bounds_of(spheres: &[Sphere]) -> Bounds {
    spheres.iter().map(|&[x, y, z, radius]| [x, y, z, x, y, z, radius]).fold(EMPTY, union)
}

pub(super) fn build_tree(spheres: &[Sphere], tree: &mut [f64]) {
    let levels = tree_levels(spheres.len());
    let (leaves, nodes) = tree.split_at_mut(levels[0] * size_of::<Leaf>() / size_of::<f64>());
    for (leaf, spheres) in cast_slice_mut::<_, Leaf>(leaves).iter_mut().zip(spheres.chunks(FAN_OUT)) {
        *leaf = from_fn(|number| from_fn(|lane| spheres.get(lane).map_or(f64::NAN, |sphere| sphere[number])));
    }
    let nodes = cast_slice_mut::<_, Node>(nodes);
    let mut children = 0..0;
    for &count in &levels[1..] {
        for parent in 0..count {
            let boxes: [Bounds; FAN_OUT] = from_fn(|lane| match parent * FAN_OUT + lane {
                leaf if children.is_empty() => spheres.chunks(FAN_OUT).nth(leaf).map_or(EMPTY, bounds_of),
                child => nodes[children.clone()].get(child).map_or(EMPTY, |node| {
                    (0..FAN_OUT).map(|lane| node.map(|numbers| numbers[lane])).fold(EMPTY, union)
                }),
            });
            nodes[children.end + parent] = from_fn(|number| boxes.map(|bounds| bounds[number]));
        }
        children = children.end..children.end + count;
    }
}

pub(super) struct Tree<'a> {
    spheres: &'a [Sphere],
    ids: &'a [u64],
    leaves: &'a [Leaf],
    /// The nodes of each level, from the root down.
    levels: Vec<&'a [Node]>,
}

/// The memory of a search, which serves one group after another.
#[derive(Default)]
struct Frontier {
    nodes: Vec<u32>,
    next: Vec<u32>,
    ids: Vec<u64>,
    keys: Vec<i32>,
}

thread_local! {
    static SPARE_FRONTIER: Cell<Frontier> = Cell::default();
}

/// Appends the children of a node that have their bit set. The list must have room for all its children.
#[inline(always)]
fn append(list: &mut [u32], count: &mut usize, node: u32, bits: u64) {
    /// For each byte, the positions of its set bits.
    const POSITIONS: [[u32; FAN_OUT]; 256] = {
        let mut table = [[0; FAN_OUT]; 256];
        let mut at = 0;
        while at < 256 * FAN_OUT {
            let (byte, bit) = (at / FAN_OUT, at % FAN_OUT);
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u32;
            at += 1;
        }
        table
    };
    static TABLE: [[u32; FAN_OUT]; 256] = POSITIONS;
    for (child, position) in list[*count..][..FAN_OUT].iter_mut().zip(&TABLE[bits as u8 as usize]) {
        *child = (node * FAN_OUT as u32).wrapping_add(*position);
    }
    *count += (bits as u8).count_ones() as usize;
}

impl<'a> Tree<'a> {
    pub fn new(spheres: &'a [Sphere], ids: &'a [u64], tree: &'a [f64]) -> Self {
        let counts = tree_levels(spheres.len());
        let (leaves, nodes) = tree.split_at(counts[0] * size_of::<Leaf>() / size_of::<f64>());
        let mut nodes: &[Node] = cast_slice(nodes);
        let levels = counts[1..].iter().rev().map(|count| nodes.split_off(nodes.len() - count..).expect("it fits"));
        Self { spheres, ids, leaves: cast_slice(leaves), levels: levels.collect() }
    }

    pub fn list(
        &self,
        level: Level,
        search: &NeighbourSearch,
        own: &[Sphere],
        spans: &mut [[u64; 2]],
        entries: &mut [u32],
        total: &mut u64,
    ) {
        let mut frontier = SPARE_FRONTIER.take();
        let groups = own.chunks(search.group_rows).zip(spans).skip(search.groups.start);
        for (group, span) in groups {
            let count = dispatch!(level, simd => self.find(simd, group, search.margin, &mut frontier));
            *span = [*total, *total + count as u64];
            *total = span[1];
            if let Some(entries) = entries.get_mut(span[0] as usize..span[1] as usize) {
                dispatch!(level, simd => self.sort(simd, &mut frontier, entries));
            }
        }
        SPARE_FRONTIER.set(frontier);
    }

    /// Descends level by level, and leaves the rows that it finds in `frontier.nodes`. Returns their number.
    #[inline(always)]
    fn find<S: Simd>(&self, simd: S, group: &[Sphere], margin: f64, frontier: &mut Frontier) -> usize {
        let Frontier { nodes, next, .. } = frontier;
        let own = bounds_of(group);
        let mut count = 1;
        nodes.resize(nodes.len().max(1), 0);
        nodes[0] = 0;
        for level in &self.levels {
            next.resize(next.len().max(FAN_OUT * count), 0);
            for &number in &nodes[..std::mem::take(&mut count)] {
                let node = &level[number as usize];
                let mut squared = f64x8::splat(simd, 0.0);
                for axis in 0..3 {
                    let above = f64x8::from_slice(simd, &node[axis]) - own[3 + axis];
                    let below = f64x8::splat(simd, own[axis]) - f64x8::from_slice(simd, &node[3 + axis]);
                    let gap = above.max(below).max(0.0);
                    squared += gap * gap;
                }
                let reach = f64x8::from_slice(simd, &node[6]) + (own[6] + margin);
                append(next, &mut count, number, squared.simd_lt(reach * reach).to_bitmask());
            }
            std::mem::swap(nodes, next);
        }
        next.resize(next.len().max(FAN_OUT * count), 0);
        for &number in &nodes[..std::mem::take(&mut count)] {
            let leaf = &self.leaves[number as usize];
            let radii = f64x8::from_slice(simd, &leaf[3]) + margin;
            let mut is_near = fearless_simd::mask64x8::splat(simd, false);
            for sphere in group {
                let x = f64x8::from_slice(simd, &leaf[0]) - sphere[0];
                let y = f64x8::from_slice(simd, &leaf[1]) - sphere[1];
                let z = f64x8::from_slice(simd, &leaf[2]) - sphere[2];
                let reach = radii + sphere[3];
                is_near |= x.mul_add(x, y.mul_add(y, z * z)).simd_lt(reach * reach);
            }
            append(next, &mut count, number, is_near.to_bitmask());
        }
        std::mem::swap(nodes, next);
        count
    }

    /// Sorts the rows that [`Self::find`] has left by id, and then by centre.
    #[inline(always)]
    fn sort<S: Simd>(&self, simd: S, frontier: &mut Frontier, sorted: &mut [u32]) {
        let Frontier { nodes, ids, keys, .. } = frontier;
        let rows = &nodes[..sorted.len()];
        if rows.len() <= MOST_RANKED {
            ids.clear();
            ids.extend(rows.iter().map(|&row| self.ids[row as usize]));
            let least = ids.iter().fold(u64::MAX, |least, &id| least.min(id));
            let bits = ids.iter().fold(0, |bits, id| bits | (id - least));
            let dropped = (u32::BITS + 1).saturating_sub(bits.leading_zeros());
            keys.clear();
            keys.extend(ids.iter().map(|id| ((id - least) >> dropped) as i32));
            if sort_by_ranks(simd, keys, rows, sorted) {
                return;
            }
        }
        sorted.copy_from_slice(rows);
        sorted.sort_unstable_by(|&one, &other| {
            let [one, other] = [one as usize, other as usize];
            let by_centre = || self.spheres[one].partial_cmp(&self.spheres[other]).expect("spheres are finite");
            self.ids[one].cmp(&self.ids[other]).then_with(by_centre)
        });
    }
}

/// Puts each row in its place by counting the smaller keys, which needs no branch. Returns false if some keys are
/// equal.
#[inline(always)]
fn sort_by_ranks<S: Simd>(simd: S, keys: &mut Vec<i32>, rows: &[u32], sorted: &mut [u32]) -> bool {
    const VECTORS: usize = 4;
    let lanes = S::i32s::LEN;
    keys.resize(rows.len().next_multiple_of(VECTORS * lanes), 0);
    let mut sum = 0;
    for (block, rows_of_block) in keys.chunks_exact(VECTORS * lanes).zip(rows.chunks(VECTORS * lanes)) {
        let mut own = [S::i32s::splat(simd, 0); VECTORS];
        let mut ranks = own;
        for (own, keys) in own.iter_mut().zip(block.chunks_exact(lanes)) {
            *own = S::i32s::from_slice(simd, keys);
        }
        for &key in &keys[..rows.len()] {
            for (rank, own) in ranks.iter_mut().zip(own) {
                *rank = own.simd_gt(key).select(*rank + 1, *rank);
            }
        }
        for (rank, rows) in ranks.iter().zip(rows_of_block.chunks(lanes)) {
            for (&rank, &row) in rank.as_slice().iter().zip(rows) {
                sorted[rank as usize] = row;
                sum += rank as usize;
            }
        }
    }
    2 * sum + rows.len() == rows.len() * rows.len()
}
