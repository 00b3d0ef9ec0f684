//! What planners need to know of a field.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use super::edge::{AxisBoundary, BoundaryKind, Side};
use super::plan::{Conditions, HaloGeometry, product};
use crate::actors::device::{Access, Store, Use};
use crate::actors::exchange::ExchangeHandle;
use crate::actors::geometry::{CellBox, Decomposition, Directions, FieldLayout, HALO, IndexMap, OWNED, Parts, Widths};
use crate::rank::Membership;

pub(crate) struct FieldInfo {
    pub exchange: ExchangeHandle,
    pub store: Arc<Store>,
    /// Identifies the field and its grid. Ranks that describe them alike have the same fingerprint.
    pub fingerprint: u64,
    pub membership: Membership,
    /// That of the grid, with the last faces of a staggered field.
    pub decomposition: Arc<Decomposition>,
    /// This rank's part of the decomposition.
    pub block: [Range<usize>; 3],
    pub staggered: [bool; 3],
    /// The number of axes that the user's grid has.
    pub axes: usize,
    pub element_size: usize,
    pub halo: Widths,
    /// The layout of this rank's block.
    pub layout: FieldLayout,
    pub ends: [AxisBoundary; 3],
    /// The bytes of the fixed value of each of the six edges, followed by those of a zero.
    pub fixed: Vec<u8>,
    /// `None` unless a boundary condition computes the halo.
    pub conditions: Option<Conditions>,
}

/// How the kernels of another grid read a field.
pub(crate) struct Reading {
    pub key: u64,
    /// The field itself, or the window that its cells are copied to.
    pub source: Arc<FieldInfo>,
    /// The map between the indices in the whole grids, and that from this rank's block to the source.
    pub global: IndexMap,
    pub local: IndexMap,
    pub reads_halo: bool,
}

impl FieldInfo {
    pub fn usage(&self, reads: Parts, writes: Parts) -> Use {
        // What is written counts as read, so that the operation fails on a field whose last writer has failed.
        Use { access: Access::to_parts(reads | writes, writes), ..self.replacement() }
    }

    /// Returns the use for an operation that sets all owned cells, whatever they held.
    pub fn replacement(&self) -> Use {
        Use { store: self.store.clone(), access: Access::to_parts(Parts::NONE, OWNED), doubled: false, refusal: None }
    }

    pub fn sets_wall_faces(&self) -> bool {
        self.ends.iter().any(|ends| ends.sets_wall_faces())
    }

    /// Whether an exchange only copies cells and constants into the halo, and nothing there has to last.
    pub fn has_plain_edges(&self) -> bool {
        self.ends.iter().all(|ends| !ends.is_computed() && !ends.has(BoundaryKind::User))
    }

    pub fn extrapolates(&self) -> bool {
        self.ends.iter().any(|ends| ends.has(BoundaryKind::Extrapolate))
    }

    /// Returns the parts that an exchange in all directions writes.
    pub fn exchanged_parts(&self) -> Parts {
        if self.sets_wall_faces() { HALO | OWNED } else { HALO }
    }

    /// The fixed value beyond one end of an axis.
    pub fn boundary_value(&self, axis: usize, side: Side) -> &[u8] {
        self.fixed.chunks(self.element_size).nth(2 * axis + side as usize).expect("there are three axes")
    }

    /// See [`HaloGeometry`] for `is_flat`. A field with a user edge always has a flat plan.
    pub fn geometry(&self, directions: Directions, is_flat: bool) -> HaloGeometry<'_> {
        let is_flat = is_flat || self.ends.iter().any(|ends| ends.has(BoundaryKind::User));
        HaloGeometry { decomposition: &self.decomposition, halo: self.halo, ends: self.ends, directions, is_flat }
    }

    /// Returns this rank's halo cells beyond user edges.
    pub fn user_cells(&self) -> Vec<CellBox> {
        self.geometry(Directions::ALL, true).user_cells(self.membership.number)
    }

    /// Returns the owned parts that can be the source of any rank's halo in these directions.
    pub fn sources_of(&self, directions: Directions) -> Parts {
        let has_halo = self.halo.as_flattened().iter().any(|&width| width > 0);
        if directions == Directions::ALL && has_halo || self.ends.iter().any(|it| it.is_on_faces() || it.is_computed())
        {
            return OWNED;
        }
        let owned = self.layout.owned();
        let block = self.decomposition.block(self.membership.number);
        let strips = |axis: usize, side: isize| {
            let length = owned.0[axis].end;
            let [below, above] = self.halo[axis];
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
        sources.fold(Parts::NONE, |parts, cells| parts | self.layout.parts(&CellBox(cells).intersection(&owned)))
    }
}

/// A queued exchange holds a reference to this `FieldInfo`, so the exchange actor never forgets a plan that is still
/// needed.
impl Drop for FieldInfo {
    fn drop(&mut self) {
        self.exchange.forget(self.fingerprint);
    }
}
