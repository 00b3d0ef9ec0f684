//! Sets of the parts of a buffer, and of the 26 directions in which a block has a halo. Each direction is a part of a
//! field's buffer. The device actor orders operations by the parts that they read and write.

use std::array::from_fn;
use std::ops::BitOr;

use itertools::iproduct;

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

/// An offset of -1, 0 or 1 along each axis.
pub(crate) type Direction = [isize; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Directions(u32);

/// Numbers the 27 directions row-major. The centre is number 13.
fn number_of(direction: Direction) -> u32 {
    direction.iter().fold(0, |number, &along| 3 * number + (along + 1) as u32)
}

impl Directions {
    pub const ALL: Self = Self(((1 << 27) - 1) & !(1 << 13));

    pub fn faces() -> Self {
        Self::ALL.iter().filter(|direction| direction.iter().filter(|&&along| along != 0).count() == 1).collect()
    }

    /// Returns the directions of the halo that reads at these offsets, from any owned cell, can reach.
    pub fn reached_by(offsets: impl IntoIterator<Item = [isize; 3]>) -> Self {
        let direction =
            |(offset, choice): ([isize; 3], isize)| from_fn(|axis| offset[axis].signum() * (choice >> axis & 1));
        iproduct!(offsets, 0..8).map(direction).collect()
    }

    pub fn contains(self, direction: Direction) -> bool {
        self.0 >> number_of(direction) & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Direction> {
        let numbers = (0..27).filter(move |number| self.0 >> number & 1 == 1);
        numbers.map(|number: isize| [number / 9 - 1, number / 3 % 3 - 1, number % 3 - 1])
    }

    /// Returns the parts of a field's buffer that hold its halo in these directions.
    pub const fn parts(self) -> Parts {
        Parts(self.0 as u64)
    }
}

/// The centre is left out.
impl FromIterator<Direction> for Directions {
    fn from_iter<I: IntoIterator<Item = Direction>>(directions: I) -> Self {
        Self(directions.into_iter().fold(0, |set, direction| set | 1 << number_of(direction)) & Self::ALL.0)
    }
}
