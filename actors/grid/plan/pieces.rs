//! The boxes that one rank copies, sends and receives for one field.

use std::collections::BTreeMap;

use crate::actors::geometry::{BoxCopy, CellBox};
use crate::base::Rank;

/// All in elements. The wraps, then the fills, then the own pieces come before the messages.
#[derive(Default)]
pub(crate) struct BoxPlan {
    /// Within the field.
    pub wraps: Vec<BoxCopy>,
    /// So many of the first are along the last axis.
    pub row_wraps: usize,
    /// From a table of the fixed values, where an edge is number `2 * axis + side` and a zero is number 6.
    pub fills: Vec<BoxCopy>,
    /// Those for which this rank is its own neighbour.
    pub own_pieces: Vec<Piece>,
    /// Both ends list the pieces between them in the same order.
    pub sends: BTreeMap<Rank, Vec<Piece>>,
    pub receives: BTreeMap<Rank, Vec<Piece>>,
}

/// A box that goes from one block to another.
#[derive(Clone)]
pub(crate) struct Piece {
    /// From the sender's field to the receiver's.
    pub copy: BoxCopy,
    /// The cells that it reads there.
    pub source: CellBox,
    /// It is one run of memory at both ends, and worth a message of its own.
    pub is_direct: bool,
    /// It lies beyond an edge that is left to the user.
    pub is_users: bool,
    /// Pieces of one layer write different cells. Those that write the same cell do so in the order of their layers.
    pub layer: usize,
}

impl BoxPlan {
    /// A flat plan of an exchange, run backwards: from halos to their owners.
    ///
    /// Several pieces then meet in one cell. Their order is that of the plan: its own, and then the others by rank.
    pub fn reversed(self) -> Self {
        let mut own_pieces = self.own_pieces;
        let mut sends = self.receives;
        let mut receives = self.sends;
        for pieces in sends.values_mut().chain(receives.values_mut()).chain([&mut own_pieces]) {
            pieces.retain(|piece| !piece.is_users);
        }
        for piece in own_pieces.iter_mut().chain(sends.values_mut().chain(receives.values_mut()).flatten()) {
            std::mem::swap(&mut piece.copy.from, &mut piece.copy.to);
        }
        stack(own_pieces.iter_mut());
        stack(receives.values_mut().flatten());
        Self { own_pieces, sends, receives, ..Self::default() }
    }
}

/// Puts each reversed piece in the layer above the earlier ones that it overlaps.
fn stack<'a>(pieces: impl Iterator<Item = &'a mut Piece>) {
    let mut earlier: Vec<&Piece> = Vec::new();
    for piece in pieces {
        let below = earlier.iter().filter(|other| !other.source.within(&piece.source).is_empty());
        piece.layer = below.map(|other| other.layer + 1).max().unwrap_or(0);
        earlier.push(piece);
    }
}

pub(crate) fn product<T: Clone>([first, second, third]: [Vec<T>; 3]) -> Vec<[T; 3]> {
    let indices = ndarray::indices((first.len(), second.len(), third.len())).into_iter();
    indices.map(|(a, b, c)| [first[a].clone(), second[b].clone(), third[c].clone()]).collect()
}
