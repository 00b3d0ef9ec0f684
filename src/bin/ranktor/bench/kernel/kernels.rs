//! The kernels that are compared with plain loops.

use ranktor::prelude::*;

/// D2Q9. Velocities `i` and `8 - i` are opposite.
pub const VELOCITIES: [[isize; 2]; 9] = [[-1, -1], [-1, 0], [-1, 1], [0, -1], [0, 0], [0, 1], [1, -1], [1, 0], [1, 1]];
pub const WEIGHTS: [f64; 9] = [1. / 36., 1. / 9., 1. / 36., 1. / 9., 4. / 9., 1. / 9., 1. / 36., 1. / 9., 1. / 36.];

pub struct Seven(pub Field<f64, 3>);

impl Kernel<3> for Seven {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let u = |offset| c.get(&self.0, offset);
        let around = u([-1, 0, 0]) + u([1, 0, 0]) + u([0, -1, 0]) + u([0, 1, 0]) + u([0, 0, -1]) + u([0, 0, 1]);
        c.set(&self.0, u([0, 0, 0]) + 0.1 * (around - 6.0 * u([0, 0, 0])));
    }
}

/// The mean of a cube of cells.
pub struct TwentySeven(pub Field<f64, 3>);

impl Kernel<3> for TwentySeven {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<3>) {
        let mut sum = Value::from(0.0);
        unrolled!(x in [-1, 0, 1] {
            unrolled!(y in [-1, 0, 1] {
                sum += c.get(&self.0, [x, y, -1]) + c.get(&self.0, [x, y, 0]) + c.get(&self.0, [x, y, 1]);
            });
        });
        c.set(&self.0, sum * (1.0 / 27.0));
    }
}

/// A lattice-Boltzmann step among the solid cells of a mask.
pub struct Lattice {
    pub f: [Field<f64, 2>; 9],
    pub mask: Field<u8, 2>,
}

impl Kernel<2> for Lattice {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let mut f = [Value::from(0.0); 9];
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            let from = VELOCITIES[8 - i];
            f[i] = c.get(&self.mask, from).eq(0).select(c.get(&self.f[i], from), c.get(&self.f[8 - i], [0, 0]));
        });
        let down = f[0] + f[1] + f[2];
        let level = f[3] + f[4] + f[5];
        let up = f[6] + f[7] + f[8];
        let v = up - down;
        let u = (f[2] + f[5] + f[8]) - (f[0] + f[3] + f[6]);
        let base = (down + level + up) - 1.5 * (u * u + v * v);
        unrolled!(i in [0, 1, 2, 3, 4, 5, 6, 7, 8] {
            let cu = VELOCITIES[i][0] as f64 * v + VELOCITIES[i][1] as f64 * u;
            c.set(&self.f[i], f[i] + 1.2 * (WEIGHTS[i] * (base + cu * (3.0 + 4.5 * cu)) - f[i]));
        });
    }
}
