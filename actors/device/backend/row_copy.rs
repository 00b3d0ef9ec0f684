//! Describes a copy between some rows of an array and packed memory.

use crate::actors::device::merge::Merging;
use crate::actors::device::rows::{Rows, Slots};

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
