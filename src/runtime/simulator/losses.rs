//! Which ranks the simulator loses, and when.

use std::time::Duration;

use crate::base::{Place, Rank, Result, SeededRng, error, fingerprint};
use crate::rank::{Attempt, SimSettings};

/// The time of each loss since the start of the job, and the rank's number then.
pub(super) struct Losses(Vec<(Duration, Rank)>);

impl Losses {
    /// The seed chooses each open rank among those that no other loss has.
    pub fn draw(sim: &SimSettings, size: usize) -> Result<Self> {
        let mut rng = SeededRng::new(fingerprint((sim.seed.unwrap_or(0), "losses")));
        let named = Vec::from_iter(sim.losses.iter().filter_map(|loss| loss.rank));
        let mut open = Vec::from_iter((0..size).filter(|rank| !named.contains(rank)));
        let mut losses = Vec::new();
        for loss in &sim.losses {
            let rank = match loss.rank {
                Some(rank) => Place::from(Rank(rank)).checked(size),
                None if open.is_empty() => Err(error!(Invalid, "the other losses take all {size} ranks")),
                None => Ok(Rank(open.swap_remove(rng.among(0..=open.len() as u64 - 1) as usize))),
            };
            let rank = rank.map_err(|cause| error!(Launch, "cannot lose a rank: {cause}"))?;
            losses.push((rng.within(&loss.times), rank));
        }
        Ok(Self(losses))
    }

    /// Returns the losses of an attempt that begins at this time, in its own times and ranks.
    pub fn of(&self, attempt: &Attempt, start: Duration) -> Vec<(Duration, Rank)> {
        let own = |&(time, rank): &(Duration, Rank)| {
            Some((time.saturating_sub(start), Rank(attempt.initial_ranks.binary_search(&rank).ok()?)))
        };
        self.0.iter().filter_map(own).collect()
    }
}
