//! Maps the cells of one grid to those of a finer or a coarser one.

use std::array::from_fn;
use std::ops::Range;

use super::boxes::CellBox;

/// Maps an index along one axis. At most one of `doubles` and `halves` is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct AxisMap {
    pub doubles: bool,
    /// Is added after the doubling, and before the halving.
    pub bias: isize,
    pub halves: bool,
}

impl AxisMap {
    #[inline(always)]
    pub fn of(self, index: isize) -> isize {
        ((index << u8::from(self.doubles)) + self.bias) >> u8::from(self.halves)
    }

    /// Returns the range that spans the images of some indices.
    pub fn image(self, range: &Range<isize>) -> Range<isize> {
        let start = self.of(range.start);
        start..if range.is_empty() { start } else { self.of(range.end - 1) + 1 }
    }

    /// Returns the same map, for indices that are counted from `from` and images that are counted from `to`.
    pub fn counted_from(self, from: isize, to: isize) -> Self {
        Self { bias: self.bias + (from << u8::from(self.doubles)) - (to << u8::from(self.halves)), ..self }
    }
}

/// The cells that a kernel reads in a field of another grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct IndexMap {
    pub axes: [AxisMap; 3],
    /// The farthest read from a cell's image along each axis, below and above.
    pub reach: [[usize; 2]; 3],
}

impl IndexMap {
    pub fn reached(&self, cells: &CellBox) -> CellBox {
        CellBox(from_fn(|axis| self.axes[axis].image(&cells.0[axis]))).grown(self.reach)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn an_image_does_not_depend_on_where_counting_starts(kind in 0..3, from in 0..9_isize, to in -2..9_isize, index in 0..20_isize) {
            let map = AxisMap { doubles: kind == 1, bias: 0, halves: kind == 2 };
            prop_assert_eq!(map.counted_from(from, to).of(index - from), map.of(index) - to);
        }
    }
}
