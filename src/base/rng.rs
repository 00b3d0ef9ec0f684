//! Seeded random numbers, for the simulator's choices.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};

/// A deterministic generator. Only integer arithmetic is used, so a seed means the same on every machine.
pub(crate) struct SeededRng(Xoshiro256PlusPlus);

impl SeededRng {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn among(&mut self, choices: RangeInclusive<u64>) -> u64 {
        let count = u128::from(choices.end() - choices.start()) + 1;
        choices.start() + ((u128::from(self.0.next_u64()) * count) >> 64) as u64
    }

    pub fn within(&mut self, times: &RangeInclusive<Duration>) -> Duration {
        Duration::from_nanos(self.among(nanoseconds(*times.start())..=nanoseconds(*times.end())))
    }

    /// Draws a time from a roughly log-uniform distribution: each doubling within the range is about equally likely.
    /// Most times are therefore short, and occasionally a whole exchange of messages overtakes one packet.
    pub fn log_uniform(&mut self, times: &RangeInclusive<Duration>) -> Duration {
        let least = nanoseconds(*times.start());
        let most = nanoseconds(*times.end());
        let doubling = 1_u64 << self.among(least.max(1).ilog2().into()..=most.max(1).ilog2().into());
        Duration::from_nanos(self.among(doubling.clamp(least, most)..=(doubling | (doubling - 1)).min(most)))
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
