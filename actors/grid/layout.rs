//! Where a rank's cells and their halo lie in a field's buffer.

use std::array::from_fn;

use crate::actors::device::{Cuboid, Strided};

/// The first owned cell is this many elements from a cache line, or a multiple.
const LINE: usize = 8;

/// Row-major. Cells are counted from the first owned one, so the halo below has negative indices.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub shape: [usize; 3],
    pub halo: [usize; 3],
    /// Of cell `[0, 0, 0]`.
    pub origin: Strided,
    pub elements: usize,
}

impl Layout {
    /// `None` if its size does not fit in a number. It does not depend on the element type, so that all fields with one
    /// halo share their strides.
    pub fn new(shape: [usize; 3], halo: [usize; 3]) -> Option<Self> {
        let halo = if shape.contains(&0) { [0; 3] } else { halo };
        let padded = |axis: usize| halo[axis].checked_mul(2)?.checked_add(shape[axis]);
        let row = pitch(padded(2)?)?;
        let plane = row.checked_mul(padded(1)?)?;
        let cells = plane.checked_mul(padded(0)?).filter(|&cells| cells <= isize::MAX as usize / 2)?;
        let first = halo[0] * plane + halo[1] * row + halo[2];
        let lead = first.next_multiple_of(LINE) - first;
        let origin = Strided { first: lead + first, strides: [plane as isize, row as isize, 1] };
        Some(Self { shape, halo, origin, elements: lead + cells })
    }

    pub fn owned(&self) -> Cuboid {
        Cuboid::of_shape(self.shape)
    }

    pub fn with_halo(&self) -> Cuboid {
        Cuboid(from_fn(|axis| -(self.halo[axis] as isize)..(self.shape[axis] + self.halo[axis]) as isize))
    }

    pub fn place(&self, cells: &Cuboid) -> Strided {
        self.origin.at(cells.start())
    }
}

/// Rows start on a cache line, or on half of one, where that wastes little.
fn pitch(length: usize) -> Option<usize> {
    let [whole, half] = [length.checked_next_multiple_of(LINE)?, length.next_multiple_of(LINE / 2)];
    Some(if whole - length <= length / 32 {
        whole
    } else if half - length <= length / 16 {
        half
    } else {
        length
    })
}
