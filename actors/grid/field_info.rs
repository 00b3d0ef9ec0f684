//! What the grid actor needs to know of a field.

use std::array::from_fn;
use std::sync::Arc;

use actix::Addr;

use super::actor::{Forget, GridActor};
use super::edge::{AxisBoundary, BoundaryKind, Side};
use super::plan::{HaloGeometry, product};
use crate::actors::device::{Access, Parts, Store, Use};
use crate::actors::geometry::{CellBox, Decomposition, Directions, FieldLayout, OWNED, Widths};
use crate::rank::Membership;

pub(crate) struct FieldInfo {
    /// Each exchange clones it, and the clone of an `Addr` allocates twice.
    pub actor: Arc<Addr<GridActor>>,
    pub store: Arc<Store>,
    /// Stands for the field and its grid, on every rank that describes them alike.
    pub fingerprint: u64,
    pub membership: Membership,
    pub decomposition: Arc<Decomposition>,
    /// How many the user's grid has.
    pub axes: usize,
    pub element_size: usize,
    pub halo: Widths,
    /// Of this rank's block.
    pub layout: FieldLayout,
    pub ends: [AxisBoundary; 3],
    /// The fixed value of each of the six edges, and then a zero.
    pub fixed: Vec<u8>,
}

impl FieldInfo {
    pub fn usage(&self, reads: Parts, writes: Parts) -> Use {
        // What is written counts as read, so that the operation fails on a field whose last writer has failed.
        Use { access: Access::to_parts(reads | writes, writes), ..self.replacement() }
    }

    /// For an operation that sets all owned cells, whatever they held.
    pub fn replacement(&self) -> Use {
        Use { store: self.store.clone(), access: Access::to_parts(Parts::NONE, OWNED), doubled: false, refusal: None }
    }

    pub fn has_user_edge(&self) -> bool {
        self.ends.iter().any(|ends| ends.has(BoundaryKind::User))
    }

    /// This rank's halo cells beyond the user's edges.
    pub fn user_cells(&self) -> Vec<CellBox> {
        let Self { ref decomposition, halo, ends, .. } = *self;
        let geometry = HaloGeometry { decomposition, halo, ends, directions: Directions::ALL, is_flat: true };
        if self.has_user_edge() { geometry.user_cells(self.membership.number) } else { Vec::new() }
    }

    /// The owned parts from which any rank's halo in these directions can come.
    pub fn sources_of(&self, directions: Directions) -> Parts {
        if directions == Directions::ALL && self.halo.as_flattened().iter().any(|&width| width > 0) {
            return OWNED;
        }
        let (owned, block) = (self.layout.owned(), self.decomposition.block(self.membership.number));
        let strips = |axis: usize, side: isize| {
            let (length, [below, above]) = (owned.0[axis].end, self.halo[axis]);
            let beyond = self.decomposition.size()[axis] - block[axis].end;
            let (width, to_end, end) =
                if side < 0 { (below, block[axis].start, Side::Low) } else { (above, beyond, Side::High) };
            let [low, high] = [0..width as isize, length - width as isize..length];
            let [across, mirrored] = if side < 0 { [high, low] } else { [low, high] };
            match side {
                0 => vec![owned.0[axis].clone()],
                _ if to_end < width && self.ends[axis].is(BoundaryKind::Mirror, end) => vec![across, mirrored],
                _ => vec![across],
            }
        };
        let sources = directions.iter().flat_map(|direction| product(from_fn(|axis| strips(axis, direction[axis]))));
        sources.fold(Parts::NONE, |parts, cells| parts | self.layout.parts(&CellBox(cells).within(&owned)))
    }
}

/// A queued exchange shares the description, so the grid actor forgets nothing that one still needs.
impl Drop for FieldInfo {
    fn drop(&mut self) {
        self.actor.do_send(Forget(self.store.id));
    }
}
