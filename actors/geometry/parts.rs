//! Sets of the parts of a buffer. The device actor orders operations by the parts that they read and write.

use std::ops::BitOr;

/// A bit set of the parts of a buffer. The buffer's owner defines the parts, and no two of them share an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parts(pub u64);

impl Parts {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(!0);

    pub fn contains(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }
}

impl BitOr for Parts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
