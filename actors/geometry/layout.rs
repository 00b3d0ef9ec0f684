//! Where a rank's cells and their halo lie in a field's buffer.

use std::array::from_fn;
use std::ops::Range;

use super::boxes::{CellBox, Strided};
use super::decomposition::{Coordinates, Decomposition};
use super::parts::{Directions, Parts};

/// The widths of a halo, below and above along each axis.
pub(crate) type Widths = [[usize; 2]; 3];

/// A field's buffer has one part for each direction of its halo. The owned cells form 27 more parts, because each axis
/// has three intervals: the cells at either end that other blocks copy into their halos, and the middle.
pub(crate) const HALO: Parts = Directions::ALL.parts();
pub(crate) const OWNED: Parts = Parts(((1 << 27) - 1) << 32);

/// The index of the first owned cell is a multiple of this. Eight `f64`s fill a cache line.
const LINE: usize = 8;
const SHORT_ROW: usize = 100;

/// The row-major layout of a block and its halo. Cells are counted from the first owned one, so the halo below has
/// negative indices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FieldLayout {
    pub shape: [usize; 3],
    pub halo: Widths,
    /// Where cell `[0, 0, 0]` lies.
    pub origin: Strided,
    pub elements: usize,
}

impl FieldLayout {
    /// Returns `None` if the number of elements is too large to index. The layout does not depend on the element type,
    /// so that all fields with the same halo have the same strides.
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

    pub fn owns(&self, cells: &CellBox) -> bool {
        (0..3).all(|axis| cells.0[axis].start >= 0 && cells.0[axis].end <= self.shape[axis] as isize)
    }

    pub fn with_halo(&self) -> CellBox {
        self.owned().grown(self.halo)
    }

    /// Returns the parts that contain any of these cells.
    pub fn parts(&self, cells: &CellBox) -> Parts {
        // Along each axis, two bounds make three intervals. The result has a bit for each of the 27 products of those
        // that the cells touch, numbered as the directions are.
        let touched = |cells: &CellBox, bounds: [[isize; 2]; 3]| {
            (0..3).fold(1, |bits: u64, axis| {
                let Range { start, end } = cells.0[axis];
                let [low, high] = bounds[axis];
                let shift = [9, 3, 1][axis];
                let below = u64::from(start < end.min(low));
                let between = u64::from(start.max(low) < end.min(high));
                let above = u64::from(start.max(high) < end);
                bits * (below | between << shift | above << (2 * shift))
            })
        };
        let lengths = self.shape.map(|length| length as isize);
        let copied_by_neighbours = from_fn(|axis| {
            let [below, above] = self.halo[axis].map(|width| width as isize);
            [above, above.max(lengths[axis] - below)]
        });
        let halo = touched(cells, lengths.map(|length| [0, length])) & HALO.0;
        Parts(halo | touched(&cells.intersection(&self.owned()), copied_by_neighbours) << 32)
    }

    /// Returns boxes that contain all elements of a strided box, or `None` if it runs over the ends of rows or planes.
    pub fn cells_of(&self, place: Strided, shape: [usize; 3]) -> Option<Vec<CellBox>> {
        // Two columns may lie at opposite ends of their rows.
        if let [planes, rows, 2] = shape {
            let [first, second] = [0, 1].map(|column| self.cells_of(place.at([0, 0, column]), [planes, rows, 1]));
            return Some([first?, second?].concat());
        }

        let first = self.cell_of(place.first)?;
        let mut cells = CellBox(first.map(|index| index..index + 1));
        for along in (0..3).filter(|&along| shape[along] > 1) {
            let second = self.cell_of(place.first.checked_add_signed(place.strides[along])?)?;
            for axis in 0..3 {
                let distance = (second[axis] - first[axis]) * (shape[along] as isize - 1);
                cells.0[axis] = cells.0[axis].start + distance.min(0)..cells.0[axis].end + distance.max(0);
            }
        }
        (cells.intersection(&self.padded()) == cells).then(|| vec![cells])
    }

    /// Returns a box that contains these consecutive elements.
    pub fn cells_between(&self, elements: Range<usize>) -> Option<CellBox> {
        let first = self.cell_of(elements.start)?;
        let last = self.cell_of(elements.end.checked_sub(1)?)?;
        let is_whole = |axis: usize| first[..axis] != last[..axis];
        Some(CellBox(from_fn(
            |axis| if is_whole(axis) { self.padded().0[axis].clone() } else { first[axis]..last[axis] + 1 },
        )))
    }

    /// Returns the cells with their halo and with the padding after each row, which counts as halo.
    fn padded(&self) -> CellBox {
        let cells = self.with_halo();
        cells.with(2, cells.0[2].start..cells.0[2].start + self.origin.strides[1])
    }

    fn cell_of(&self, element: usize) -> Option<[isize; 3]> {
        let [plane, row, _] = self.origin.strides;
        let corner = self.with_halo().start();
        let offset = element.checked_sub(self.origin.at(corner).first)? as isize;
        Some([corner[0] + offset.checked_div(plane)?, corner[1] + offset % plane / row, corner[2] + offset % row])
    }

    pub fn place(&self, cells: &CellBox) -> Strided {
        self.origin.at(cells.start())
    }
}

/// Returns the distance between rows. It depends on nothing but their length, because faces travel with their padding.
///
/// Rows are padded to start on a cache line where that costs little. That gains a kernel a few percent, or a tenth if
/// the block is in cache, as one with short rows usually is. The halo loses by it: without padding, the end of one row
/// and the start of the next share a line.
fn pitch(length: usize) -> Option<usize> {
    let most = length / if length <= SHORT_ROW { 10 } else { 64 };
    length.checked_next_multiple_of(LINE).map(|whole| if whole - length <= most { whole } else { length })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn the_boxes_of_any_strided_box_have_all_its_elements(
            block in [1..6_usize, 1..6_usize, 1..6_usize], width in 0..3_usize, first in 0..400_usize,
            steps in prop::array::uniform3([-1..2_isize, -1..2_isize, -2..3_isize]),
            shape in [1..4_usize, 1..4_usize, 1..4_usize],
        ) {
            let layout = FieldLayout::new(block, [[width; 2]; 3]).unwrap();
            let strides = steps.map(|step| (0..3).map(|axis| step[axis] * layout.origin.strides[axis]).sum());
            let place = Strided { first: first % layout.elements, strides };
            let elements = |place: Strided, shape: [usize; 3]| {
                let offset = move |(x, y, z): (usize, usize, usize)| -> isize {
                    (0..3).map(|axis| [x, y, z][axis] as isize * place.strides[axis]).sum()
                };
                Vec::from_iter(ndarray::indices(shape).into_iter().map(|index| place.first as isize + offset(index)))
            };
            let wanted = elements(place, shape);
            let Some(boxes) = wanted.iter().all(|&at| at >= 0).then(|| layout.cells_of(place, shape)).flatten() else {
                return Ok(());
            };
            let covered = Vec::from_iter(boxes.iter().flat_map(|cells| elements(layout.place(cells), cells.shape())));
            prop_assert!(wanted.iter().all(|element| covered.contains(element)));
        }
    }
}
