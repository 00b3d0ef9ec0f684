//! A Hilbert curve through the domain, cut into one range for each rank.

use std::array::from_fn;
use std::ops::{BitAnd, BitOr, BitXor, Shl, Shr, Sub};

use super::boxes::Bounds;

/// A position along the curve, as one long number. Its five digits are a cell of the domain, a finer cell within that
/// one, and the bits of each coordinate. Distinct positions therefore have distinct keys, however close they are and
/// however wide the domain is.
pub(crate) type CurveKey = [u64; 5];

pub(crate) struct Curve<const D: usize> {
    /// The box that the curve fills. A position outside counts as lying on its faces.
    pub frame: Bounds<D>,
    /// The first key of each rank but rank 0.
    pub starts: Vec<CurveKey>,
}

impl<const D: usize> Curve<D> {
    /// The bits of a cell's index along each axis.
    pub const BITS: usize = 63 / D;
    pub const CELLS: u64 = 1 << Self::BITS;

    /// Converts a position to units of cells, measured from the low corner.
    fn place(&self, position: [f64; D]) -> [f64; D] {
        from_fn(|axis| {
            let [low, high] = self.frame[axis];
            (position[axis] - low) / (high - low) * Self::CELLS as f64
        })
    }

    fn number(place: [f64; D]) -> u64 {
        along_curve(place.map(|x| (x as u64).min(Self::CELLS - 1)), Self::BITS)
    }

    pub fn key(&self, position: [f64; D]) -> CurveKey {
        let place = self.place(position);
        let finer = place.map(|x| (x - (x as u64).min(Self::CELLS - 1) as f64) * Self::CELLS as f64);
        let [x, y, z] = from_fn(|axis| position.get(axis).map_or(0, |x| x.to_bits()));
        [Self::number(place), Self::number(finer), x, y, z]
    }

    pub fn owner(&self, position: [f64; D]) -> usize {
        // The first digit of the key nearly always decides.
        let cell = Self::number(self.place(position));
        let before = self.starts.partition_point(|start| start[0] < cell);
        if self.starts.get(before).is_none_or(|start| start[0] > cell) {
            return before;
        }
        let key = self.key(position);
        self.starts.partition_point(|&start| start <= key)
    }

    /// Appends the ranks that may own a position in a region, some of them more than once.
    pub fn ranks_in(&self, region: &Bounds<D>, ranks: &mut Vec<usize>) {
        let corner = |end: usize| self.place(region.map(|ends| ends[end])).map(|x| (x as u64).min(Self::CELLS - 1));
        self.descend([corner(0), corner(1)], [0; D], Self::BITS, ranks);
    }

    /// Visits the cube of 2 to the power `level` cells from a corner on, which is one stretch of the curve. The cube is
    /// divided only if it has several owners, and reaches across a face of the region.
    fn descend(&self, [low, high]: [[u64; D]; 2], corner: [u64; D], level: usize, ranks: &mut Vec<usize>) {
        let far = corner.map(|cell| cell + ((1 << level) - 1));
        if (0..D).any(|axis| far[axis] < low[axis] || high[axis] < corner[axis]) {
            return;
        }
        let within = (1 << (D * level)) - 1;
        let start = along_curve(corner, Self::BITS) & !within;
        let first = self.starts.partition_point(|&cut| cut <= [start, 0, 0, 0, 0]);
        let last = self.starts.partition_point(|cut| cut[0] <= start + within);
        if first == last || (0..D).all(|axis| low[axis] <= corner[axis] && far[axis] <= high[axis]) {
            return ranks.extend(first..=last);
        }
        for child in 0..1_u64 << D {
            let corner = from_fn(|axis| corner[axis] + ((child >> axis & 1) << (level - 1)));
            self.descend([low, high], corner, level - 1, ranks);
        }
    }
}

/// A `u64`, or a kernel's value of that type.
pub(crate) trait Word:
    Copy
    + From<u64>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<Output = Self>
    + Shr<Output = Self>
{
}

impl<W> Word for W where
    W: Copy
        + From<u64>
        + Sub<Output = W>
        + BitAnd<Output = W>
        + BitOr<Output = W>
        + BitXor<Output = W>
        + Shl<Output = W>
        + Shr<Output = W>
{
}

/// Returns a cell's index along the curve, by Skilling's method: each level rotates or mirrors the finer ones, and what
/// is left is a Gray code.
#[inline(always)]
pub(crate) fn along_curve<W: Word, const D: usize>(mut cell: [W; D], bits: usize) -> W {
    let one = W::from(1);
    let mut code = W::from(0);
    let mut level = W::from(bits as u64);
    for _ in 0..bits {
        level = level - one;
        let finer = (one << level) - one;
        for axis in 0..D {
            let bit = cell[axis] >> level & one;
            code = code << one | bit;
            let mirrored = (bit << level) - bit;
            let swapped = (cell[0] ^ cell[axis]) & (finer ^ mirrored);
            cell[0] = cell[0] ^ (swapped | mirrored);
            cell[axis] = cell[axis] ^ swapped;
        }
    }
    for shift in [1, 2, 4, 8, 16, 32] {
        code = code ^ code >> W::from(shift);
    }
    code
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn assert_unbroken<const D: usize>(bits: usize) {
        let cell = |number: u64| from_fn::<_, D, _>(|axis| number >> (axis * bits) & ((1 << bits) - 1));
        let cells = (0..1 << (D * bits)).map(|number| (along_curve(cell(number), bits), cell(number)));
        for (one, next) in cells.sorted().tuple_windows() {
            let distance: u64 = (0..D).map(|axis| one.1[axis].abs_diff(next.1[axis])).sum();
            assert_eq!((next.0 - one.0, distance), (1, 1), "{one:?}, {next:?}");
        }
    }

    #[test]
    fn the_curve_goes_from_each_cell_to_a_neighbour() {
        assert_unbroken::<1>(5);
        assert_unbroken::<2>(5);
        assert_unbroken::<3>(4);
    }
}
