//! The D2Q9 lattice, in its incompressible form. Axis 0 runs across the channel and axis 1 along it.

use ranktor::prelude::*;

pub const FLUID: u8 = 0;
pub const SOLID: u8 = 1;
pub const INFLOW: u8 = 2;
pub const OUTFLOW: u8 = 3;

/// Velocities `i` and `8 - i` are opposite.
const VELOCITIES: [[isize; 2]; 9] = [[-1, -1], [-1, 0], [-1, 1], [0, -1], [0, 0], [0, 1], [1, -1], [1, 0], [1, 1]];
const WEIGHTS: [f64; 9] = [1. / 36., 1. / 9., 1. / 36., 1. / 9., 4. / 9., 1. / 9., 1. / 36., 1. / 9., 1. / 36.];

/// Each field holds a population minus its weight, so zeros are fluid at rest.
pub type Populations = [Field<f64, 2>; 9];

/// Returns the density minus 1, and the velocities across and along the channel.
#[inline(always)]
fn moments<L: Lanes>(f: [Value<f64, L>; 9]) -> [Value<f64, L>; 3] {
    let down = f[0] + f[1] + f[2];
    let level = f[3] + f[4] + f[5];
    let up = f[6] + f[7] + f[8];
    [down + level + up, up - down, (f[2] + f[5] + f[8]) - (f[0] + f[3] + f[6])]
}

/// Streaming and collision, with walls, inflow and outflow. The first and the last row are the channel's walls.
///
/// Each population is read at one offset, opposite to that of its reverse, so ranktor updates them in place.
pub struct Step {
    pub f: Populations,
    pub mask: Field<u8, 2>,
    pub height: f64,
    pub speed: f64,
    /// The inflow ramps up over this many steps, which avoids a strong pressure wave.
    pub ramp: f64,
    /// The relaxation rate.
    pub omega: f64,
}

impl Step {
    /// Returns the speed at the inlet, whose profile is a parabola.
    #[inline(always)]
    fn inflow<C: Cell<2>>(&self, c: &C) -> Value<f64, C::Lanes> {
        let time = (c.step().cast::<f64>() / self.ramp).min(1.0);
        let y = (c.index()[0].cast::<f64>() - 0.5) / self.height;
        6.0 * self.speed * time * time * (3.0 - 2.0 * time) * y * (1.0 - y)
    }

    /// Applies the boundary conditions to the populations that have streamed into a cell. A solid cell bounces them
    /// back. The inlet sets those that come from outside, and the outlet relaxes towards a density of 1.
    #[inline(always)]
    fn at_boundary<C: Cell<2>>(&self, c: &C, streamed: [Value<f64, C::Lanes>; 9]) -> [Value<f64, C::Lanes>; 9] {
        let kind = c.get(&self.mask, [0, 0]);
        let drained = kind.eq(OUTFLOW).select(self.omega * moments(streamed)[0], 0.0);
        let mut f = streamed;
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            f[i] = kind.eq(SOLID).select(streamed[8 - i], streamed[i] - WEIGHTS[i] * drained);
        });
        let inflow = kind.eq(INFLOW).select_with(
            #[inline(always)]
            || self.inflow(c),
            0.0,
        );
        unrolled!(i in [2, 5, 8] { f[i] = kind.eq(INFLOW).select(streamed[8 - i] + 6.0 * WEIGHTS[i] * inflow, f[i]) });
        f
    }
}

impl Kernel<2> for Step {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let mut streamed = [Value::from(0.0); 9];
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] { streamed[i] = c.get(&self.f[i], VELOCITIES[8 - i]) });
        let kind = c.get(&self.mask, [0, 0]);
        let f = kind.ne(FLUID).select_all_with(
            #[inline(always)]
            || self.at_boundary(c, streamed),
            streamed,
        );
        // Each population of the fluid relaxes towards its equilibrium. Opposite populations share the even part of
        // that.
        let omega = kind.eq(SOLID).select(0.0, self.omega);
        let kept = 1.0 - omega;
        let [density, v, u] = moments(f);
        let base = u.mul_add(u, v * v).mul_add(-1.5, density);
        c.set(&self.f[4], f[4].mul_add(kept, omega * WEIGHTS[4] * base));
        unrolled!((i, along) in [(5, u), (7, v), (6, v - u), (8, v + u)] {
            let weight = omega * WEIGHTS[i];
            let odd = 3.0 * weight * along;
            let even = odd.mul_add(1.5 * along, weight * base);
            c.set(&self.f[i], f[i].mul_add(kept, even + odd));
            c.set(&self.f[8 - i], f[8 - i].mul_add(kept, even - odd));
        });
    }
}

pub struct Velocity {
    pub f: Populations,
    pub mask: Field<u8, 2>,
    pub v: Field<f64, 2>,
    pub u: Field<f64, 2>,
    pub fastest: Reduction<f64>,
}

impl Kernel<2> for Velocity {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let is_solid = c.get(&self.mask, [0, 0]).eq(SOLID);
        let [_, v, u] = moments(c.get(&self.f, [0, 0])).map(|moment| is_solid.select(0.0, moment));
        c.set(&self.v, v);
        c.set(&self.u, u);
        c.reduce(&self.fastest, Max((u * u + v * v).sqrt()));
    }
}

/// Computes the vorticity, which is NaN inside the cylinder.
pub struct Vorticity {
    pub v: Field<f64, 2>,
    pub u: Field<f64, 2>,
    pub mask: Field<u8, 2>,
    pub curl: Field<f64, 2>,
}

impl Kernel<2> for Vorticity {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let curl =
            (c.get(&self.v, [0, 1]) - c.get(&self.v, [0, -1])) - (c.get(&self.u, [1, 0]) - c.get(&self.u, [-1, 0]));
        c.set(&self.curl, c.get(&self.mask, [0, 0]).eq(SOLID).select(f64::NAN, 0.5 * curl));
    }
}
