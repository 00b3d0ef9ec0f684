//! The Euler equations of an ideal gas, by finite volumes: MUSCL reconstruction, HLLC fluxes, and Heun's method in
//! time.

use ranktor::Result;
use ranktor::prelude::*;

pub const GAMMA: f64 = 1.4;
pub const COURANT: f64 = 0.8;

/// Conserved, these are the density, the momenta along both axes, and the energy. As primitives they are the density,
/// the velocities and the pressure.
type State<L> = [Value<f64, L>; 4];
pub type Fields = [Field<f64, 2>; 4];

/// The monotonised central limiter.
#[inline(always)]
fn slope<L: Lanes>(below: Value<f64, L>, above: Value<f64, L>) -> Value<f64, L> {
    let central = 0.5 * (below + above);
    central.clamp((2.0 * below.max(above)).min(0.0), (2.0 * below.min(above)).max(0.0))
}

/// Returns the flux along `axis`, from the primitives on both sides of a face.
#[inline(always)]
fn hllc<L: Lanes>(left: State<L>, right: State<L>, axis: usize) -> State<L> {
    let normal = 1 + axis;
    let sound = (GAMMA * (left[3] / left[0]).max(right[3] / right[0])).sqrt();
    let slowest = left[normal].min(right[normal]) - sound;
    let fastest = left[normal].max(right[normal]) + sound;
    let left_mass = left[0] * (slowest - left[normal]);
    let right_mass = right[0] * (fastest - right[normal]);
    let contact =
        (right[3] - left[3] + left_mass * left[normal] - right_mass * right[normal]) / (left_mass - right_mass);

    // The face has the upwind side's state, or the one between that side's wave and the contact.
    let is_left = contact.ge(0.0);
    let mut w = left;
    unrolled!(k in [0, 1, 2, 3] { w[k] = is_left.select(left[k], right[k]) });
    let wave = is_left.select(slowest, fastest);
    let speed = is_left.select(slowest.ge(0.0).select(w[normal], contact), fastest.le(0.0).select(w[normal], contact));
    let inverse = 1.0 / (wave - speed);
    let pressure = w[3] + w[0] * (wave - w[normal]) * (speed - w[normal]);
    let energy = w[3] * (1.0 / (GAMMA - 1.0)) + 0.5 * w[0] * (w[1] * w[1] + w[2] * w[2]);
    let energy = ((wave - w[normal]) * energy + pressure * speed - w[3] * w[normal]) * inverse;
    let mass = w[0] * (wave - w[normal]) * inverse * speed;
    let mut flux = [mass, mass * w[1], mass * w[2], (energy + pressure) * speed];
    flux[normal] = mass * speed + pressure;
    flux
}

/// Computes the fluxes through the faces of one axis, those on the walls included.
struct Fluxes<const AXIS: usize> {
    primitives: Fields,
    fluxes: Fields,
}

impl<const AXIS: usize> Kernel<2> for Fluxes<AXIS> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let along = |cells| if AXIS == 0 { [cells, 0] } else { [0, cells] };
        let before = c.get(&self.primitives, along(-2));
        let mut left = c.get(&self.primitives, along(-1));
        let mut right = c.get(&self.primitives, along(0));
        let after = c.get(&self.primitives, along(1));
        unrolled!(k in [0, 1, 2, 3] {
            let jump = right[k] - left[k];
            left[k] += 0.5 * slope(left[k] - before[k], jump);
            right[k] -= 0.5 * slope(jump, after[k] - right[k]);
        });
        c.set(&self.fluxes, hllc(left, right, AXIS));
    }
}

#[inline(always)]
fn conserved<L: Lanes>([density, u, v, pressure]: State<L>) -> State<L> {
    [density, density * u, density * v, pressure * (1.0 / (GAMMA - 1.0)) + 0.5 * density * (u * u + v * v)]
}

/// Adds the fluxes to the conserved quantities. The first stage of a step keeps only the primitives of its result. The
/// last one averages its result with the old state, and finds the fastest signal.
struct Stage<const IS_LAST: bool> {
    gas: Gas,
    /// The time step over the width of a cell.
    ratio: f64,
}

impl<const IS_LAST: bool> Kernel<2> for Stage<IS_LAST> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let Gas { conserved: state, primitives, fluxes: [x, y], signal } = &self.gas;
        let mut q = c.get(state, [0, 0]);
        let predicted = if IS_LAST { conserved(c.get(primitives, [0, 0])) } else { q };
        unrolled!(k in [0, 1, 2, 3] {
            let outflow = (c.get(&x[k], [1, 0]) - c.get(&x[k], [0, 0])) + (c.get(&y[k], [0, 1]) - c.get(&y[k], [0, 0]));
            let next = predicted[k] - self.ratio * outflow;
            q[k] = if IS_LAST { 0.5 * (q[k] + next) } else { next };
        });
        let volume = 1.0 / q[0];
        let [u, v] = [q[1] * volume, q[2] * volume];
        let pressure = (GAMMA - 1.0) * (q[3] - 0.5 * (q[1] * u + q[2] * v));
        c.set(primitives, [q[0], u, v, pressure]);
        if IS_LAST {
            c.set(state, q);
            c.reduce(signal, Max(u.abs() + v.abs() + 2.0 * (GAMMA * pressure * volume).sqrt()));
        }
    }
}

#[derive(Clone)]
pub struct Gas {
    pub conserved: Fields,
    pub primitives: Fields,
    fluxes: [Fields; 2],
    signal: Reduction<f64>,
}

impl Gas {
    /// Creates a gas at rest between reflecting walls. `start` gives each cell's density and pressure.
    pub async fn new(grid: &Grid<2>, start: impl Fn([usize; 2]) -> [f64; 2]) -> Result<Self> {
        let mirrored = |name| grid.field(name).halo(2).edges(Edge::Mirror);
        let velocity = |name, axis| {
            mirrored(name)
                .edge(axis, Side::Low, Edge::Dirichlet(0.0))
                .edge(axis, Side::High, Edge::Dirichlet(0.0))
                .build()
        };
        let primitives =
            [mirrored("density").build()?, velocity("u", 0)?, velocity("v", 1)?, mirrored("pressure").build()?];
        let on_faces = |name, axes| grid.field(name).staggered(axes).build_array();
        let fluxes = [on_faces("flux_x", [true, false])?, on_faces("flux_y", [false, true])?];
        let gas = Self { conserved: grid.field("q").build_array()?, primitives, fluxes, signal: Reduction::new() };
        for (field, part, factor) in [
            (&gas.primitives[0], 0, 1.0),
            (&gas.primitives[3], 1, 1.0),
            (&gas.conserved[0], 0, 1.0),
            (&gas.conserved[3], 1, 1.0 / (GAMMA - 1.0)),
        ] {
            field.fill(|cell| factor * start(cell)[part]).await?;
        }
        // A stage of no length finds the first signal speed.
        grid.apply(&Stage::<true> { gas: gas.clone(), ratio: 0.0 }).await.map(|()| gas)
    }

    /// Returns the longest stable time step over the width of a cell. It is a NaN if the gas has lost its pressure.
    pub fn stable_ratio(&self) -> f64 {
        COURANT / self.signal.get()
    }

    async fn stage<const IS_LAST: bool>(&self, ratio: f64) -> Result<()> {
        let grid = self.conserved[0].grid();
        grid.apply(&Fluxes::<0> { primitives: self.primitives.clone(), fluxes: self.fluxes[0].clone() }).await?;
        grid.apply(&Fluxes::<1> { primitives: self.primitives.clone(), fluxes: self.fluxes[1].clone() }).await?;
        grid.apply(&Stage::<IS_LAST> { gas: self.clone(), ratio }).await
    }

    pub async fn step(&self, ratio: f64) -> Result<()> {
        self.stage::<false>(ratio).await?;
        self.stage::<true>(ratio).await
    }
}
