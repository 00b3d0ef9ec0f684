//! The electrons: Boris's push, and a current that conserves charge.

use std::f64::consts::TAU;

use ranktor::Result;
use ranktor::ndarray::indices;
use ranktor::prelude::*;

use crate::yee::Fields;

/// The number of electrons in each cell. Together they have a density of 1.
pub const PER_CELL: usize = 8;

type Vector<L> = [Value<f64, L>; 2];

/// Positions are counted in cells.
pub struct Electrons {
    pub set: Particles<2>,
    /// Gamma times the velocity, half a step behind the position.
    pub momentum: Column<[f64; 2]>,
}

#[inline(always)]
fn gamma<L: Lanes>([x, y]: Vector<L>) -> Value<f64, L> {
    (1.0 + x * x + y * y).sqrt()
}

/// Half an electric kick, a rotation about the magnetic field, and another half kick.
#[inline(always)]
fn boris<L: Lanes>(momentum: Vector<L>, [ex, ey]: Vector<L>, bz: Value<f64, L>, dt: f64) -> Vector<L> {
    let kick = [-dt / 2.0 * ex, -dt / 2.0 * ey];
    let [x, y] = [momentum[0] + kick[0], momentum[1] + kick[1]];
    let tangent = -dt / 2.0 * bz / gamma([x, y]);
    let sine = 2.0 * tangent / (1.0 + tangent * tangent);
    [x + sine * (y - tangent * x) + kick[0], y - sine * (x + tangent * y) + kick[1]]
}

/// Umeda's zigzag scheme splits a move of less than a cell into a segment in the cell where it starts, and one in the
/// cell where it ends. Returns the coordinate at which the two meet.
#[inline(always)]
fn turn<L: Lanes>(from: Value<f64, L>, to: Value<f64, L>) -> Value<f64, L> {
    from.floor().eq(to.floor()).select(0.5 * (from + to), from.floor().max(to.floor()))
}

/// Advances an electron by a step, and deposits its current.
struct Push<'a>(&'a Column<[f64; 2]>, &'a Fields);

impl ParticleKernel<2> for Push<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<2>) {
        let Self(momenta, &Fields { e: [ref ex, ref ey], ref b, current: [ref jx, ref jy], dx, dt }) = *self;
        let start = p.position();
        let electric = [p.gather(ex, start, Shape::Linear), p.gather(ey, start, Shape::Linear)];
        let momentum = boris(p.get(momenta), electric, p.gather(b, start, Shape::Linear), dt);
        let time = dt / dx / gamma(momentum);
        let end = [start[0] + time * momentum[0], start[1] + time * momentum[1]];
        p.set(momenta, momentum);
        p.move_to(end);

        let turn = [turn(start[0], end[0]), turn(start[1], end[1])];
        let flux = -dx / dt / PER_CELL as f64;
        unrolled!((from, to) in [(start, turn), (turn, end)] {
            let middle = [0.5 * (from[0] + to[0]), 0.5 * (from[1] + to[1])];
            p.deposit(jx, middle, [Shape::Nearest, Shape::Linear], flux * (to[0] - from[0]));
            p.deposit(jy, middle, [Shape::Linear, Shape::Nearest], flux * (to[1] - from[1]));
        });
    }
}

struct Charge<'a>(&'a Field<f64, 2>);

impl ParticleKernel<2> for Charge<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<2>) {
        p.deposit(self.0, p.position(), Shape::Linear, -1.0 / PER_CELL as f64);
    }
}

/// Sums gamma - 1, in a form that is accurate for slow electrons.
struct Energy<'a>(&'a Column<[f64; 2]>, Reduction<f64>);

impl ParticleKernel<2> for Energy<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<2>) {
        let [x, y] = p.get(self.0);
        p.reduce(&self.1, Sum((x * x + y * y) / (gamma([x, y]) + 1.0)));
    }
}

impl Electrons {
    /// Each rank fills its own cells.
    pub fn in_two_beams(world: &World, grid: &Grid<2>, drift: f64) -> Result<Self> {
        let mut set =
            Particles::builder("electrons", grid.size().map(|cells| 0.0..cells as f64)).grid(grid).build(world)?;
        let momentum = set.column("momentum")?;
        let [across, up] = grid.block();
        for (i, j, beam) in indices((2 * across.len(), 2 * up.len(), 2)) {
            let [x, y] =
                [(across.start, i), (up.start, j)].map(|(first, half)| first as f64 + 0.25 + 0.5 * half as f64);
            let speed = drift * ([1.0, -1.0][beam] + 1e-6 * (TAU * x / grid.size()[0] as f64).sin());
            let row = set.push([x, y])?;
            momentum.write()?[row] = [speed / (1.0 - speed * speed).sqrt(), 0.0];
        }
        Ok(Self { set, momentum })
    }

    /// Advances the electrons by a step, and sets the fields' current.
    pub async fn step(&mut self, fields: &Fields) -> Result<()> {
        for current in &fields.current {
            current.clear().await?;
        }
        self.set.apply(&Push(&self.momentum, fields)).await?;
        self.set.migrate().await.map(drop)
    }

    /// Returns the charge density, including that of the background.
    pub async fn charge(&mut self, grid: &Grid<2>) -> Result<Field<f64, 2>> {
        let charge = grid.field("rho").halo(2).staggered([true; 2]).build()?;
        charge.fill(|_| 1.0).await?;
        self.set.apply(&Charge(&charge)).await.map(|()| charge)
    }

    /// Returns the kinetic energy of all electrons.
    pub async fn energy(&mut self, dx: f64) -> Result<f64> {
        let energy = Energy(&self.momentum, Reduction::new());
        self.set.apply(&energy).await.map(|()| energy.1.get() * dx * dx / PER_CELL as f64)
    }
}
