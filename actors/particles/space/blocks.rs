//! A box cut into blocks, along the faces of equal cells.

use std::array::from_fn;

use super::Bounds;

/// For each axis the cells at which blocks start, and then the number of cells. Blocks go to ranks in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocks<const D: usize>([Vec<usize>; D]);

impl<const D: usize> Blocks<D> {
    pub fn of_cells(size: [usize; D], cuts: [Vec<usize>; D]) -> Self {
        Self(from_fn(|axis| [&[0], &cuts[axis][..], &[size[axis]]].concat()))
    }

    /// One block for each rank, with the least surface.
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
        Self(from_fn(|axis| (0..=parts[axis]).collect()))
    }

    pub fn cells(&self) -> [usize; D] {
        from_fn(|axis| self.0[axis][self.0[axis].len() - 1])
    }

    /// How many cells there are to a unit of length.
    #[inline]
    pub fn scale(&self, bounds: &Bounds<D>) -> [f64; D] {
        from_fn(|axis| self.cells()[axis] as f64 / (bounds[axis][1] - bounds[axis][0]))
    }

    /// Positions outside belong to the nearest block that has cells.
    #[inline]
    pub fn owner(&self, bounds: &Bounds<D>, position: [f64; D]) -> usize {
        (0..D).filter(|&axis| self.0[axis].len() > 2).fold(0, |rank, axis| {
            let cell = ((position[axis] - bounds[axis][0]) * self.scale(bounds)[axis]) as usize;
            let (starts, cell) = (&self.0[axis], cell.min(self.cells()[axis] - 1));
            rank * (starts.len() - 1) + starts.partition_point(|&start| start <= cell) - 1
        })
    }

    /// Up to rounding. `None` for a rank with no cells.
    pub fn region(&self, bounds: &Bounds<D>, mut rank: usize) -> Option<Bounds<D>> {
        let mut region = *bounds;
        for axis in (0..D).rev() {
            let (starts, [low, high]) = (&self.0[axis], bounds[axis]);
            let part = rank % (starts.len() - 1);
            let cells = Some([starts[part], starts[part + 1]]).filter(|[start, end]| start < end)?;
            let at = |fraction: f64| low * (1.0 - fraction) + high * fraction;
            region[axis] = cells.map(|cell| at(cell as f64 / self.cells()[axis] as f64));
            rank /= starts.len() - 1;
        }
        (rank == 0).then_some(region)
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
