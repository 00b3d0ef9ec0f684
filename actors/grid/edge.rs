//! What lies beyond the ends of an axis.

/// What a field's halo holds beyond one end of an axis that is not periodic.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Edge<T> {
    /// This value. Where the fixed edges of two axes meet, the later axis wins.
    Fixed(T),
    /// The cells inside, in reverse: the first cell outside equals the last inside.
    Mirror,
    /// What you put there, with [`Field::fill_edges`](crate::Field::fill_edges) or a view. It starts as zero, and
    /// kernels leave it alone. Each rank sets the cells next to its own. An exchange copies them to the corners of the
    /// neighbours' halos, also round a periodic axis.
    User,
}

/// An [`Edge`] without its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BoundaryKind {
    Fixed,
    Mirror,
    User,
}

/// An end of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// Before cell 0.
    Low,
    /// After the last cell.
    High,
}

/// The two ends of one axis, without the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AxisBoundary {
    Periodic,
    Walls([BoundaryKind; 2]),
}

impl AxisBoundary {
    pub fn has(self, wall: BoundaryKind) -> bool {
        matches!(self, Self::Walls(walls) if walls.contains(&wall))
    }

    pub fn is(self, wall: BoundaryKind, side: Side) -> bool {
        matches!(self, Self::Walls(walls) if walls[side as usize] == wall)
    }

    /// The cell whose value a position has, or the side beyond which it lies. It may be any distance outside.
    pub fn resolve(self, position: isize, length: usize) -> Result<usize, Side> {
        let length = length as isize;
        match self {
            Self::Periodic => Ok(position.rem_euclid(length) as usize),
            Self::Walls([BoundaryKind::Mirror, BoundaryKind::Mirror]) => {
                let folded = position.rem_euclid(2 * length);
                Ok(folded.min(2 * length - 1 - folded) as usize)
            }
            Self::Walls([BoundaryKind::Mirror, _]) if position < 0 => self.resolve(-1 - position, length as usize),
            Self::Walls([_, BoundaryKind::Mirror]) if position >= length => {
                self.resolve(2 * length - 1 - position, length as usize)
            }
            Self::Walls(_) if position < 0 => Err(Side::Low),
            Self::Walls(_) if position >= length => Err(Side::High),
            Self::Walls(_) => Ok(position as usize),
        }
    }
}
