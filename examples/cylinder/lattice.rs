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

/// Streaming, walls, inflow, outflow and collision.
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

impl Kernel<2> for Step {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let time = (c.step().cast::<f64>() / self.ramp).min(1.0);
        let row = c.index()[0].cast::<f64>();
        let mean = self.speed * time * time * (3.0 - 2.0 * time);
        let mut f = [Value::from(0.0); 9];
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            // Walls are bounce-back boundaries. The inlet is a moving wall with a parabolic velocity profile.
            let [across, along] = VELOCITIES[i];
            let source = c.get(&self.mask, [-across, -along]);
            let mut bounced = c.get(&self.f[8 - i], [0, 0]);
            if along == 1 {
                let y = (row + (0.5 - 0.5 * across as f64)) / self.height;
                bounced += source.eq(INFLOW).select(36.0 * WEIGHTS[i] * mean * y * (1.0 - y), 0.0);
            }
            f[i] = (source.eq(SOLID) | source.eq(INFLOW)).select(bounced, c.get(&self.f[i], [-across, -along]));
        });
        let kind = c.get(&self.mask, [0, 0]);
        let [density, v, u] = moments(f);
        let base = kind.eq(OUTFLOW).select(0.0, density) - 1.5 * (u * u + v * v);
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            let cu = VELOCITIES[i][0] as f64 * v + VELOCITIES[i][1] as f64 * u;
            let equilibrium = WEIGHTS[i] * (base + cu * (3.0 + 4.5 * cu));
            c.set(&self.f[i], kind.eq(SOLID).select(0.0, f[i] + self.omega * (equilibrium - f[i])));
        });
    }
}

pub struct Velocity {
    pub f: Populations,
    pub v: Field<f64, 2>,
    pub u: Field<f64, 2>,
    pub fastest: Reduction<f64>,
}

impl Kernel<2> for Velocity {
    fn apply(&self, c: &mut impl Cell<2>) {
        let [_, v, u] = moments(self.f.each_ref().map(|f| c.get(f, [0, 0])));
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
    fn apply(&self, c: &mut impl Cell<2>) {
        let curl =
            (c.get(&self.v, [0, 1]) - c.get(&self.v, [0, -1])) - (c.get(&self.u, [1, 0]) - c.get(&self.u, [-1, 0]));
        c.set(&self.curl, c.get(&self.mask, [0, 0]).eq(SOLID).select(f64::NAN, 0.5 * curl));
    }
}
