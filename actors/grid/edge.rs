//! Boundary conditions.

/// A boundary condition: what a field's halo holds beyond one end of an axis that is not periodic.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Edge<T> {
    /// The halo holds this value. Where the fixed edges of two axes meet, the later axis wins.
    Fixed(T),
    /// The halo holds the cells inside, in reverse order: the first cell outside equals the last one inside.
    Mirror,
    /// The halo holds what you put there, with [`Field::fill_edges`](crate::Field::fill_edges) or a view. These cells
    /// start as zero, and kernels leave them alone. Each rank sets those next to its own block. An exchange copies them
    /// to the corners of the neighbours' halos, also across a periodic boundary.
    User,
}

/// An [`Edge`] without its value.
pub(crate) type BoundaryKind = Edge<()>;

/// An end of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// Before cell 0.
    Low,
    /// After the last cell.
    High,
}

/// The boundary conditions of one axis, without their values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AxisBoundary {
    Periodic,
    NonPeriodic([BoundaryKind; 2]),
}

impl AxisBoundary {
    pub fn has(self, wall: BoundaryKind) -> bool {
        matches!(self, Self::NonPeriodic(walls) if walls.contains(&wall))
    }

    pub fn is(self, wall: BoundaryKind, side: Side) -> bool {
        matches!(self, Self::NonPeriodic(walls) if walls[side as usize] == wall)
    }

    /// Returns the cell whose value a position takes, or else the side whose fixed or user edge supplies it. The
    /// position may be any distance outside the grid.
    pub fn resolve(self, position: isize, length: usize) -> Result<usize, Side> {
        let end = length as isize;
        match self {
            Self::Periodic => Ok(position.rem_euclid(end) as usize),
            Self::NonPeriodic([Edge::Mirror, Edge::Mirror]) => {
                let folded = position.rem_euclid(2 * end);
                Ok(folded.min(2 * end - 1 - folded) as usize)
            }
            _ if (0..end).contains(&position) => Ok(position as usize),
            Self::NonPeriodic([Edge::Mirror, _]) if position < 0 => self.resolve(-1 - position, length),
            Self::NonPeriodic([_, Edge::Mirror]) if position >= 0 => self.resolve(2 * end - 1 - position, length),
            Self::NonPeriodic(_) => Err(if position < 0 { Side::Low } else { Side::High }),
        }
    }
}
