//! Which rows go to which ranks.

use std::ops::Range;

use crate::actors::device::Rows;

/// So many rows to or from one rank of the world. It has at least one.
#[derive(Clone, Copy)]
pub(crate) struct PeerCount {
    pub rank: usize,
    pub count: usize,
}

/// What a rank sends, or what it receives. The legs are in the order of their ranks, and so are the rows.
#[derive(Default)]
pub(crate) struct RowsByRank {
    pub peers: Vec<PeerCount>,
    pub rows: Rows,
}

impl RowsByRank {
    /// Each row with its rank, in the order of the ranks.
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

    /// The rows of these legs lie one after another, from `start` on.
    pub fn receive(&mut self, peers: impl IntoIterator<Item = PeerCount>, start: usize) {
        self.peers.clear();
        self.peers.extend(peers);
        self.rows = Rows::Run(start..start + self.peers.iter().map(|peer| peer.count).sum::<usize>());
    }

    /// Each leg's rank, with its places among the rows.
    pub fn spans(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.peers
            .iter()
            .scan(0, |start, peer| Some((peer.rank, std::mem::replace(start, *start + peer.count)..*start)))
    }
}
