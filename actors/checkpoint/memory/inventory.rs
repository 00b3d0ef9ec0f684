//! Which rank has which shares, and what follows from that for a restore. Nothing here communicates.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::store::{Generation, Store};

/// One rank's copy of a share.
#[derive(Serialize, Deserialize)]
struct Holding {
    holder: usize,
    generation: Generation,
    /// The rank that wrote the share, and the number of ranks then.
    writer: usize,
    size: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inventory {
    holdings: Vec<Holding>,
    pub committed: Option<Generation>,
}

/// A share that one of its holders serves to the other ranks in a restore.
#[derive(Serialize, Deserialize)]
pub(super) struct ServedShare {
    pub writer: usize,
    pub is_only_copy: bool,
}

impl Inventory {
    pub fn of(store: &Store, holder: usize) -> Self {
        let mut holdings = Vec::new();
        for (&generation, copies) in &store.checkpoints {
            let size = copies.size;
            holdings.extend(copies.shares.keys().map(|&writer| Holding { holder, generation, writer, size }));
        }
        Self { holdings, committed: store.committed }
    }

    pub fn join(mut self, other: Self) -> Self {
        self.holdings.extend(other.holdings);
        Self { committed: self.committed.max(other.committed), ..self }
    }

    /// Returns the newest checkpoint of which every share has a copy, and each share with the rank that serves it. A
    /// checkpoint that some rank has dropped does not count, since that rank has no place for its shares.
    pub fn newest_whole(&self) -> Option<(Generation, Vec<(usize, ServedShare)>)> {
        let mut all = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for &Holding { holder, generation, writer, size } in &self.holdings {
            if Some(generation) >= self.committed {
                all.entry((generation, size)).or_default().entry(writer).or_default().push(holder);
            }
        }
        let ((generation, _), shares) = all.into_iter().rfind(|((_, size), shares)| shares.len() == *size)?;
        let mut loads = BTreeMap::<usize, usize>::new();
        let serve = |(writer, holders): (usize, Vec<usize>)| {
            let idlest = *holders.iter().min_by_key(|holder| loads.get(holder)).expect("a share has a holder");
            *loads.entry(idlest).or_default() += 1;
            (idlest, ServedShare { writer, is_only_copy: holders.len() == 1 })
        };
        Some((generation, shares.into_iter().map(serve).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_that_a_survivor_has_dropped_is_not_chosen() {
        let [old, new] = [1, 2].map(|number| Generation { attempt: 0, number });
        let newest = |committed| {
            let holding = |(generation, writer)| Holding { holder: 0, generation, writer, size: 2 };
            let holdings = [(old, 0), (old, 1), (new, 0)].map(holding).into();
            Inventory { holdings, committed: Some(committed) }.newest_whole().map(|(generation, _)| generation)
        };
        assert_eq!([newest(old), newest(new)], [Some(old), None]);
    }
}
