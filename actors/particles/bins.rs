//! Sorts positions into cubic cells. This file has no I/O.
//!
//! A few positions far from the rest would cause a huge number of empty cells. So the cells wrap around onto a table of
//! bins about as long as the list of positions. A bin may then also hold distant particles, which the distance test
//! rejects.

use std::array::from_fn;
use std::ops::Range;

use crate::actors::geometry::bounds_of;
use crate::actors::geometry::three_axes;
use crate::rank::Simd;

/// A position's neighbours are at most this many cells away along each axis.
pub(super) const REACH: usize = 2;

#[derive(Clone, Copy, Default)]
pub(super) struct CellLattice {
    scale: f64,
    first: [i64; 3],
    /// The number of bins along each axis: 1, or enough that the cells around any cell map to different bins.
    shape: [usize; 3],
}

impl CellLattice {
    pub fn over<const D: usize>(positions: &[[f64; D]], edge: f64) -> Self {
        let bounds = bounds_of(positions);
        let scale = 1.0 / edge;
        let [first, last] =
            [0, 1].map(|end| three_axes(bounds.map(|ends| ends[end]), 0.0).map(|x| (x * scale).floor() as i64));
        let least = 2 * REACH + 1;
        let most_bins = 4 * positions.len() as u128 + 1000;
        let cells = |axis: usize| last[axis].saturating_sub(first[axis]).clamp(0, 1 << 32) as usize + 1;
        let mut shape: [usize; 3] = from_fn(|axis| if axis + D < 3 { 1 } else { (cells(axis) + REACH).max(least) });
        while shape.iter().map(|&bins| bins as u128).product::<u128>() > most_bins {
            let longest = shape.iter_mut().max().expect("there are three");
            *longest = longest.div_ceil(2);
        }
        // The clamp keeps cell numbers, which are counted from `first`, from wrapping around among the positions.
        Self { scale, first: first.map(|cell| cell.clamp(-1 << 62, 1 << 62)), shape }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline(always)]
    pub fn cell(&self, position: [f64; 3]) -> [usize; 3] {
        from_fn(|axis| {
            let cell = ((position[axis] * self.scale).floor() as i64).wrapping_sub(self.first[axis]);
            if (cell as usize) < self.shape[axis] {
                cell as usize
            } else {
                cell.rem_euclid(self.shape[axis] as i64) as usize
            }
        })
    }

    #[inline(always)]
    pub fn bin(&self, [x, y, z]: [usize; 3]) -> usize {
        (x * self.shape[1] + y) * self.shape[2] + z
    }

    /// Calls `each` with the bins around a cell, in contiguous ranges. With `after`, it takes only the half shell: the
    /// bins whose offset is lexicographically above zero.
    #[inline(always)]
    pub fn around(&self, cell: [usize; 3], after: bool, mut each: impl FnMut(Range<usize>)) {
        let reach = self.shape.map(|bins| if bins == 1 { 0 } else { REACH as isize });
        let moved = |axis: usize, by: isize| match (cell[axis] as isize + by, self.shape[axis] as isize) {
            (at, bins) if at < 0 => (at + bins) as usize,
            (at, bins) if at >= bins => (at - bins) as usize,
            (at, _) => at as usize,
        };
        for x in if after { 0 } else { -reach[0] }..reach[0] + 1 {
            for y in if after && x == 0 { 0 } else { -reach[1] }..reach[1] + 1 {
                let row = self.bin([moved(0, x), moved(1, y), 0]);
                let low = moved(2, if after && x == 0 && y == 0 { 1 } else { -reach[2] });
                let high = moved(2, reach[2]);
                if low <= high {
                    each(row + low..row + high + 1);
                } else {
                    each(row + low..row + self.shape[2]);
                    each(row..row + high + 1);
                }
            }
        }
    }
}

/// Rows sorted by bin. Within a bin they keep their order.
#[derive(Default)]
pub(crate) struct Bins {
    starts: Vec<u32>,
    pub rows: Vec<u32>,
    /// The bin of each row, in input order.
    bins: Vec<usize>,
}

impl Bins {
    pub(super) fn refill<const D: usize>(
        &mut self,
        lattice: &CellLattice,
        positions: &[[f64; D]],
        rows: impl DoubleEndedIterator<Item = usize> + Clone,
        simd: Simd,
    ) {
        let Self { starts, rows: sorted, bins } = self;
        bins.clear();
        simd.run(
            #[inline(always)]
            || {
                for row in rows.clone() {
                    bins.push(lattice.bin(lattice.cell(three_axes(positions[row], 0.0))));
                }
            },
        );
        starts.clear();
        starts.resize(lattice.len() + 1, 0);
        bins.iter().for_each(|&bin| starts[bin] += 1);
        (1..starts.len()).for_each(|bin| starts[bin] += starts[bin - 1]);
        sorted.resize(bins.len(), 0);
        for (row, &bin) in rows.rev().zip(bins.iter().rev()) {
            starts[bin] -= 1;
            sorted[starts[bin] as usize] = row as u32;
        }
    }

    /// Returns the range of `rows` that these bins hold.
    #[inline(always)]
    pub fn places(&self, bins: Range<usize>) -> Range<usize> {
        self.starts[bins.start] as usize..self.starts[bins.end] as usize
    }

    /// Returns all rows, sorted by cubic cells of this edge length.
    pub fn sorted<const D: usize>(&mut self, positions: &[[f64; D]], edge: f64, simd: Simd) -> &[u32] {
        self.refill(&CellLattice::over(positions, edge), positions, 0..positions.len(), simd);
        &self.rows
    }
}
