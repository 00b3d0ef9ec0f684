//! One run of a job's closure. After a loss the survivors make another attempt, which shares with the last one only
//! what each rank has retained.

use std::any::{Any, TypeId};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::base::{Rank, lock};

#[derive(Clone)]
pub(crate) struct Attempt {
    /// The number of attempts before this one.
    pub number: u64,
    /// For each rank of this attempt, its number in the first.
    pub initial_ranks: Arc<[Rank]>,
    pub initial_size: usize,
    /// Whether the job goes on in place after a loss.
    pub can_survive: bool,
    /// Whether MPI runs with ULFM, also if the job has not asked to survive.
    pub has_ulfm: bool,
    /// The values of the ranks in this process, by their numbers in the first attempt.
    retained: FxHashMap<Rank, Arc<Retained>>,
}

type Retained = Mutex<FxHashMap<TypeId, Arc<dyn Any + Send + Sync>>>;

impl Attempt {
    /// `own` are the ranks of this process.
    pub fn first(size: usize, own: Range<usize>, can_survive: bool) -> Self {
        let retained = own.map(|rank| (Rank(rank), Arc::default())).collect();
        Self {
            number: 0,
            initial_ranks: (0..size).map(Rank).collect(),
            initial_size: size,
            can_survive,
            has_ulfm: false,
            retained,
        }
    }

    /// Returns the attempt of the ranks that are not among the `lost`, in their order.
    pub fn without(&self, lost: &[Rank]) -> Self {
        let mut retained = self.retained.clone();
        lost.iter().for_each(|rank| drop(retained.remove(&self.initial_ranks[rank.0])));
        let survivors = (0..self.initial_ranks.len()).filter(|&rank| !lost.contains(&Rank(rank)));
        let initial_ranks = survivors.map(|rank| self.initial_ranks[rank]).collect();
        Self { number: self.number + 1, initial_ranks, retained, ..*self }
    }

    /// Returns a rank's single `T`, which is created on first use and lasts through all later attempts.
    pub fn retained<T: Default + Send + Sync + 'static>(&self, rank: Rank) -> Arc<T> {
        let values = &mut *lock(&self.retained[&self.initial_ranks[rank.0]]);
        let value = values.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        value.clone().downcast().expect("a value is kept under its own type")
    }
}
