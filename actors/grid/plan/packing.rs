//! Lays the pieces of several fields out in messages: one for each neighbour.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::pieces::{BoxPlan, Piece};
use crate::actors::geometry::{BoxCopy, Strided};
use crate::base::Rank;

/// Each field's part of a message starts at a multiple of this many bytes.
const ALIGNED: usize = 8;

/// All in bytes.
#[derive(Default)]
pub(crate) struct Packing {
    pub sends: Vec<PackedMessage>,
    pub receives: Vec<PackedMessage>,
    /// For each field, between it and the staging memory.
    pub packs: Vec<Vec<Packed>>,
    pub unpacks: Vec<Vec<Packed>>,
    /// How much room the messages need.
    pub staging: usize,
    /// Those that are sent lie before this, and those that are received after it.
    pub sent: usize,
}

pub(crate) struct PackedMessage {
    pub peer: Rank,
    /// Counts the messages between two ranks in one direction.
    pub number: usize,
    /// Its place in the staging memory.
    pub staged: Range<usize>,
    /// Its place in the only field, if it needs no packing. One that is sent may be staged all the same.
    pub direct: Option<Range<usize>>,
}

pub(crate) struct Packed {
    pub copy: BoxCopy,
    /// The byte of the staging memory from which the copy counts.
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

    /// Both ends cut the same pieces into the same messages: the direct ones of a lone field, then one for all the rest.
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
            if self.staging > start {
                messages.push(PackedMessage {
                    peer,
                    number: messages.len() - first,
                    staged: start..self.staging,
                    direct: None,
                });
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
