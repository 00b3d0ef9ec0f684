//! How a transfer is split into MPI messages. The sender and the receiver split it in the same way.

use std::ops::Range;

use crate::base::{Rank, is_amd};

/// MPI counts in 32 bits.
const LONGEST: usize = 512 << 20;

/// Within a host, MPI sends a message of under 4 KiB eagerly, through shared memory. A longer one costs a rendezvous
/// and a system call.
const EAGER: usize = 4000;

/// Returns the largest number of eager messages to send in place of one long message. An EPYC gains with up to five,
/// and a Xeon already loses with three.
pub(super) fn eager_pieces() -> u8 {
    if is_amd() { 4 } else { 2 }
}

#[derive(Clone, Default)]
pub(super) struct PeerLocality {
    /// The ranks on this host, in order.
    pub ranks: Vec<Rank>,
    /// Whether those are all ranks of the job.
    pub has_all_ranks: bool,
    /// The minimum of those ranks' [`eager_pieces`], since an emulator may show one rank a different processor.
    pub eager_pieces: u8,
}

impl PeerLocality {
    /// Returns the byte range of each piece. An empty transfer also has one piece.
    pub fn cut(&self, peer: Rank, length: usize) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let is_eager = length <= usize::from(self.eager_pieces) * EAGER && self.ranks.binary_search(&peer).is_ok();
        let piece = if is_eager { EAGER } else { LONGEST };
        (0..length.max(1)).step_by(piece).map(move |start| start..length.min(start + piece))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_short_transfers_within_the_host_are_cut_into_eager_pieces() {
        let neighbours = PeerLocality { ranks: vec![Rank(2), Rank(3)], has_all_ranks: false, eager_pieces: 3 };
        let bounds = |peer, length| Vec::from_iter(neighbours.cut(Rank(peer), length).map(|at| (at.start, at.end)));
        assert_eq!(bounds(3, 0), [(0, 0)]);
        assert_eq!(bounds(3, 4000), [(0, 4000)]);
        assert_eq!(bounds(3, 9248), [(0, 4000), (4000, 8000), (8000, 9248)]);
        assert_eq!(bounds(3, 12_001), [(0, 12_001)]);
        assert_eq!(bounds(4, 9248), [(0, 9248)]);
        assert_eq!(bounds(4, LONGEST + 1), [(0, LONGEST), (LONGEST, LONGEST + 1)]);
    }
}
