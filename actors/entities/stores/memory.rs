//! A store for tests, with the simulator's delays and failures.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::interface::{Store, Stored};
use crate::base::{BoxError, lock};
use crate::rank::RankState;

/// In the simulator, a call waits up to this many milliseconds before it takes effect, and again after that.
const LONGEST_DELAY: u64 = 2;

/// A [`Store`] for tests, which lasts as long as its clones. In the [simulator](crate::RuntimeBuilder::sweep) its calls
/// take a time that the seed decides, and can fail.
///
/// A key stays on one rank while no rank is lost, so each rank can make its own. Share one to test a loss or a restart.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Contents>);

#[derive(Debug, Default)]
struct Contents {
    states: Mutex<BTreeMap<(String, String), Stored>>,
    fails_one_in: AtomicU64,
}

impl MemoryStore {
    /// Creates an empty store that never fails.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes about one in `calls` simulated calls fail from now on, or none for 0. Half of the writes that fail take
    /// effect all the same, as when a connection breaks during the commit.
    pub fn fail_one_in(&self, calls: u64) {
        self.0.fails_one_in.store(calls, Ordering::Relaxed);
    }

    async fn call<T>(&self, effect: impl FnOnce(&mut BTreeMap<(String, String), Stored>) -> T) -> Result<T, BoxError> {
        let draw = |choices| RankState::current().and_then(|rank_state| rank_state.draw(choices));
        let travel = async || {
            if let Some(delay @ 1..) = draw(0..=LONGEST_DELAY) {
                tokio::time::sleep(Duration::from_millis(delay)).await;
            }
            let calls = self.0.fails_one_in.load(Ordering::Relaxed);
            let fails = calls > 0 && draw(1..=calls.saturating_mul(2)) == Some(1);
            if fails { Err("the simulator has broken the connection") } else { Ok(()) }
        };
        travel().await?;
        let result = effect(&mut lock(&self.0.states));
        travel().await?;
        Ok(result)
    }
}

impl Store for MemoryStore {
    async fn load(&self, name: &str, keys: &[String]) -> Result<Vec<Option<Stored>>, BoxError> {
        self.call(|stored| keys.iter().map(|key| stored.get(&(name.into(), key.clone())).cloned()).collect()).await
    }

    async fn write(&self, name: &str, states: &[(String, Stored)]) -> Result<Vec<bool>, BoxError> {
        let write = |stored: &mut BTreeMap<_, Stored>, (key, new): &(String, Stored)| {
            let key = (name.to_owned(), key.clone());
            let is_next = stored.get(&key).map_or(0, |old| old.version) + 1 == new.version;
            stored.extend(is_next.then(|| (key, new.clone())));
            is_next
        };
        self.call(|stored| states.iter().map(|state| write(stored, state)).collect()).await
    }
}
