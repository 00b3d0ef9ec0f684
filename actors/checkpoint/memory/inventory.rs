//! Which rank has which shares, and what follows from that for a restore. Nothing here communicates.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::store::{Generation, Store};
use crate::actors::checkpoint::files::FileExtents;
use crate::actors::io::{Extent, overlapping};
use crate::remote::Bulk;

/// One rank's copy of a share.
#[derive(Serialize, Deserialize)]
struct Holding {
    holder: usize,
    generation: Generation,
    /// The rank that wrote the share, and the number of ranks then.
    writer: usize,
    size: usize,
    /// For each file, the extent from the share's first byte to its last.
    spans: BTreeMap<String, Extent>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inventory {
    holdings: Vec<Holding>,
    pub committed: Option<Generation>,
}

/// The copies of each share of one checkpoint, by the rank that wrote it.
pub(super) struct Holders<'a>(BTreeMap<usize, Vec<&'a Holding>>);

/// Asks a rank for some extents of one file of a share.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub writer: usize,
    pub file: String,
    pub extents: Bulk<Extent>,
}

impl Inventory {
    pub fn of(store: &Store, holder: usize) -> Self {
        let mut holdings = Vec::new();
        for (&generation, copies) in &store.checkpoints {
            for (&writer, share) in &copies.shares {
                let spans = share.iter().filter_map(|(file, segments)| {
                    Some((file.clone(), [segments.first()?.span()[0], segments.last()?.span()[1]]))
                });
                holdings.push(Holding { holder, generation, writer, size: copies.size, spans: spans.collect() });
            }
        }
        Self { holdings, committed: store.committed }
    }

    pub fn join(mut self, other: Self) -> Self {
        self.holdings.extend(other.holdings);
        Self { committed: self.committed.max(other.committed), ..self }
    }

    /// Returns the newest checkpoint of which every share has a copy. One that some rank has dropped does not count,
    /// since that rank has no place for its shares.
    pub fn newest_whole(&self) -> Option<(Generation, Holders<'_>)> {
        let mut all = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for holding in self.holdings.iter().filter(|holding| Some(holding.generation) >= self.committed) {
            all.entry((holding.generation, holding.size)).or_default().entry(holding.writer).or_default().push(holding);
        }
        let mut whole = all.into_iter().filter(|((_, size), shares)| shares.len() == *size);
        whole.next_back().map(|((generation, _), shares)| (generation, Holders(shares)))
    }
}

impl Holders<'_> {
    /// Returns the lowest rank that has a copy of this writer's share.
    pub fn first_of(&self, writer: usize) -> usize {
        self.0[&writer][0].holder
    }

    /// Returns the writers of the shares whose only copy is on this rank.
    pub fn only_on(&self, rank: usize) -> impl Iterator<Item = usize> {
        let is_only = move |copies: &[&Holding]| matches!(copies, [only] if only.holder == rank);
        self.0.iter().filter(move |(_, copies)| is_only(copies)).map(|(&writer, _)| writer)
    }

    /// Returns whom a rank asks for the extents that it wants of the shares that it lacks. The ranks spread their
    /// requests over the copies of a share.
    pub fn requests(
        &self,
        rank: usize,
        wanted: &[FileExtents],
        lacks: impl Fn(usize) -> bool,
    ) -> Vec<(usize, Request)> {
        let mut requests = Vec::new();
        for (&writer, copies) in self.0.iter().filter(|(writer, _)| lacks(**writer)) {
            let copy = copies[rank % copies.len()];
            for (file, extents) in wanted {
                let extents = copy.spans.get(file).map_or(&[][..], |&span| overlapping(extents, span));
                if !extents.is_empty() {
                    requests.push((copy.holder, Request { writer, file: file.clone(), extents: extents.into() }));
                }
            }
        }
        requests
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_that_a_survivor_has_dropped_is_not_chosen() {
        let [old, new] = [1, 2].map(|number| Generation { attempt: 0, number });
        let newest = |committed| {
            let holding =
                |(generation, writer)| Holding { holder: 0, generation, writer, size: 2, spans: BTreeMap::new() };
            let holdings = [(old, 0), (old, 1), (new, 0)].map(holding).into();
            Inventory { holdings, committed: Some(committed) }.newest_whole().map(|(generation, _)| generation)
        };
        assert_eq!([newest(old), newest(new)], [Some(old), None]);
    }
}
