//! The domain decomposition: which rank owns which block of a grid.

use std::array::from_fn;
use std::ops::Range;

use itertools::Itertools;

use crate::base::Rank;

/// The cost of a halo cell relative to an owned cell, by axis. Planes are sent without packing, whereas columns are
/// gathered cell by cell.
const HALO_COST: [f64; 3] = [1.0, 2.0, 6.0];
/// A cut of the last axis also leaves a short vector loop at each end of every row, which costs as much as this many
/// cells. With a single row that does not matter.
const ROW_END_COST: f64 = 6.0;

/// A block's index along each axis.
pub(crate) type Coordinates = [usize; 3];

/// A grid cut by planes into blocks, which are numbered row-major. The intervals between the cuts of one axis are its
/// *parts*. Blocks may be empty, and ranks past the last block have none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Decomposition {
    /// The bounds of the parts of each axis, rising from 0 to the length of the axis.
    bounds: [Vec<usize>; 3],
}

impl Decomposition {
    /// `cuts` are the inner bounds.
    pub fn new(size: [usize; 3], cuts: [Vec<usize>; 3]) -> Self {
        Self { bounds: from_fn(|axis| [&[0], &cuts[axis][..], &[size[axis]]].concat()) }
    }

    /// Returns the decomposition that gives the busiest rank the least work.
    pub fn balanced(size: [usize; 3], ranks: usize) -> Self {
        let divisors = |number: usize| {
            (1..=number.isqrt()).filter(move |d| number.is_multiple_of(*d)).flat_map(move |d| [d, number / d])
        };
        let splits = divisors(ranks).flat_map(|a| divisors(ranks / a).map(move |b| [a, b, ranks / a / b]));
        let usable = splits.map(|parts| from_fn::<usize, 3, _>(|axis| parts[axis].min(size[axis])));
        let mut costs = HALO_COST;
        costs[2] += if size[0] > 1 || size[1] > 1 { ROW_END_COST } else { 0.0 };
        let cost = |parts: &[usize; 3]| {
            let block: [f64; 3] = from_fn(|axis| size[axis].div_ceil(parts[axis]) as f64);
            let halos: f64 = (0..3).filter(|&axis| parts[axis] > 1).map(|axis| 2.0 * costs[axis] / block[axis]).sum();
            block.iter().product::<f64>() * (1.0 + halos)
        };
        let parts = usable.min_by(|one, other| cost(one).total_cmp(&cost(other))).unwrap_or([1; 3]);
        Self::new(size, from_fn(|axis| Self::even_cuts(size[axis], parts[axis])))
    }

    /// Returns the cuts that divide an axis into parts whose lengths differ by one at most.
    pub fn even_cuts(length: usize, parts: usize) -> Vec<usize> {
        (1..parts).map(|part| part * (length / parts) + part.min(length % parts)).collect()
    }

    /// Returns the decomposition with half the cells along these axes. A cell goes with the first one that it covers.
    pub fn halved(&self, axes: [bool; 3]) -> Self {
        let halved = |axis: usize, bound: usize| if axes[axis] { bound.div_ceil(2) } else { bound };
        Self { bounds: from_fn(|axis| self.bounds[axis].iter().map(|&bound| halved(axis, bound)).collect()) }
    }

    /// Merges neighbouring parts, the thinnest first, until the blocks have this many cells on average. The first part
    /// of each pair takes the cells, and the second is left empty, so the other ranks keep their places.
    pub fn merged(mut self, fewest_cells: usize) -> Self {
        let size = self.size();
        loop {
            let distinct = self.bounds.each_ref().map(|bounds| bounds.iter().copied().dedup().collect_vec());
            let length = |axis: usize| size[axis] / (distinct[axis].len() - 1);
            let is_small = (0..3).map(length).fold(1, usize::saturating_mul) < fewest_cells;
            let thinnest = (0..3).rev().filter(|&axis| distinct[axis].len() > 2).min_by_key(|&axis| length(axis));
            let Some(axis) = thinnest.filter(|_| is_small) else { return self };
            for bound in &mut self.bounds[axis] {
                let place = distinct[axis].partition_point(|other| other < bound);
                *bound = distinct[axis].get(place.next_multiple_of(2)).map_or(size[axis], |&next| next);
            }
        }
    }

    #[inline]
    pub fn size(&self) -> [usize; 3] {
        from_fn(|axis| self.bounds[axis][self.parts(axis)])
    }

    /// Returns the decomposition with one more cell at the end of these axes, in the last part that has cells.
    pub fn lengthened(&self, axes: [bool; 3]) -> Self {
        let size = self.size();
        let moved = |axis: usize, bound: usize| bound + usize::from(axes[axis] && bound == size[axis]);
        Self { bounds: from_fn(|axis| self.bounds[axis].iter().map(|&bound| moved(axis, bound)).collect()) }
    }

    pub fn cuts(&self) -> [Vec<usize>; 3] {
        from_fn(|axis| self.bounds[axis][1..self.parts(axis)].to_vec())
    }

    #[inline]
    pub fn parts(&self, axis: usize) -> usize {
        self.bounds[axis].len() - 1
    }

    pub fn range(&self, axis: usize, part: usize) -> Range<usize> {
        self.bounds[axis][part]..self.bounds[axis][part + 1]
    }

    /// Returns the part of an axis that holds this cell.
    #[inline]
    pub fn owner(&self, axis: usize, cell: usize) -> usize {
        self.bounds[axis].partition_point(|&bound| bound <= cell) - 1
    }

    /// Whether several parts of this axis have cells.
    pub fn is_split(&self, axis: usize) -> bool {
        self.owner(axis, 0) != self.owner(axis, self.size()[axis] - 1)
    }

    /// Returns `None` for a rank with no cells.
    pub fn coordinates(&self, Rank(rank): Rank) -> Option<Coordinates> {
        let at = [rank / self.parts(2) / self.parts(1), rank / self.parts(2) % self.parts(1), rank % self.parts(2)];
        (at[0] < self.parts(0) && (0..3).all(|axis| !self.range(axis, at[axis]).is_empty())).then_some(at)
    }

    #[inline]
    pub fn rank(&self, at: Coordinates) -> Rank {
        Rank((at[0] * self.parts(1) + at[1]) * self.parts(2) + at[2])
    }

    /// Returns the rank whose block is `distance` blocks away. Empty blocks are not counted.
    pub fn neighbour(&self, rank: Rank, distance: [isize; 3], periodic: [bool; 3]) -> Option<Rank> {
        let mut at = self.coordinates(rank)?;
        for axis in (0..3).filter(|&axis| distance[axis] != 0) {
            let parts = Vec::from_iter((0..self.parts(axis)).filter(|&part| !self.range(axis, part).is_empty()));
            let place = parts.partition_point(|&part| part < at[axis]) as i128 + distance[axis] as i128;
            let place = if periodic[axis] { place.rem_euclid(parts.len() as i128) } else { place };
            at[axis] = *parts.get(usize::try_from(place).ok()?)?;
        }
        Some(self.rank(at))
    }

    /// Returns a rank's cells. For a rank with none, every range is empty.
    pub fn block(&self, rank: Rank) -> [Range<usize>; 3] {
        self.coordinates(rank).map_or([0..0, 0..0, 0..0], |at| from_fn(|axis| self.range(axis, at[axis])))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn every_cell_has_one_owner(size in [1..12_usize, 1..12_usize, 1..12_usize], ranks in 1..70_usize) {
            let split = Decomposition::balanced(size, ranks);
            let blocks: Vec<_> = (0..ranks).map(|rank| split.block(Rank(rank))).collect();
            let cells: usize = blocks.iter().map(|block| block.iter().map(Range::len).product::<usize>()).sum();
            prop_assert_eq!(cells, size.iter().product::<usize>());
            for (x, y, z) in ndarray::indices(size) {
                let Rank(owner) = split.rank(from_fn(|axis| split.owner(axis, [x, y, z][axis])));
                prop_assert!((0..3).all(|axis| blocks[owner][axis].contains(&[x, y, z][axis])));
            }
        }
    }

    #[test]
    fn few_ranks_get_slabs_and_many_get_boxes() {
        let parts = |size, ranks| from_fn::<_, 3, _>(|axis| Decomposition::balanced(size, ranks).parts(axis));
        assert_eq!(parts([384; 3], 2), [2, 1, 1]);
        assert_eq!(parts([1, 160, 640], 2), [1, 2, 1]);
        assert_eq!(parts([1, 1, 1000], 7), [1, 1, 7]);
        assert!(parts([1024; 3], 4096).iter().all(|&count| count >= 4));
    }
}
