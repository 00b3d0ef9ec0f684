//! Incompressible flow by Chorin's projection, on a staggered grid. Axis 0 points down from the lid, and axis 1 right.
//!
//! A step first advances the velocity without the pressure. The pressure is then the field whose gradient takes the
//! divergence out of that velocity.

use ranktor::Multigrid;
use ranktor::prelude::*;

type Plane = Field<f64, 2>;

const HERE: [isize; 2] = [0; 2];
/// The pressure is solved until the divergences of all cells have this Euclidean norm.
const DIVERGENCE: f64 = 5e-7;

/// Clones share the fields.
#[derive(Clone)]
pub struct Flow {
    /// Each component lies on the faces that it crosses.
    pub velocity: [Plane; 2],
    predicted: [Plane; 2],
    pressure: Plane,
    source: Plane,
    viscosity: f64,
    h: f64,
    pub dt: f64,
}

/// Returns the offset of `forward` cells along an axis, and `sideways` along the other.
#[inline(always)]
fn offset(axis: usize, forward: isize, sideways: isize) -> [isize; 2] {
    if axis == 0 { [forward, sideways] } else { [sideways, forward] }
}

/// Advances one component by advection and viscosity, with central differences.
struct Predict<const AXIS: usize>(Flow);

impl<const AXIS: usize> Kernel<2> for Predict<AXIS> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let Flow { velocity, predicted, viscosity, h, dt, .. } = &self.0;
        let u = |forward, sideways| c.get(&velocity[AXIS], offset(AXIS, forward, sideways));
        let v = |forward, sideways| c.get(&velocity[1 - AXIS], offset(AXIS, forward, sideways));
        let here = u(0, 0);
        let along = (here + u(1, 0)).powi(2) - (here + u(-1, 0)).powi(2);
        let across = (here + u(0, 1)) * (v(-1, 1) + v(0, 1)) - (here + u(0, -1)) * (v(-1, 0) + v(0, 0));
        let laplacian = u(1, 0) + u(-1, 0) + u(0, 1) + u(0, -1) - 4.0 * here;
        c.set(&predicted[AXIS], here + dt * viscosity / (h * h) * laplacian - 0.25 * dt / h * (along + across));
    }
}

#[inline(always)]
fn divergence<C: Cell<2>>(c: &C, [down, right]: &[Plane; 2], h: f64) -> Value<f64, C::Lanes> {
    (c.get(down, [1, 0]) - c.get(down, HERE) + (c.get(right, [0, 1]) - c.get(right, HERE))) * (1.0 / h)
}

struct Source(Flow);

impl Kernel<2> for Source {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        c.set(&self.0.source, divergence(c, &self.0.predicted, self.0.h) * (-1.0 / self.0.dt));
    }
}

/// Subtracts the pressure's gradient from one component, and finds the largest change in the step.
struct Project<const AXIS: usize>(Flow, Reduction<f64>);

impl<const AXIS: usize> Kernel<2> for Project<AXIS> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let Flow { velocity, predicted, pressure, h, dt, .. } = &self.0;
        let rise = c.get(pressure, HERE) - c.get(pressure, offset(AXIS, -1, 0));
        let next = c.get(&predicted[AXIS], HERE) - dt / h * rise;
        c.reduce(&self.1, Max((next - c.get(&velocity[AXIS], HERE)).abs()));
        c.set(&velocity[AXIS], next);
    }
}

/// Finds the speed at the centre of each cell, and the largest divergence.
pub struct Inspect {
    pub flow: Flow,
    pub speed: Plane,
    pub divergence: Reduction<f64>,
}

impl Kernel<2> for Inspect {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let [down, right] = &self.flow.velocity;
        let [v, u] = [c.get(down, HERE) + c.get(down, [1, 0]), c.get(right, HERE) + c.get(right, [0, 1])];
        c.set(&self.speed, 0.5 * (u * u + v * v).sqrt());
        c.reduce(&self.divergence, Max(divergence(c, &self.flow.velocity, self.flow.h).abs()));
    }
}

impl Flow {
    /// Returns a fluid at rest, and the solver for its pressure.
    pub fn new(grid: &Grid<2>, reynolds: f64) -> ranktor::Result<(Self, Multigrid<f64, 2>)> {
        let components = |name: &str| -> ranktor::Result<[Plane; 2]> {
            let field = |axis: usize| {
                grid.field(&format!("{name} {axis}")).staggered([axis == 0, axis == 1]).edges(Edge::Dirichlet(0.0))
            };
            Ok([field(0).build()?, field(1).edge(0, Side::Low, Edge::Dirichlet(1.0)).build()?])
        };
        let h = 1.0 / grid.size()[0] as f64;
        let viscosity = 1.0 / reynolds;
        // Explicit steps are stable for diffusion below h^2 / (4 nu), and for central advection below 2 nu / U^2.
        let dt = 0.9 * f64::min(0.25 * h * h / viscosity, 2.0 * viscosity);
        let pressure = grid.field("pressure").edges(Edge::Mirror).build()?;
        let poisson = Multigrid::builder(&pressure).spacing([h; 2]).absolute_tolerance(DIVERGENCE / dt).build()?;
        let source = grid.field("source").build()?;
        Ok((
            Self {
                velocity: components("velocity")?,
                predicted: components("predicted")?,
                pressure,
                source,
                viscosity,
                h,
                dt,
            },
            poisson,
        ))
    }

    /// Takes a time step, and returns the largest change of the velocity.
    pub async fn step(&self, poisson: &Multigrid<f64, 2>) -> ranktor::Result<f64> {
        let grid = self.pressure.grid();
        grid.apply(&Predict::<0>(self.clone())).await?;
        grid.apply(&Predict::<1>(self.clone())).await?;
        grid.apply(&Source(self.clone())).await?;
        poisson.solve(&self.pressure, &self.source).await?;
        let changes = [Reduction::new(), Reduction::new()];
        grid.apply(&Project::<0>(self.clone(), changes[0].clone())).await?;
        grid.apply(&Project::<1>(self.clone(), changes[1].clone())).await?;
        Ok(changes[0].get().max(changes[1].get()))
    }
}
