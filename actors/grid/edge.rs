//! Boundary conditions.

/// A boundary condition: what a field's halo holds beyond one end of an axis that is not periodic.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Edge<T> {
    /// The halo holds this value. Where the fixed edges of two axes meet, the later axis wins.
    Fixed(T),
    /// The halo holds the cells inside, reflected in the wall: the first cell outside equals the last one inside. For a
    /// field on the faces of this axis, the first face outside equals the first one inside the wall.
    Mirror,
    /// The halo holds what you put there, with [`Field::fill_edges`](crate::Field::fill_edges) or a view. These cells
    /// start as zero, and kernels leave them alone. Each rank sets those next to its own block. An exchange copies them
    /// to the corners of the neighbours' halos, also across a periodic boundary.
    User,
    /// The field has this value at the wall: a halo cell is twice the value minus its mirror image. A
    /// [staggered](crate::FieldBuilder::staggered) field's face on the wall is set to the value by
    /// [`fill`](crate::Field::fill), by each exchange, and after each step that writes the field. For floats only.
    Dirichlet(T),
    /// The field rises by this much for each cell outwards across the wall, so the value is the outward derivative
    /// times the cell's width. For floats only.
    Neumann(T),
    /// The halo continues the straight line through the last two cells. For floats only.
    Extrapolate,
}

impl<T> Edge<T> {
    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Edge<U> {
        match self {
            Self::Fixed(value) => Edge::Fixed(change(value)),
            Self::Mirror => Edge::Mirror,
            Self::User => Edge::User,
            Self::Dirichlet(value) => Edge::Dirichlet(change(value)),
            Self::Neumann(value) => Edge::Neumann(change(value)),
            Self::Extrapolate => Edge::Extrapolate,
        }
    }

    /// Whether the halo is computed from a mirror image, after an exchange has brought that.
    pub(crate) fn is_computed(&self) -> bool {
        matches!(self, Self::Dirichlet(_) | Self::Neumann(_) | Self::Extrapolate)
    }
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
    /// The values lie at the centres of the cells between two walls.
    NonPeriodic([BoundaryKind; 2]),
    /// The values lie on the faces, of which the first and the last are on the walls.
    OnFaces([BoundaryKind; 2]),
}

impl AxisBoundary {
    pub fn walls(self) -> Option<[BoundaryKind; 2]> {
        match self {
            Self::Periodic => None,
            Self::NonPeriodic(walls) | Self::OnFaces(walls) => Some(walls),
        }
    }

    pub fn is_on_faces(self) -> bool {
        matches!(self, Self::OnFaces(_))
    }

    pub fn has(self, wall: BoundaryKind) -> bool {
        self.walls().is_some_and(|walls| walls.contains(&wall))
    }

    pub fn is(self, wall: BoundaryKind, side: Side) -> bool {
        self.walls().is_some_and(|walls| walls[side as usize] == wall)
    }

    pub fn is_computed(self) -> bool {
        self.walls().is_some_and(|walls| walls.iter().any(Edge::is_computed))
    }

    /// Whether the first or the last face has a value that its boundary condition sets.
    pub fn sets_wall_faces(self) -> bool {
        self.is_on_faces() && self.has(Edge::Dirichlet(()))
    }

    /// Returns the boundaries as an accumulation sees them: only the halo of a mirror or of a Neumann condition is
    /// added back.
    pub fn for_accumulation(mut self) -> Self {
        if let Self::NonPeriodic(walls) | Self::OnFaces(walls) = &mut self {
            *walls = walls.map(|wall| match wall {
                Edge::Neumann(()) => Edge::Mirror,
                Edge::Dirichlet(()) | Edge::Extrapolate => Edge::Fixed(()),
                other => other,
            });
        }
        self
    }

    /// Returns the cell that an exchange copies to a position, or else the side whose fixed or user edge supplies it.
    /// The position may be any distance outside the grid.
    pub fn resolve(self, position: isize, length: usize) -> Result<usize, Side> {
        let end = length as isize;
        let Some(walls) = self.walls() else { return Ok(position.rem_euclid(end) as usize) };
        // A position and its image add up to these, at the low wall and at the high one.
        let [low, high] = if self.is_on_faces() { [0, 2 * end - 2] } else { [-1, 2 * end - 1] };
        match walls.map(|wall| wall == Edge::Mirror || wall.is_computed()) {
            [true, true] => {
                let folded = position.rem_euclid(high - low);
                Ok(folded.min(high - folded) as usize)
            }
            _ if (0..end).contains(&position) => Ok(position as usize),
            [true, _] if position < 0 => self.resolve(low - position, length),
            [_, true] if position >= 0 => self.resolve(high - position, length),
            _ => Err(if position < 0 { Side::Low } else { Side::High }),
        }
    }
}
