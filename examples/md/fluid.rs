//! The physics: Lennard-Jones forces, and velocity Verlet.

use std::array::from_fn;
use std::ops::Range;

use ranktor::prelude::*;
use ranktor::{Result, VerletList};

const DT: f64 = 0.005;
const SKIN: f64 = 0.3;
/// An atom that moves further in one step can jump into the core of another, so the steps no longer follow the forces.
const LONGEST_MOVE: f64 = 0.5;

pub struct Fluid {
    pub atoms: Particles<3>,
    pub velocity: Column<[f64; 3]>,
    force: Column<[f64; 3]>,
    pairs: VerletList<3>,
}

fn advance(values: &mut [[f64; 3]], rates: &[[f64; 3]], time: f64) {
    values.iter_mut().zip(rates).for_each(|(value, rate)| *value = from_fn(|axis| value[axis] + time * rate[axis]));
}

/// Compares two pairs of potential and kinetic energy. A truncated potential lets their sum drift, but not by as much
/// as the energies themselves.
pub fn check_conservation(first: [f64; 2], now: [f64; 2], atoms: usize) -> Result<(), BoxError> {
    let before = first[0] + first[1];
    let after = now[0] + now[1];
    if after - before < first[0].abs() + first[1] + atoms as f64 {
        return Ok(());
    }
    Err(format!("the run has blown up, since some atoms overlap: its energy went from {before:.3e} to {after:.3e}")
        .into())
}

impl Fluid {
    /// Creates a fluid with no atoms yet.
    pub fn new(world: &World, bounds: [Range<f64>; 3], cutoff: f64) -> Result<Self> {
        let mut atoms = Particles::builder("atoms", bounds).periodic([true; 3]).build(world)?;
        let velocity = atoms.column("velocity")?;
        let force = atoms.column("force")?;
        Ok(Self { atoms, velocity, force, pairs: VerletList::new(cutoff, SKIN) })
    }

    pub fn add(&mut self, id: u64, position: [f64; 3], velocity: [f64; 3]) -> Result<()> {
        let row = self.atoms.push_with_id(id, position)?;
        self.velocity.write()?[row] = velocity;
        Ok(())
    }

    /// `relists` says whether to rebuild the Verlet list. With `None` the list is rebuilt when it is stale.
    pub async fn find_forces(&mut self, relists: Option<bool>) -> Result<()> {
        let Self { atoms, force, pairs, .. } = self;
        if relists == Some(true) || relists.is_none() && pairs.is_stale(atoms).await? {
            atoms.migrate().await?;
            atoms.sort_by_cell(pairs.reach() / 2.0)?;
            atoms.build_ghosts(pairs.reach(), &[]).await?;
            pairs.build(atoms)?;
        } else {
            atoms.refresh_ghosts(&[]).await?;
        }
        force.write_all()?.fill([0.0; 3]);
        pairs.add_forces(atoms, force, |pair| {
            let inverse = 1.0 / pair.squared;
            let sixth = inverse * inverse * inverse;
            sixth * inverse * (48.0 * sixth - 24.0)
        })?;
        atoms.merge_ghosts(force, Merge::Add).await
    }

    pub async fn step(&mut self, relists: Option<bool>) -> Result<(), BoxError> {
        advance(&mut self.velocity.write()?, &self.force.owned()?, DT / 2.0);
        self.check_speeds()?;
        advance(&mut self.atoms.positions().write()?, &self.velocity.owned()?, DT);
        self.find_forces(relists).await?;
        advance(&mut self.velocity.write()?, &self.force.owned()?, DT / 2.0);
        Ok(())
    }

    fn check_speeds(&self) -> Result<(), BoxError> {
        let is_slow = |speed: &f64| speed.abs() * DT <= LONGEST_MOVE;
        let velocities = self.velocity.owned()?;
        if velocities.as_flattened().iter().fold(true, |all, speed| all & is_slow(speed)) {
            return Ok(());
        }
        let row = velocities.iter().take_while(|velocity| velocity.iter().all(is_slow)).count();
        let id = self.atoms.ids().owned()?[row];
        Err(format!(
            "the run has blown up, since some atoms overlap: atom {id} moves over {LONGEST_MOVE} sigma in a step"
        )
        .into())
    }

    /// Returns the total potential and kinetic energies of all atoms.
    pub async fn energies(&self, world: &World) -> Result<[f64; 2]> {
        let mut potential = 0.0;
        self.pairs.for_each_pair(&self.atoms, |pair| {
            let sixth = pair.squared.powi(-3);
            potential += 4.0 * sixth * (sixth - 1.0);
        })?;
        let kinetic = world.sum(self.velocity.owned()?.as_flattened().iter().map(|speed| 0.5 * speed * speed));
        Ok([world.sum([potential]).await?, kinetic.await?])
    }
}
