//! The block decomposition of a box, along the faces of equal cells.

use std::array::from_fn;

use crate::actors::geometry::{Bounds, Decomposition, three_axes, user_axes};
use crate::base::Rank;

/// A [`Decomposition`] whose cells fill a box of space.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocks<const D: usize>(Decomposition);

impl<const D: usize> Blocks<D> {
    pub fn of_cells(size: [usize; D], cuts: [Vec<usize>; D]) -> Self {
        Self(Decomposition::new(three_axes(size, 1), three_axes(cuts, Vec::new())))
    }

    /// Makes one equal block for each rank, with the least total surface.
    pub fn even(lengths: [f64; D], ranks: usize) -> Self {
        fn best(lengths: &[f64], ranks: usize) -> (f64, Vec<usize>) {
            let Some((last, others)) = lengths.split_last().filter(|(_, others)| !others.is_empty()) else {
                return (ranks as f64 / lengths[0], vec![ranks]);
            };
            let divisors = (1..=ranks.isqrt()).filter(|&parts| ranks.is_multiple_of(parts));
            let splits = divisors.flat_map(|parts| [parts, ranks / parts]).map(|parts| {
                let (surface, before) = best(others, ranks / parts);
                (surface + parts as f64 / last, [before, vec![parts]].concat())
            });
            splits.min_by(|one, other| one.0.total_cmp(&other.0)).expect("1 divides any number")
        }
        let (_, parts) = best(&lengths, ranks);
        Self::of_cells(from_fn(|axis| parts[axis]), from_fn(|axis| (1..parts[axis]).collect()))
    }

    #[inline]
    pub fn cells(&self) -> [usize; D] {
        user_axes(&self.0.size())
    }

    /// The number of cells per unit of length, along each axis.
    #[inline]
    pub fn scale(&self, bounds: &Bounds<D>) -> [f64; D] {
        from_fn(|axis| self.cells()[axis] as f64 / (bounds[axis][1] - bounds[axis][0]))
    }

    /// A position outside the box belongs to the nearest block that has cells.
    #[inline]
    pub fn owner(&self, bounds: &Bounds<D>, position: [f64; D]) -> usize {
        let mut block = [0; 3];
        for axis in (0..D).filter(|&axis| self.0.parts(3 - D + axis) > 1) {
            let cell = ((position[axis] - bounds[axis][0]) * self.scale(bounds)[axis]) as usize;
            block[3 - D + axis] = self.0.owner(3 - D + axis, cell.min(self.cells()[axis] - 1));
        }
        self.0.rank(block).0
    }

    /// Returns the bounds of a rank's block, up to rounding, or `None` for a rank with no cells.
    pub fn region(&self, bounds: &Bounds<D>, rank: usize) -> Option<Bounds<D>> {
        self.0.coordinates(Rank(rank))?;
        let block: [_; D] = user_axes(&self.0.block(Rank(rank)));
        Some(from_fn(|axis| {
            let [low, high] = bounds[axis];
            let at = |fraction: f64| low * (1.0 - fraction) + high * fraction;
            [block[axis].start, block[axis].end].map(|cell| at(cell as f64 / self.cells()[axis] as f64))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_as_near_to_cubes_as_the_ranks_allow() {
        assert_eq!(Blocks::even([1.0; 3], 4096).cells(), [16; 3]);
        assert_eq!(Blocks::even([1.0, 8.0, 1.0], 4).cells(), [1, 4, 1]);
        assert_eq!(Blocks::even([1.0; 3], 2).cells(), [2, 1, 1]);
    }
}
