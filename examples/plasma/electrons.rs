//! The electrons: Boris's push, and a current that conserves charge.

use std::array::from_fn;
use std::f64::consts::TAU;

use ranktor::Result;
use ranktor::ndarray::indices;
use ranktor::prelude::*;

use crate::yee::Fields;

/// The number of electrons in each cell. Together they have a density of 1.
pub const PER_CELL: usize = 8;

/// Positions are counted in cells.
pub struct Electrons {
    pub set: Particles<2>,
    /// Gamma times the velocity, half a step behind the position.
    pub momentum: Column<[f64; 2]>,
    /// Ex, Ey and Bz at each electron.
    felt: Vec<[f64; 3]>,
}

fn gamma([x, y]: [f64; 2]) -> f64 {
    (1.0 + x * x + y * y).sqrt()
}

/// Half an electric kick, a rotation about the magnetic field, and another half kick.
fn boris(momentum: [f64; 2], [ex, ey, bz]: [f64; 3], dt: f64) -> [f64; 2] {
    let kicked = |[x, y]: [f64; 2]| [x - ex * dt / 2.0, y - ey * dt / 2.0];
    let [x, y] = kicked(momentum);
    let tangent = -bz * dt / 2.0 / gamma([x, y]);
    let sine = 2.0 * tangent / (1.0 + tangent * tangent);
    kicked([x + sine * (y - tangent * x), y - sine * (x + tangent * y)])
}

/// Umeda's zigzag scheme: splits a move of less than a cell into one segment in the cell where it starts and one in the
/// cell where it ends.
fn zigzag(from: [f64; 2], to: [f64; 2]) -> [([f64; 2], [[f64; 2]; 2]); 2] {
    let [first, second] = [from, to].map(|at| at.map(f64::floor));
    let turn = from_fn(|axis| {
        if first[axis] == second[axis] { from[axis].midpoint(to[axis]) } else { first[axis].max(second[axis]) }
    });
    [(first, [from, turn]), (second, [turn, to])]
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
        Ok(Self { set, momentum, felt: Vec::new() })
    }

    /// Advances the electrons by a step, and deposits their current in the fields.
    pub async fn step(&mut self, fields: &Fields) -> Result<()> {
        let Self { set, momentum, felt } = self;
        let Fields { e: [ex, ey], b, current: [jx, jy], dx, dt } = fields;
        felt.resize(set.len(), [0.0; 3]);
        for (number, field) in [ex, ey, b].into_iter().enumerate() {
            set.gather(field, field.within(), |row, value| felt[row][number] = value).await?;
        }
        let mut currents = [jx.write_all().await?, jy.write_all().await?];
        currents.iter_mut().for_each(|current| current.fill(0.0));
        let origin = b.grid().block().map(|cells| cells.start as f64 - 2.0);
        for ((at, momentum), &felt) in set.positions().write()?.iter_mut().zip(&mut *momentum.write()?).zip(&*felt) {
            *momentum = boris(*momentum, felt, *dt);
            let next = from_fn(|axis| at[axis] + momentum[axis] / gamma(*momentum) * dt / dx);
            for (cell, [from, to]) in zigzag(std::mem::replace(at, next), next) {
                for (along, current) in currents.iter_mut().enumerate() {
                    let flux = -(to[along] - from[along]) * dx / dt / PER_CELL as f64;
                    let side = 1 - along;
                    let beyond = from[side].midpoint(to[side]) - cell[side];
                    let mut index = [0, 1].map(|axis| (cell[axis] - origin[axis]) as usize);
                    current[index] += flux * (1.0 - beyond);
                    index[side] += 1;
                    current[index] += flux * beyond;
                }
            }
        }
        drop(currents);
        jx.accumulate().and(jy).await?;
        set.migrate().await.map(drop)
    }

    /// Returns the charge density, including that of the background.
    pub async fn charge(&self, grid: &Grid<2>) -> Result<Field<f64, 2>> {
        let charge = grid.field("rho").halo(2).staggered([true; 2]).build()?;
        charge.fill(|_| 1.0).await?;
        self.set.deposit(&charge, charge.within(), |_| -1.0 / PER_CELL as f64).await.map(|()| charge)
    }

    /// Returns the kinetic energy of this rank's electrons.
    pub fn own_energy(&self, dx: f64) -> Result<f64> {
        let each = |&[x, y]: &[f64; 2]| (x * x + y * y) / (gamma([x, y]) + 1.0);
        Ok(self.momentum.owned()?.iter().map(each).sum::<f64>() * dx * dx / PER_CELL as f64)
    }
}
