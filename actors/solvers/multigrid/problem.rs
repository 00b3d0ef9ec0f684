//! Discretises the user's problem on the finest level, by finite volumes.

use std::array::from_fn;

use super::stencil::{Conductances, along};
use crate::actors::grid::{Edge, Field};
use crate::actors::kernel::{Cell, Float, Kernel, Lanes, Mask, Reduction, Value, for_each_index};
use crate::actors::solvers::operator::real;
use crate::base::{Result, error};
use crate::remote::{Max, Min};

/// The boundary condition at the obstacles of a [`Multigrid`](crate::Multigrid) problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The obstacle's cells are held at the values that the unknown has there, like an electrode.
    Fixed,
    /// Nothing flows through the obstacle's faces, as for the pressure at a solid body.
    NoFlux,
}

/// A boundary condition, as the terms that it adds to the equation of the last point before it.
#[derive(Clone, Copy)]
pub(super) struct Wall {
    /// The index of that point. No point has the index that a periodic axis gets.
    index: i64,
    /// Whether the point lies on a Dirichlet wall, so that it has no equation.
    is_given: bool,
    /// The width of the point's volume, which is a half if the point lies on the wall.
    width: f64,
    /// The flux out through the wall is the conductance times `slope * u - constant`, less the halo's value if
    /// `reads_halo`.
    slope: f64,
    constant: f64,
    reads_halo: bool,
}

impl Wall {
    const NONE: Self = Self { index: -9, is_given: false, width: 1.0, slope: 0.0, constant: 0.0, reads_halo: false };

    pub fn all<T: Float, const D: usize>(x: &Field<T, D>) -> Result<[[Self; 2]; D]> {
        let mut walls = [[Self::NONE; 2]; D];
        for (axis, side) in itertools::iproduct!(0..D, 0..2) {
            let Some(edges) = x.edges(axis) else { continue };
            let is_on_wall = x.within()[axis] == 0.0;
            let wall = Self { index: [0, x.size()[axis] as i64 - 1][side], ..Self::NONE };
            let width = if is_on_wall { 0.5 } else { 1.0 };
            walls[axis][side] = match edges[side] {
                Edge::Fixed(_) | Edge::User => Self { slope: 1.0, reads_halo: true, ..wall },
                Edge::Dirichlet(_) if is_on_wall => Self { is_given: true, ..wall },
                Edge::Dirichlet(value) => Self { slope: 2.0, constant: 2.0 * value, ..wall },
                Edge::Mirror => Self { width, ..wall },
                Edge::Neumann(step) => Self { width, constant: step, ..wall },
                Edge::Extrapolate => {
                    let cause = "`Edge::Extrapolate` determines neither a value nor a flux";
                    return Err(error!(Invalid, "multigrid for {x:?}: {cause}; give axis {axis} another edge"));
                }
            };
        }
        Ok(walls)
    }

    /// Whether both give the same matrix.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.is_given, self.width, self.slope) == (other.is_given, other.width, other.slope)
    }
}

#[derive(Clone)]
pub(super) struct Problem<T, const D: usize> {
    pub walls: [[Wall; 2]; D],
    /// The inverse square of each spacing. It is zero for a periodic axis of one cell, whose neighbour is the cell
    /// itself.
    pub stiffness: [f64; D],
    pub helmholtz: f64,
    pub coefficient: Option<Field<T, D>>,
    pub obstacles: Option<(Field<u8, D>, Obstacle)>,
}

/// What lies on one side of a point.
struct Link<L: Lanes> {
    conductance: Value<f64, L>,
    is_wall: Mask<L>,
    /// Whether the neighbour has an equation, and whether it holds a given value. Neither is so beyond a wall.
    is_unknown: Mask<L>,
    is_held: Mask<L>,
}

impl<T: Float, const D: usize> Problem<T, D> {
    /// Whether all faces along an axis have the same conductance.
    pub fn is_uniform(&self) -> bool {
        let is_plain = |wall: &Wall| !wall.is_given && wall.width == 1.0;
        self.coefficient.is_none() && self.obstacles.is_none() && self.walls.as_flattened().iter().all(is_plain)
    }

    #[inline(always)]
    fn is_obstacle<C: Cell<D>>(&self, c: &C, offset: [isize; D]) -> Mask<C::Lanes> {
        match &self.obstacles {
            Some((mask, _)) => c.get(mask, offset).ne(0),
            None => Value::from(0_u8).ne(0),
        }
    }

    #[inline(always)]
    fn coefficient<C: Cell<D>>(&self, c: &C, offset: [isize; D]) -> Value<f64, C::Lanes> {
        match &self.coefficient {
            Some(k) => c.get(k, offset).cast::<f64>(),
            None => 1.0.into(),
        }
    }

    #[inline(always)]
    fn is_given<L: Lanes>(&self, axis: usize, index: Value<i64, L>) -> Mask<L> {
        let [low, high] = &self.walls[axis];
        let none = Wall::NONE.index;
        index.eq(if low.is_given { low.index } else { none }) | index.eq(if high.is_given { high.index } else { none })
    }

    #[inline(always)]
    fn is_unknown<C: Cell<D>>(&self, c: &C) -> Mask<C::Lanes> {
        let mut is_known = self.is_obstacle(c, [0; D]);
        for_each_index!(axis in ..D { is_known = is_known | self.is_given(axis, c.index()[axis]) });
        !is_known
    }

    /// Returns the product of the point's widths along all axes but one, which may be none of them.
    #[inline(always)]
    fn area<C: Cell<D>>(&self, c: &C, normal: usize) -> Value<f64, C::Lanes> {
        let mut area = Value::from(1.0);
        for_each_index!(axis in ..D {
            if axis != normal {
                let [low, high] = &self.walls[axis];
                let index = c.index()[axis];
                area *= index.eq(low.index).select(low.width, index.eq(high.index).select(high.width, 1.0));
            }
        });
        area
    }

    /// A face has the harmonic mean of its two coefficients. At an obstacle, and at a wall whose halo has no positive
    /// coefficient, it has the point's own.
    #[inline(always)]
    fn link<C: Cell<D>>(&self, c: &C, axis: usize, side: usize) -> Link<C::Lanes> {
        let step = 2 * side as isize - 1;
        let index = c.index()[axis];
        let is_wall = index.eq(self.walls[axis][side].index);
        let is_obstacle = !is_wall & self.is_obstacle(c, along(axis, step));
        let is_given = !is_wall & !is_obstacle & self.is_given(axis, index + step as i64);
        let own = self.coefficient(c, [0; D]);
        let other = self.coefficient(c, along(axis, step));
        let has_other = !is_obstacle & (!is_wall | other.gt(0.0));
        let mean = (has_other & other.ne(own)).select(2.0 / (1.0 / own + 1.0 / other), own);
        let is_held =
            if matches!(self.obstacles, Some((_, Obstacle::Fixed))) { is_given | is_obstacle } else { is_given };
        let conductance = mean * self.area(c, axis) * self.stiffness[axis];
        Link { conductance, is_wall, is_unknown: !(is_wall | is_obstacle | is_given), is_held }
    }
}

/// Finds the conductances of the finest level.
pub(super) struct Discretise<T, const D: usize> {
    pub problem: Problem<T, D>,
    pub conductances: Conductances<T, D>,
    pub sink: Field<T, D>,
    /// Whether the sink is for [uniform](Problem::is_uniform) faces.
    pub is_uniform: bool,
    /// The least and the greatest coefficient.
    pub extremes: [Reduction<f64>; 2],
    pub largest_sink: Reduction<f64>,
}

impl<T: Float, const D: usize> Kernel<D> for Discretise<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let problem = &self.problem;
        let is_unknown = problem.is_unknown(c);
        let mass = is_unknown.select(problem.area(c, D) * problem.helmholtz, 0.0);
        let mut sink = mass;
        let mut wall_faces = Value::from(0.0);
        for axis in 0..D {
            let mut held = Value::from(0.0);
            for side in 0..2 {
                let link = problem.link(c, axis, side);
                let conductance = is_unknown.select(link.conductance, 0.0);
                held += link
                    .is_wall
                    .select(conductance * problem.walls[axis][side].slope, link.is_held.select(conductance, 0.0));
                wall_faces += link.is_wall.select(conductance.cast::<T>().cast::<f64>(), 0.0);
                if side == 0 {
                    c.set(&self.conductances.faces[axis], link.is_unknown.select(conductance, 0.0).cast::<T>());
                }
            }
            c.set(&self.conductances.walls[axis], held.cast::<T>());
            sink += held;
        }
        c.set(&self.conductances.mass, mass.cast::<T>());
        c.set(&self.sink, (if self.is_uniform { sink - wall_faces } else { sink }).cast::<T>());
        let k = is_unknown.select(problem.coefficient(c, [0; D]), 1.0);
        c.reduce(&self.extremes[0], Min(k));
        c.reduce(&self.extremes[1], Max(k));
        c.reduce(&self.largest_sink, Max(sink));
    }
}

/// Moves the boundary values into the right-hand side, and copies the first guess.
pub(super) struct MoveBoundaryValues<T, const D: usize> {
    pub problem: Problem<T, D>,
    pub x: Field<T, D>,
    pub b: Field<T, D>,
    pub rhs: Field<T, D>,
    pub solution: Field<T, D>,
}

impl<T: Float, const D: usize> Kernel<D> for MoveBoundaryValues<T, D> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<D>) {
        let problem = &self.problem;
        let reads_neighbours = problem.obstacles.is_some();
        let mut rhs = c.get(&self.b, [0; D]).cast::<f64>() * problem.area(c, D);
        for axis in 0..D {
            for side in 0..2 {
                let wall = &problem.walls[axis][side];
                let mut value = Value::from(0.0);
                if reads_neighbours || wall.reads_halo || wall.is_given {
                    value = c.get(&self.x, along(axis, 2 * side as isize - 1)).cast::<f64>();
                }
                let link = problem.link(c, axis, side);
                let beyond = if wall.reads_halo { value } else { wall.constant.into() };
                rhs += link.conductance * link.is_wall.select(beyond, link.is_held.select(value, 0.0));
            }
        }
        let is_unknown = problem.is_unknown(c);
        c.set(&self.solution, is_unknown.select(c.get(&self.x, [0; D]), T::ZERO));
        c.set(&self.rhs, is_unknown.select(rhs.cast::<T>(), T::ZERO));
    }
}

impl<T: Float, const D: usize> Problem<T, D> {
    pub fn uniform_faces(&self) -> [T; D] {
        from_fn(|axis| real(self.stiffness[axis]))
    }
}
