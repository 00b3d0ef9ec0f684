//! The physics: Lennard-Jones forces, and velocity Verlet.

use std::num::NonZeroUsize;
use std::ops::Range;

use ranktor::Result;
use ranktor::prelude::*;

use crate::potential::{Mixture, Potential};

const DT: f64 = 0.005;
const SKIN: f64 = 0.3;
/// An atom that moves by more of the smallest sigma in one step can jump into the core of another, so the steps no
/// longer follow the forces.
const LONGEST_MOVE: f64 = 0.5;

/// What the kernels share.
pub struct Columns {
    pub velocity: Column<[f64; 3]>,
    force: Column<[f64; 3]>,
    mass: Column<f64>,
    potential: Potential,
    near: Neighbours<3>,
}

/// The first half of a step: half a kick, and a drift.
struct Drift<'a> {
    columns: &'a Columns,
    /// The least id of an atom that is too fast.
    runaway: Reduction<u64>,
}

impl ParticleKernel<3> for Drift<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<3>) {
        let Columns { velocity, force, mass, potential, .. } = self.columns;
        let kick = DT / 2.0 / p.get(mass);
        let force = p.get(force);
        let mut v = p.get(velocity);
        let mut x = p.position();
        unrolled!(axis in [0, 1, 2] {
            v[axis] += kick * force[axis];
            x[axis] += DT * v[axis];
        });
        p.set(velocity, v);
        p.move_to(x);
        let fastest = LONGEST_MOVE * potential.smallest_sigma / DT;
        let is_slow = v[0].abs().le(fastest) & v[1].abs().le(fastest) & v[2].abs().le(fastest);
        p.reduce(&self.runaway, Min(is_slow.select(u64::MAX, p.id())));
    }
}

/// Returns the repulsive force of a pair, divided by its distance.
#[inline(always)]
fn strength<L: Lanes>([repulsion, attraction]: [Value<f64, L>; 2], squared: Value<f64, L>) -> Value<f64, L> {
    let inverse = 1.0 / squared;
    let sixth = inverse * inverse * inverse;
    sixth * inverse * repulsion.mul_add(sixth, -attraction)
}

/// Computes the forces, and lets them act for some time.
struct Kick<'a>(&'a Columns, f64);

impl ParticleKernel<3> for Kick<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<3>) {
        let Self(Columns { velocity, force, mass, potential, near }, time) = *self;
        // A pure fluid has a loop of its own, which looks nothing up.
        let sum = match potential.pure() {
            Some(factors) => p.sum_offsets(
                near,
                #[inline(always)]
                |other| strength(factors, other.squared()),
            ),
            None => p.sum_offsets(
                near,
                #[inline(always)]
                |other| strength(potential.between(p, &other), other.squared()),
            ),
        };
        let kick = time / p.get(mass);
        let [x, y, z] = p.get(velocity);
        p.set(velocity, [x + kick * sum[0], y + kick * sum[1], z + kick * sum[2]]);
        p.set(force, sum);
    }
}

struct Energies<'a> {
    columns: &'a Columns,
    potential: Reduction<f64>,
    kinetic: Reduction<f64>,
}

impl ParticleKernel<3> for Energies<'_> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<3>) {
        let Columns { velocity, mass, potential, near, .. } = self.columns;
        let pairs = p.sum_over(
            near,
            #[inline(always)]
            |other| {
                let [repulsion, attraction] = potential.between(p, &other);
                let sixth = other.squared().powi(-3);
                sixth * (repulsion / 12.0 * sixth - attraction / 6.0)
            },
        );
        let [x, y, z] = p.get(velocity);
        p.reduce(&self.potential, Sum(0.5 * pairs));
        p.reduce(&self.kinetic, Sum(0.5 * p.get(mass) * (x * x + y * y + z * z)));
    }
}

pub struct Fluid {
    pub atoms: Particles<3>,
    pub columns: Columns,
}

impl Fluid {
    /// Creates a fluid with no atoms yet. By default the pairs are listed anew whenever one could be missed.
    pub fn new(world: &World, bounds: [Range<f64>; 3], mixture: &Mixture, every: Option<NonZeroUsize>) -> Result<Self> {
        let mut atoms = Particles::builder("atoms", bounds).periodic([true; 3]).build(world)?;
        let near = atoms.neighbours().cutoff(mixture.cutoff()).skin(SKIN);
        let columns = Columns {
            near: if let Some(every) = every { near.rebuild_every(every.get()) } else { near }.build()?,
            velocity: atoms.column("velocity")?,
            force: atoms.column("force")?,
            mass: atoms.column("mass")?.default_on_restore(1.0),
            potential: Potential::new(world, mixture, atoms.column("kind")?.default_on_restore(0)),
        };
        Ok(Self { atoms, columns })
    }

    pub fn add(&mut self, id: u64, [position, velocity]: [[f64; 3]; 2], mass: f64, kind: u32) -> Result<()> {
        let row = self.atoms.push_with_id(id, position)?;
        self.columns.velocity.write()?[row] = velocity;
        self.columns.mass.write()?[row] = mass;
        self.columns.potential.kind.write()?[row] = kind;
        Ok(())
    }

    pub async fn find_forces(&mut self) -> Result<()> {
        self.atoms.apply(&Kick(&self.columns, 0.0)).await
    }

    pub async fn step(&mut self) -> Result<(), BoxError> {
        let drift = Drift { columns: &self.columns, runaway: Reduction::new() };
        self.atoms.apply(&drift).await?;
        let id = drift.runaway.get();
        if id != u64::MAX {
            let cause = format!("atom {id} moves over {LONGEST_MOVE} sigma in a step");
            return Err(format!("the run has blown up, since some atoms overlap: {cause}").into());
        }
        Ok(self.atoms.apply(&Kick(&self.columns, DT / 2.0)).await?)
    }

    /// Returns the total potential and kinetic energies of all atoms.
    pub async fn energies(&mut self) -> Result<[f64; 2]> {
        let energies = Energies { columns: &self.columns, potential: Reduction::new(), kinetic: Reduction::new() };
        self.atoms.apply(&energies).await.map(|()| [energies.potential.get(), energies.kinetic.get()])
    }

    /// Returns the energies, and compares them with the first. A truncated potential lets their sum drift, but not by
    /// as much as the energies themselves.
    pub async fn checked_energies(&mut self, first: [f64; 2], atoms: usize) -> Result<[f64; 2], BoxError> {
        let now = self.energies().await?;
        let before = first[0] + first[1];
        let after = now[0] + now[1];
        if after - before <= first[0].abs() + first[1] + atoms as f64 * self.columns.potential.largest_epsilon {
            return Ok(now);
        }
        Err(format!("the run has blown up, since some atoms overlap: its energy went from {before:.3e} to {after:.3e}")
            .into())
    }
}
