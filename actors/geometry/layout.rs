//! Where a rank's cells and their halo lie in a field's buffer.

use std::array::from_fn;
use std::ops::Range;

use super::boxes::{CellBox, Strided};
use super::decomposition::{Coordinates, Decomposition};
use super::directions::{Directions, number_of};
use crate::actors::device::Parts;

/// Of a halo, below and above along each axis.
pub(crate) type Widths = [[usize; 2]; 3];

/// A field's buffer has a part for each direction of its halo. The owned cells are 27 more: along each axis, those
/// that the halos of other blocks copy at either end, and the middle.
pub(crate) const HALO: Parts = Directions::ALL.parts();
pub(crate) const OWNED: Parts = Parts(((1 << 27) - 1) << 32);

/// The first owned cell is this many elements from a cache line, or a multiple.
const LINE: usize = 8;

/// Row-major. Cells are counted from the first owned one, so the halo below has negative indices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FieldLayout {
    pub shape: [usize; 3],
    pub halo: Widths,
    /// Of cell `[0, 0, 0]`.
    pub origin: Strided,
    pub elements: usize,
}

impl FieldLayout {
    /// `None` if its size does not fit in a number. It does not depend on the element type, so that all fields with one
    /// halo share their strides.
    pub fn new(shape: [usize; 3], halo: Widths) -> Option<Self> {
        let halo = if shape.contains(&0) { [[0; 2]; 3] } else { halo };
        let padded = |axis: usize| halo[axis][0].checked_add(halo[axis][1])?.checked_add(shape[axis]);
        let row = pitch(padded(2)?)?;
        let plane = row.checked_mul(padded(1)?)?;
        let cells = plane.checked_mul(padded(0)?).filter(|&cells| cells <= isize::MAX as usize / 2)?;
        let first = halo[0][0] * plane + halo[1][0] * row + halo[2][0];
        let lead = first.next_multiple_of(LINE) - first;
        let origin = Strided { first: lead + first, strides: [plane as isize, row as isize, 1] };
        Some(Self { shape, halo, origin, elements: lead + cells })
    }

    pub fn of_block(decomposition: &Decomposition, at: Coordinates, halo: Widths) -> Self {
        let shape = from_fn(|axis| decomposition.range(axis, at[axis]).len());
        Self::new(shape, halo).expect("no block is larger than the grid, whose layout was checked")
    }

    pub fn owned(&self) -> CellBox {
        CellBox::of_shape(self.shape)
    }

    pub fn with_halo(&self) -> CellBox {
        self.owned().grown(self.halo)
    }

    /// Those that have any of these cells.
    pub fn parts(&self, cells: &CellBox) -> Parts {
        // Along an axis, which of the stretches before, between and after two bounds have some.
        let touched = |cells: &CellBox, axis: usize, [low, high]: [isize; 2]| {
            let Range { start, end } = cells.0[axis];
            [start < end.min(low), start.max(low) < end.min(high), start.max(high) < end]
        };
        let combined = |along: [[bool; 3]; 3]| {
            let bits = |axis: usize| (-1..=1).filter(move |&side: &isize| along[axis][(side + 1) as usize]);
            let all = bits(0).flat_map(|x| bits(1).flat_map(move |y| bits(2).map(move |z| [x, y, z])));
            all.fold(0, |parts, direction| parts | 1 << number_of(direction))
        };
        let (own, lengths) = (cells.within(&self.owned()), self.shape.map(|length| length as isize));
        let rims = |axis: usize| {
            let [below, above] = self.halo[axis].map(|width| width as isize);
            [above, above.max(lengths[axis] - below)]
        };
        let halo: u64 = combined(from_fn(|axis| touched(cells, axis, [0, lengths[axis]])));
        Parts(halo & HALO.0 | combined(from_fn(|axis| touched(&own, axis, rims(axis)))) << 32)
    }

    pub fn place(&self, cells: &CellBox) -> Strided {
        self.origin.at(cells.start())
    }
}

/// Long rows start on a cache line. That gains a kernel a few percent, and costs the halo of short rows more: with no
/// gap, the end of one row and the start of the next share a line.
fn pitch(length: usize) -> Option<usize> {
    length.checked_next_multiple_of(LINE).map(|whole| if whole - length <= length / 64 { whole } else { length })
}
