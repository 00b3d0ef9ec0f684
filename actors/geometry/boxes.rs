//! Boxes of cells and where they lie in a buffer, and boxes in continuous space.
//!
//! A box of cells always has three axes. A grid with fewer gets leading axes of length 1.

use std::array::from_fn;
use std::ops::Range;

/// Puts `leading` in front of the user's axes.
#[inline(always)]
pub(crate) fn three_axes<T: Clone, const D: usize>(axes: [T; D], leading: T) -> [T; 3] {
    const { assert!(1 <= D && D <= 3, "a grid has 1 to 3 axes") };
    std::array::from_fn(|axis| (axis + D).checked_sub(3).map_or(&leading, |own| &axes[own]).clone())
}

/// Returns the user's axes, which are the last `D` of the three.
pub(crate) fn user_axes<T: Clone, const D: usize>(axes: &[T; 3]) -> [T; D] {
    std::array::from_fn(|axis| axes[3 - D + axis].clone())
}

/// A box of cells, as a range of indices along each axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CellBox(pub [Range<isize>; 3]);

impl CellBox {
    pub fn of_shape(shape: [usize; 3]) -> Self {
        Self(shape.map(|length| 0..length as isize))
    }

    pub fn start(&self) -> [isize; 3] {
        from_fn(|axis| self.0[axis].start)
    }

    pub fn shape(&self) -> [usize; 3] {
        from_fn(|axis| self.0[axis].len())
    }

    /// Returns how many cells along each axis lie at these distances from the first.
    pub fn strided_shape(&self, every: [usize; 3]) -> [usize; 3] {
        from_fn(|axis| self.0[axis].len().div_ceil(every[axis]))
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().any(Range::is_empty)
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    /// Returns the intersection. No range of the result runs backwards, even if it is empty.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(from_fn(|axis| {
            let start = self.0[axis].start.max(other.0[axis].start);
            start..self.0[axis].end.min(other.0[axis].end).max(start)
        }))
    }

    /// Returns the box extended by this many cells below and above along each axis. An empty box stays as it is.
    pub fn grown(&self, by: [[usize; 2]; 3]) -> Self {
        let by = if self.is_empty() { [[0; 2]; 3] } else { by };
        Self(from_fn(|axis| self.0[axis].start - by[axis][0] as isize..self.0[axis].end + by[axis][1] as isize))
    }

    /// Returns the cells that are not in `other`, as disjoint boxes that are not empty.
    pub fn without(&self, other: &Self) -> Vec<Self> {
        let hole = self.intersection(other);
        if hole.is_empty() {
            return Vec::from_iter((!self.is_empty()).then(|| self.clone()));
        }
        let mut rest = self.clone();
        let mut sides = Vec::new();
        for (axis, hole) in hole.0.into_iter().enumerate() {
            let Range { start, end } = rest.0[axis];
            sides.extend([rest.with(axis, start..hole.start), rest.with(axis, hole.end..end)]);
            rest.0[axis] = hole;
        }
        sides.retain(|side| !side.is_empty());
        sides
    }

    /// Returns the same cells, counted from `origin`.
    pub fn counted_from(&self, origin: [isize; 3]) -> Self {
        Self(from_fn(|axis| self.0[axis].start - origin[axis]..self.0[axis].end - origin[axis]))
    }

    pub fn with(&self, axis: usize, range: Range<isize>) -> Self {
        let mut changed = self.clone();
        changed.0[axis] = range;
        changed
    }

    /// Cuts the box into tiles of at most this shape. The first axis varies fastest, so that a stencil finds the planes
    /// of the previous tile still in cache.
    pub fn tiles(self, shape: [usize; 3]) -> impl Iterator<Item = Self> {
        let counts: [usize; 3] = from_fn(|axis| self.0[axis].len().div_ceil(shape[axis]));
        (0..counts.iter().product()).map(move |tile: usize| {
            let index = [tile % counts[0], tile / counts[0] % counts[1], tile / counts[0] / counts[1]];
            Self(from_fn(|axis| {
                let start = self.0[axis].start + (index[axis] * shape[axis]) as isize;
                start..self.0[axis].end.min(start + shape[axis] as isize)
            }))
        })
    }
}

/// Where a box lies in a buffer, in elements. A stride may be negative, to mirror, or zero, to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Strided {
    pub first: usize,
    pub strides: [isize; 3],
}

impl Strided {
    /// Returns a row-major placement with no gaps.
    pub fn packed(first: usize, shape: [usize; 3]) -> Self {
        Self { first, strides: [(shape[1] * shape[2]) as isize, shape[2] as isize, 1] }
    }

    /// Moves the start to another cell, and keeps the strides.
    pub fn at(self, cell: [isize; 3]) -> Self {
        let distance: isize = (0..3).map(|axis| cell[axis] * self.strides[axis]).sum();
        Self { first: self.first.checked_add_signed(distance).expect("a cell before the buffer"), ..self }
    }

    /// Returns the range from the lowest to the highest element of a box, which must not be empty.
    pub fn span(self, shape: [usize; 3]) -> Range<usize> {
        let corner = |far: fn(isize) -> bool| {
            self.at(from_fn(|axis| if far(self.strides[axis]) { shape[axis] as isize - 1 } else { 0 })).first
        };
        corner(isize::is_negative)..corner(isize::is_positive) + 1
    }
}

/// A copy of a box that is not empty, between two places that do not share an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BoxCopy {
    pub from: Strided,
    pub to: Strided,
    pub shape: [usize; 3],
}

/// The lowest and the highest value along each axis.
pub(crate) type Bounds<const D: usize> = [[f64; 2]; D];

/// Returns the bounding box. If there are no positions, each axis runs from infinity to minus infinity.
pub(crate) fn bounds_of<const D: usize>(positions: &[[f64; D]]) -> Bounds<D> {
    positions.iter().fold([[f64::INFINITY, f64::NEG_INFINITY]; D], |bounds, at| union_of(bounds, at.map(|x| [x, x])))
}

#[inline]
pub(crate) fn union_of<const D: usize>(one: Bounds<D>, other: Bounds<D>) -> Bounds<D> {
    from_fn(|axis| {
        let [low, high] = one[axis];
        let [lower, higher] = other[axis];
        [if lower < low { lower } else { low }, if higher > high { higher } else { high }]
    })
}
