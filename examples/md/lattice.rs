//! The initial state: a hot fcc crystal, which is the same on any number of ranks.

use std::array::from_fn;
use std::num::NonZeroUsize;

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use ranktor::{BoxError, World};

use crate::common::flags::check_memory;
use crate::fluid::Fluid;
use crate::potential::Mixture;

const DENSITY: f64 = 0.8442;
const TEMPERATURE: f64 = 1.44;
const CORNERS: [[f64; 3]; 4] = [[0.0, 0.0, 0.0], [0.5, 0.5, 0.0], [0.5, 0.0, 0.5], [0.0, 0.5, 0.5]];

pub async fn crystal(world: &World, cells: usize, cutoff: f64, every: Option<NonZeroUsize>) -> Result<Fluid, BoxError> {
    check_memory(world, 4.0 * (cells as f64).powi(3), 800.0)?;
    let count = 4 * cells.pow(3);
    let edge = (4.0 / DENSITY).cbrt();
    let mut fluid = Fluid::new(world, from_fn(|_| 0.0..cells as f64 * edge), &Mixture::pure(cutoff), every)?;
    for id in count * world.rank() / world.size()..count * (world.rank() + 1) / world.size() {
        let cell = [id / 4 / cells / cells, id / 4 / cells % cells, id / 4 % cells];
        let mut random = SplitMix64::seed_from_u64(id as u64);
        let position = from_fn(|axis| (cell[axis] as f64 + CORNERS[id % 4][axis]) * edge);
        fluid.add(id as u64, [position, from_fn(|_| f64::from(random.next_u32()))], 1.0, 0)?;
    }
    let velocity = &fluid.columns.velocity;
    for axis in 0..3 {
        let mean = world.sum(velocity.owned()?.iter().map(|velocity| velocity[axis])).await? / count as f64;
        velocity.write()?.iter_mut().for_each(|velocity| velocity[axis] -= mean);
    }
    let squares = world.sum(velocity.owned()?.as_flattened().iter().map(|speed| speed * speed)).await?;
    let factor = (TEMPERATURE * (3 * count - 3) as f64 / squares).sqrt();
    velocity.write()?.as_flattened_mut().iter_mut().for_each(|speed| *speed *= factor);
    Ok(fluid)
}
