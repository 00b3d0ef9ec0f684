//! Describes copies: of strided boxes, and between some rows of an array and packed memory.

use std::ops::Range;

use crate::actors::device::merge::Merging;
use crate::actors::device::rows::{Rows, Slots};
use crate::actors::geometry::BoxCopy;
use crate::actors::kernel::Type;

/// What a [`BoxCopy`] does with its elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Cells {
    /// Elements of this size overwrite the target.
    Copied(usize),
    Added(Type),
    /// The target becomes the source minus the target. This is for floats only.
    SubtractedFrom(Type),
}

impl Cells {
    pub fn size(self) -> usize {
        match self {
            Self::Copied(size) | Self::Added(Type { size, .. }) | Self::SubtractedFrom(Type { size, .. }) => size,
        }
    }
}

/// Boxes that are copied together.
#[derive(Clone)]
pub(crate) struct BoxCopies {
    /// Each box comes with its base offsets in the source and in the target, in bytes. They are multiples of 8.
    pub boxes: Vec<(BoxCopy, [usize; 2])>,
    pub cells: Cells,
}

impl BoxCopies {
    /// The bytes that the boxes span in the source and in the target.
    pub fn spans(&self) -> [Range<usize>; 2] {
        [0, 1].map(|side| {
            let each = self.boxes.iter().map(|(copy, starts)| {
                let elements = [copy.from, copy.to][side].span(copy.shape);
                starts[side] + elements.start * self.cells.size()..starts[side] + elements.end * self.cells.size()
            });
            each.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end)).unwrap_or_default()
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum RowDirection {
    Pack,
    /// With no merge, the last value that goes to a row replaces it.
    Unpack(Option<Merging>),
}

/// A pack or an unpack of at least one row.
#[derive(Clone)]
pub(crate) struct RowCopy {
    pub rows: Rows,
    /// The bytes of one row.
    pub size: usize,
    pub slots: Slots,
    pub direction: RowDirection,
}

impl RowCopy {
    /// How many bytes the source and the target must have.
    pub fn ends(&self) -> [usize; 2] {
        let array = self.rows.end() * self.size;
        let packed = self.slots.first + (self.rows.len() - 1) * self.slots.stride + self.size;
        if let RowDirection::Pack = self.direction { [array, packed] } else { [packed, array] }
    }
}
