//! What a copy does with its elements.

use crate::actors::kernel::Type;

/// What a [`BoxCopy`] does with its elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Cells {
    /// They have this size.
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
