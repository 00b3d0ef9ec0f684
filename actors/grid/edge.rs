//! What lies beyond the ends of an axis.

/// What a field's halo holds beyond one end of an axis that is not periodic.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Edge<T> {
    /// This value. Where the fixed edges of two axes meet, the later axis wins.
    Fixed(T),
    /// The cells inside, in reverse: the first cell outside equals the last inside.
    Mirror,
}

/// An end of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Before cell 0.
    Low,
    /// After the last cell.
    High,
}

/// The two ends of one axis, without the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ends {
    Periodic,
    /// Whether each side mirrors; otherwise it is fixed.
    Walls([bool; 2]),
}

impl Ends {
    /// The cell whose value a position has, or the side whose fixed value it has. It may be any distance outside.
    pub fn resolve(self, position: isize, length: usize) -> Result<usize, Side> {
        let length = length as isize;
        match self {
            Self::Periodic => Ok(position.rem_euclid(length) as usize),
            Self::Walls([true, true]) => {
                let folded = position.rem_euclid(2 * length);
                Ok(folded.min(2 * length - 1 - folded) as usize)
            }
            Self::Walls([true, _]) if position < 0 => self.resolve(-1 - position, length as usize),
            Self::Walls([_, true]) if position >= length => self.resolve(2 * length - 1 - position, length as usize),
            Self::Walls(_) if position < 0 => Err(Side::Low),
            Self::Walls(_) if position >= length => Err(Side::High),
            Self::Walls(_) => Ok(position as usize),
        }
    }
}
