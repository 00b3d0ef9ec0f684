//! What one rank keeps of the checkpoints in memory, from one attempt to the next.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::actors::checkpoint::files::Segments;
use crate::base::lock;
use crate::rank::World;

/// Identifies one save of a name, and orders the saves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Generation {
    pub attempt: u64,
    pub number: u64,
}

/// What a rank has of one checkpoint. A rank adds its own share before it sends that, so if all shares exist, every
/// survivor has one of these.
pub(super) struct Copies {
    /// The number of ranks at the save.
    pub size: usize,
    /// The shares, by the ranks that wrote them.
    pub shares: BTreeMap<usize, Segments>,
}

/// The checkpoints of one name.
#[derive(Default)]
pub(super) struct Store {
    pub checkpoints: BTreeMap<Generation, Copies>,
    /// The newest checkpoint that this rank knows to have been whole. Once there is one, the job must not start afresh.
    pub committed: Option<Generation>,
    latest: Generation,
}

#[derive(Default)]
struct Stores(Mutex<BTreeMap<String, Arc<Mutex<Store>>>>);

impl Store {
    pub fn of(world: &World, name: &str) -> Arc<Mutex<Self>> {
        let handle = &world.rank_state().handle;
        let stores = handle.job.attempt.retained::<Stores>(handle.rank);
        lock(&stores.0).entry(name.into()).or_default().clone()
    }

    /// Returns the generation of the next save, which is the same on all ranks.
    pub fn next_generation(&mut self, attempt: u64) -> Generation {
        let number = if self.latest.attempt == attempt { self.latest.number + 1 } else { 0 };
        self.latest = Generation { attempt, number };
        self.latest
    }

    /// Drops all other checkpoints. Call this once every share of this one is known to have two copies.
    pub fn commit(&mut self, generation: Generation) {
        self.checkpoints.retain(|&other, _| other == generation);
        self.committed = Some(generation);
    }
}
