//! Lays out the pieces of several fields in messages. Each neighbour gets one packed message, apart from the direct
//! pieces of a single field.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::pieces::{BoxPlan, Piece};
use crate::actors::geometry::{BoxCopy, Strided};
use crate::base::Rank;

/// Each field's part of a message starts at a multiple of this many bytes.
const ALIGNED: usize = 8;

/// The messages of an exchange, with positions and sizes in bytes.
#[derive(Default)]
pub(crate) struct Packing {
    pub sends: Vec<PackedMessage>,
    pub receives: Vec<PackedMessage>,
    /// For each field, the copies between the field and the staging buffer.
    pub packs: Vec<Vec<Packed>>,
    pub unpacks: Vec<Vec<Packed>>,
    /// The size of the staging buffer.
    pub staging: usize,
    /// The messages to send lie before this offset, and the messages to receive after it.
    pub sent: usize,
}

pub(crate) struct PackedMessage {
    pub peer: Rank,
    /// The index of this message among those from the same sender to the same receiver.
    pub number: usize,
    /// The message's bytes in the staging buffer.
    pub staged: Range<usize>,
    /// The message's bytes in the exchange's only field, if it needs no packing. A send may be staged even so.
    pub direct: Option<Range<usize>>,
}

pub(crate) struct Packed {
    pub copy: BoxCopy,
    /// The offset in the staging buffer from which the copy's elements are counted.
    pub start: usize,
    pub layer: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Out,
    In,
}

impl Packing {
    /// Each plan comes with the size of its elements.
    pub fn new(plans: &[(&BoxPlan, usize)]) -> Self {
        let mut packing = Self::default();
        (packing.sends, packing.packs) = packing.lay_out(plans, Way::Out);
        packing.sent = packing.staging;
        (packing.receives, packing.unpacks) = packing.lay_out(plans, Way::In);
        packing
    }

    /// The sender and the receiver group the same pieces into the same messages: one for each direct piece if there is
    /// only one field, and then one for all the rest.
    fn lay_out(&mut self, plans: &[(&BoxPlan, usize)], way: Way) -> (Vec<PackedMessage>, Vec<Vec<Packed>>) {
        let pieces: Vec<&BTreeMap<Rank, Vec<Piece>>> =
            plans.iter().map(|(plan, _)| if way == Way::Out { &plan.sends } else { &plan.receives }).collect();
        let is_direct = |piece: &&Piece| piece.is_direct && plans.len() == 1;
        let mut messages = Vec::new();
        let mut copies = Vec::from_iter(plans.iter().map(|_| Vec::new()));
        for peer in BTreeSet::from_iter(pieces.iter().flat_map(|pieces| pieces.keys().copied())) {
            let first = messages.len();
            let of = |field: usize| pieces[field].get(&peer).into_iter().flatten();
            for Piece { copy, .. } in of(0).filter(is_direct) {
                let elements = if way == Way::Out { copy.from } else { copy.to }.span(copy.shape);
                let size = plans[0].1;
                let staged = self.take(if way == Way::Out { elements.len() * size } else { 0 });
                let direct = Some(elements.start * size..elements.end * size);
                messages.push(PackedMessage { peer, number: messages.len() - first, staged, direct });
            }
            let start = self.staging;
            for (field, &(_, size)) in plans.iter().enumerate() {
                let mut elements = 0;
                for &Piece { copy, layer, .. } in of(field).filter(|piece| !is_direct(piece)) {
                    let place = Strided::packed(elements, copy.shape);
                    let copy =
                        if way == Way::Out { BoxCopy { to: place, ..copy } } else { BoxCopy { from: place, ..copy } };
                    copies[field].push(Packed { copy, start: self.staging, layer });
                    elements += copy.shape.iter().product::<usize>();
                }
                self.take(elements * size);
            }
            let staged = start..self.staging;
            if !staged.is_empty() {
                messages.push(PackedMessage { peer, number: messages.len() - first, staged, direct: None });
            }
        }
        (messages, copies)
    }

    fn take(&mut self, bytes: usize) -> Range<usize> {
        let start = self.staging;
        self.staging += bytes.next_multiple_of(ALIGNED);
        start..start + bytes
    }
}
