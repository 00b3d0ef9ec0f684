//! Random input for jobs.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ranktor::World;

/// The same numbers on every rank.
pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: usize) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &(seed as u64).to_le_bytes().repeat(4)))
    }

    /// Other numbers for every rank count, and for every seed of the simulator.
    pub fn of(world: &World) -> Self {
        Self::new(100 * world.seed() as usize + world.size())
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.next_u32() as usize % end
    }

    pub fn toss(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.below(1 << 30) as f64 / f64::from(1 << 30)
    }
}
