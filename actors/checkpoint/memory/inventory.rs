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
    pub has_saved: bool,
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
        Self { holdings, has_saved: store.has_saved }
    }

    pub fn join(mut self, other: Self) -> Self {
        self.holdings.extend(other.holdings);
        Self { has_saved: self.has_saved | other.has_saved, ..self }
    }

    /// Returns the newest checkpoint of which every share has a copy.
    pub fn newest_whole(&self) -> Option<(Generation, Holders<'_>)> {
        let mut all = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for holding in &self.holdings {
            all.entry((holding.generation, holding.size)).or_default().entry(holding.writer).or_default().push(holding);
        }
        let mut whole = all.into_iter().filter(|((_, size), shares)| shares.len() == *size);
        whole.next_back().map(|((generation, _), shares)| (generation, Holders(shares)))
    }
}

impl Holders<'_> {
    /// Returns the writers of the shares whose only copy is on this rank.
    pub fn only_on(&self, rank: usize) -> impl Iterator<Item = usize> {
        let is_only = move |copies: &[&Holding]| matches!(copies, [only] if only.holder == rank);
        self.0.iter().filter(move |(_, copies)| is_only(copies)).map(|(&writer, _)| writer)
    }

    /// Returns whom a rank asks for the extents that it wants of the shares that it lacks. The ranks spread their requests
    /// over the copies of a share.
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
