//! Lays out the pieces of several fields in messages. Each neighbour gets one packed message, apart from the direct
//! pieces of a single field.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::pieces::{BoxPlan, Piece};
use crate::actors::exchange::{CommPlan, PlannedMessage};
use crate::actors::geometry::{BoxCopy, Strided};
use crate::actors::kernel::BufferId;
use crate::base::Rank;

/// Each field's part of a message starts at a multiple of this many bytes.
const ALIGNED: usize = 8;

/// The messages of an exchange, with positions and sizes in bytes.
#[derive(Default)]
pub(crate) struct Packing {
    /// A plan with only its messages and the sizes of its staging buffer. Peers are numbered as in the [`BoxPlan`]s.
    pub plan: CommPlan,
    /// For each field, the copies between the field and the staging buffer.
    pub packs: Vec<Vec<LayeredCopy>>,
    pub unpacks: Vec<Vec<LayeredCopy>>,
}

/// A [layer](Piece::layer), a box, and the byte offsets from which the box's source and target are counted.
pub(crate) type LayeredCopy = (usize, BoxCopy, [usize; 2]);

/// A field's plan, its store, and the size of its elements.
type FieldPlan<'a> = (&'a BoxPlan, BufferId, usize);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Out,
    In,
}

impl Packing {
    pub fn new(plans: &[FieldPlan]) -> Self {
        let mut packing = Self::default();
        (packing.plan.sends, packing.packs) = packing.lay_out(plans, Way::Out);
        packing.plan.sent_bytes = packing.plan.staging_bytes;
        (packing.plan.receives, packing.unpacks) = packing.lay_out(plans, Way::In);
        packing
    }

    /// The sender and the receiver group the same pieces into the same messages: one for each direct piece if there is
    /// only one field, and then one for all the rest.
    fn lay_out(&mut self, plans: &[FieldPlan], way: Way) -> (Vec<PlannedMessage>, Vec<Vec<LayeredCopy>>) {
        let pieces: Vec<&BTreeMap<Rank, Vec<Piece>>> =
            plans.iter().map(|(plan, ..)| if way == Way::Out { &plan.sends } else { &plan.receives }).collect();
        let is_direct = |piece: &&Piece| piece.is_direct && plans.len() == 1;
        let mut messages = Vec::new();
        let mut copies = Vec::from_iter(plans.iter().map(|_| Vec::new()));
        for peer in BTreeSet::from_iter(pieces.iter().flat_map(|pieces| pieces.keys().copied())) {
            let first = messages.len();
            let of = |field: usize| pieces[field].get(&peer).into_iter().flatten();
            for Piece { copy, .. } in of(0).filter(is_direct) {
                let elements = if way == Way::Out { copy.from } else { copy.to }.span(copy.shape);
                let (_, store, size) = plans[0];
                let staged = self.take(if way == Way::Out { elements.len() * size } else { 0 });
                let in_place = Some((store, elements.start * size..elements.end * size));
                messages.push(PlannedMessage { peer, number: messages.len() - first, staged, in_place });
            }
            let start = self.plan.staging_bytes;
            for (field, &(.., size)) in plans.iter().enumerate() {
                let mut elements = 0;
                for &Piece { copy, layer, .. } in of(field).filter(|piece| !is_direct(piece)) {
                    let place = Strided::packed(elements, copy.shape);
                    copies[field].push(match way {
                        Way::Out => (layer, BoxCopy { to: place, ..copy }, [0, self.plan.staging_bytes]),
                        Way::In => (layer, BoxCopy { from: place, ..copy }, [self.plan.staging_bytes, 0]),
                    });
                    elements += copy.shape.iter().product::<usize>();
                }
                self.take(elements * size);
            }
            let staged = start..self.plan.staging_bytes;
            if !staged.is_empty() {
                messages.push(PlannedMessage { peer, number: messages.len() - first, staged, in_place: None });
            }
        }
        (messages, copies)
    }

    fn take(&mut self, bytes: usize) -> Range<usize> {
        let start = self.plan.staging_bytes;
        self.plan.staging_bytes += bytes.next_multiple_of(ALIGNED);
        start..start + bytes
    }
}
