//! What a copy does with its elements.

use crate::actors::kernel::Type;

/// What a [`BoxCopy`](crate::actors::geometry::BoxCopy) does with its elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Cells {
    /// Elements of this size overwrite the target.
    Copied(usize),
    Added(Type),
}

impl Cells {
    pub fn size(self) -> usize {
        match self {
            Self::Copied(size) | Self::Added(Type { size, .. }) => size,
        }
    }
}
