//! The physics: an ideal gas with gamma = 5/3, Wendland's C2 kernel, Monaghan's viscosity, and the midpoint rule.

use std::array::from_fn;
use std::f64::consts::PI;

use ranktor::Result;
use ranktor::prelude::*;

pub const COLUMNS: [&str; 8] = ["mass", "x", "y", "z", "vx", "vy", "vz", "u"];

/// A value for each of the columns. `u` is the internal energy for each unit of mass.
pub type Row = [f64; 8];

/// What the kernels share.
pub struct Columns {
    pub mass: Column<f64>,
    pub velocity: Column<[f64; 3]>,
    pub energy: Column<f64>,
    pub density: Column<f64>,
    /// The speed of sound, and the pressure over the square of the density.
    state: Column<[f64; 2]>,
    /// The position, the velocity and the energy at the start of the step.
    start: Column<[f64; 7]>,
    near: Neighbours<3>,
    /// The smoothing length. The kernel reaches twice as far.
    h: f64,
}

struct Density<'a>(&'a Columns);

impl ParticleKernel<3> for Density<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<3>) {
        let Columns { mass, energy, density, state, near, h, .. } = self.0;
        let scale = 1.0 / h;
        let others = p.sum_over(
            near,
            #[inline(always)]
            |other| {
                let q = other.distance() * scale;
                other.get(mass) * (1.0 - 0.5 * q).powi(4) * (1.0 + 2.0 * q)
            },
        );
        let rho = 21.0 / (16.0 * PI * h.powi(3)) * (p.get(mass) + others);
        let u = p.get(energy);
        p.set(density, rho);
        p.set(state, [(10.0 / 9.0 * u).sqrt(), 2.0 / 3.0 * u / rho]);
    }
}

/// Advances a particle from the start of the step, at the rates that it has now.
struct Advance<'a> {
    columns: &'a Columns,
    time: f64,
    begins_step: bool,
    least_energy: Reduction<f64>,
}

impl Advance<'_> {
    /// Returns the acceleration and the heating.
    #[inline(always)]
    fn rates<P: Particle<3>>(&self, p: &P) -> [Value<f64, P::Lanes>; 4] {
        let &Columns { ref mass, ref velocity, ref density, ref state, ref near, h, .. } = self.columns;
        let v = p.get(velocity);
        let rho = p.get(density);
        let [sound, push] = p.get(state);
        let scale = 0.5 / h;
        let steepness = 105.0 / (16.0 * PI * h.powi(5));
        p.sum_over(
            near,
            #[inline(always)]
            |other| {
                let d = other.offset();
                let w = other.get(velocity);
                let [their_sound, their_push] = other.get(state);
                let closing = d[0] * (v[0] - w[0]) + d[1] * (v[1] - w[1]) + d[2] * (v[2] - w[2]);
                let mu = h * closing.min(0.0) / (other.squared() + 0.01 * h * h);
                let viscosity = (4.0 * mu - (sound + their_sound)) * mu / (rho + other.get(density));
                // The gradient of the kernel, times the neighbour's mass, is minus this times the offset.
                let slope = steepness * other.get(mass) * (1.0 - scale * other.distance()).powi(3);
                let force = (push + their_push + viscosity) * slope;
                [force * d[0], force * d[1], force * d[2], -(push + 0.5 * viscosity) * slope * closing]
            },
        )
    }
}

impl ParticleKernel<3> for Advance<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<3>) {
        let Columns { velocity, energy, start, .. } = self.columns;
        let [ax, ay, az, heating] = self.rates(p);
        let v = p.get(velocity);
        if self.begins_step {
            let [x, y, z] = p.position();
            p.set(start, [x, y, z, v[0], v[1], v[2], p.get(energy)]);
        }
        let [x, y, z, vx, vy, vz, u] = p.get(start);
        let t = self.time;
        p.move_to([x + t * v[0], y + t * v[1], z + t * v[2]]);
        p.set(velocity, [vx + t * ax, vy + t * ay, vz + t * az]);
        p.set(energy, u + t * heating);
        p.reduce(&self.least_energy, Min(u + t * heating));
    }
}

/// A gas in the periodic unit cube.
pub struct Gas {
    pub particles: Particles<3>,
    pub columns: Columns,
}

impl Gas {
    /// Each rank passes any of the particles, each with its id.
    pub fn new(world: &World, h: f64, rows: impl Iterator<Item = (u64, Row)>) -> Result<Self> {
        let mut particles = Particles::builder("gas", from_fn(|_| 0.0..1.0)).periodic([true; 3]).build(world)?;
        let columns = Columns {
            mass: particles.column("mass")?,
            velocity: particles.column("velocity")?,
            energy: particles.column("energy")?,
            density: particles.column("density")?,
            state: particles.column("state")?,
            start: particles.column("start")?,
            near: particles.neighbours().cutoff(2.0 * h).build()?,
            h,
        };
        for (id, [mass, x, y, z, vx, vy, vz, u]) in rows {
            let row = particles.push_with_id(id, [x, y, z])?;
            columns.mass.write()?[row] = mass;
            columns.velocity.write()?[row] = [vx, vy, vz];
            columns.energy.write()?[row] = u;
        }
        Ok(Self { particles, columns })
    }

    pub async fn find_density(&mut self) -> Result<()> {
        self.particles.apply(&Density(&self.columns)).await
    }

    /// Takes a step. The density has to be up to date, and is so afterwards.
    pub async fn step(&mut self, dt: f64) -> Result<(), BoxError> {
        for (time, begins_step) in [(dt / 2.0, true), (dt, false)] {
            let advance = Advance { columns: &self.columns, time, begins_step, least_energy: Reduction::new() };
            self.particles.apply(&advance).await?;
            let least = advance.least_energy.get();
            if least < 0.0 || least.is_nan() {
                return Err(
                    format!("the gas has blown up, with an internal energy of {least:.3e}; lower --dt {dt}").into()
                );
            }
            self.find_density().await?;
        }
        Ok(())
    }

    /// Returns this rank's particles, each with its id.
    pub fn rows(&self) -> Result<Vec<(u64, Row)>> {
        let ids = self.particles.ids().owned()?;
        let positions = self.particles.positions().owned()?;
        let masses = self.columns.mass.owned()?;
        let velocities = self.columns.velocity.owned()?;
        let energies = self.columns.energy.owned()?;
        let row = |row: usize| {
            let [x, y, z] = positions[row];
            let [vx, vy, vz] = velocities[row];
            (ids[row], [masses[row], x, y, z, vx, vy, vz, energies[row]])
        };
        Ok((0..ids.len()).map(row).collect())
    }
}
