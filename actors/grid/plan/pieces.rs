//! The boxes that one rank copies, sends and receives for one field.

use std::collections::BTreeMap;

use crate::actors::geometry::{BoxCopy, CellBox};
use crate::base::Rank;

/// One rank's plan for one field, with positions in elements. The wraps run first, then the fills, then the own pieces,
/// and then the messages.
#[derive(Default)]
pub(crate) struct BoxPlan {
    /// Copies within the field, which fill the periodic or mirrored halos of the axes that are not split.
    pub wraps: Vec<BoxCopy>,
    /// The number of wraps, at the start of the list, that fill the halo of the last axis.
    pub row_wraps: usize,
    /// Copies from the table of fixed values, in which an edge is entry `2 * axis + side` and entry 6 is a zero.
    pub fills: Vec<BoxCopy>,
    /// The pieces for which this rank is its own neighbour.
    pub own_pieces: Vec<Piece>,
    /// The sender and the receiver list the pieces between them in the same order.
    pub sends: BTreeMap<Rank, Vec<Piece>>,
    pub receives: BTreeMap<Rank, Vec<Piece>>,
}

/// A box that goes from one block to another.
#[derive(Clone)]
pub(crate) struct Piece {
    /// The copy from the sender's field to the receiver's.
    pub copy: BoxCopy,
    /// The cells of the sender that the piece reads. In a reversed plan, the piece adds into these cells.
    pub source: CellBox,
    /// The piece is contiguous on both ranks, and large enough for a message of its own.
    pub is_direct: bool,
    /// The piece lies beyond a user edge.
    pub is_user_edge: bool,
    /// Pieces of one layer write different cells. Those that write the same cell do so in the order of their layers.
    pub layer: usize,
}

impl BoxPlan {
    /// Reverses the flat plan of an exchange, so that it goes from the halos to their owners.
    ///
    /// Several pieces may then add into one cell. The plan fixes their order: this rank's own pieces first, and then
    /// the others by rank.
    pub fn reversed(self) -> Self {
        let Self { mut own_pieces, sends: mut receives, receives: mut sends, .. } = self;
        for pieces in sends.values_mut().chain(receives.values_mut()).chain([&mut own_pieces]) {
            pieces.retain(|piece| !piece.is_user_edge);
            pieces.iter_mut().for_each(|piece| std::mem::swap(&mut piece.copy.from, &mut piece.copy.to));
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
        let below = earlier.iter().filter(|other| !other.source.intersection(&piece.source).is_empty());
        piece.layer = below.map(|other| other.layer + 1).max().unwrap_or(0);
        earlier.push(piece);
    }
}

pub(crate) fn product<T: Clone>([first, second, third]: [Vec<T>; 3]) -> Vec<[T; 3]> {
    let indices = ndarray::indices((first.len(), second.len(), third.len())).into_iter();
    indices.map(|(a, b, c)| [first[a].clone(), second[b].clone(), third[c].clone()]).collect()
}
