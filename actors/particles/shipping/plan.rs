//! Which rows go to which ranks.

use std::ops::Range;

use crate::actors::device::Rows;

/// The number of rows to or from one rank of the world, which is at least 1.
#[derive(Clone, Copy)]
pub(crate) struct PeerCount {
    pub rank: usize,
    pub count: usize,
}

/// The rows that a rank sends, or those that it receives. Peers are sorted by rank, and the rows are grouped by peer.
#[derive(Default)]
pub(crate) struct RowsByRank {
    pub peers: Vec<PeerCount>,
    pub rows: Rows,
}

impl RowsByRank {
    /// Sets the rows from pairs of a rank and a row, which must be sorted by rank.
    pub fn refill(&mut self, rows: impl IntoIterator<Item = (usize, u32)>) {
        self.peers.clear();
        self.rows.refill(rows.into_iter().map(|(rank, row)| {
            match self.peers.last_mut().filter(|peer| peer.rank == rank) {
                Some(peer) => peer.count += 1,
                None => self.peers.push(PeerCount { rank, count: 1 }),
            }
            row
        }));
    }

    /// Plans to receive the rows of these peers contiguously, from row `start` on.
    pub fn receive(&mut self, peers: impl IntoIterator<Item = PeerCount>, start: usize) {
        self.peers.clear();
        self.peers.extend(peers);
        self.rows = Rows::Run(start..start + self.peers.iter().map(|peer| peer.count).sum::<usize>());
    }

    /// Returns each peer's rank, with its range of indices into `rows`.
    pub fn spans(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.peers
            .iter()
            .scan(0, |start, peer| Some((peer.rank, std::mem::replace(start, *start + peer.count)..*start)))
    }
}
