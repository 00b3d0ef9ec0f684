//! Plans how a rank gets the cells that its kernel reads in a field of a finer or a coarser grid.
//!
//! If some rank's block of the field, with its halo, lacks such cells, then every rank copies all that it reads into a
//! *window*. Cells beyond the ends of the grid come from the halo of the block at that end.

use std::array::from_fn;
use std::ops::Range;

use itertools::Itertools;

use super::pieces::{BoxPlan, Piece, product};
use crate::actors::geometry::{BoxCopy, CellBox, Coordinates, Decomposition, FieldLayout, IndexMap, Widths};
use crate::base::Rank;

pub(crate) struct WindowGeometry<'a> {
    /// The cells that the kernel runs over.
    pub reader: &'a Decomposition,
    /// From the reader's indices in the whole grid to the field's.
    pub map: IndexMap,
    pub field: &'a Decomposition,
    pub halo: Widths,
}

fn signed(range: Range<usize>) -> Range<isize> {
    range.start as isize..range.end as isize
}

fn common(one: &Range<isize>, other: &Range<isize>) -> Range<isize> {
    one.start.max(other.start)..one.end.min(other.end)
}

impl WindowGeometry<'_> {
    /// Returns the indices of the field that one of the reader's parts reads.
    fn needed(&self, axis: usize, part: usize) -> Range<isize> {
        let image = self.map.axes[axis].image(&signed(self.reader.range(axis, part)));
        let [below, above] = if image.is_empty() { [0; 2] } else { self.map.reach[axis] };
        image.start - below as isize..image.end + above as isize
    }

    /// Returns the indices that one of the field's parts supplies to windows.
    fn supplied(&self, axis: usize, part: usize) -> Range<isize> {
        let own = signed(self.field.range(axis, part));
        let [below, above] = if own.is_empty() { [0; 2] } else { self.halo[axis].map(|width| width as isize) };
        let is_last = own.end == self.field.size()[axis] as isize;
        (if own.start == 0 { -below } else { own.start })..own.end + if is_last { above } else { 0 }
    }

    /// Whether every rank has all that it reads within this distance of its own block of the field.
    pub fn is_within(&self, widths: Widths) -> bool {
        let has_all = |axis: usize, part: usize| {
            let needed = self.needed(axis, part);
            let own = signed(self.field.range(axis, part));
            let [below, above] = widths[axis].map(|width| width as isize);
            needed.is_empty() || !own.is_empty() && own.start - below <= needed.start && needed.end <= own.end + above
        };
        (0..3).all(|axis| {
            self.reader.parts(axis) == self.field.parts(axis) && (0..self.field.parts(axis)).all(|it| has_all(axis, it))
        })
    }

    /// Returns the field's cells in a rank's window.
    pub fn window(&self, rank: Rank) -> CellBox {
        let at = self.reader.coordinates(rank);
        CellBox(from_fn(|axis| at.map_or(0..0, |at| self.needed(axis, at[axis]))))
    }

    fn piece(&self, sender: Coordinates, receiver: Coordinates) -> Vec<Piece> {
        let window = self.window(self.reader.rank(receiver));
        let cells = CellBox(from_fn(|axis| common(&window.0[axis], &self.supplied(axis, sender[axis]))));
        let source = cells.counted_from(from_fn(|axis| self.field.range(axis, sender[axis]).start as isize));
        let from = FieldLayout::of_block(self.field, sender, self.halo).place(&source);
        let to = window_layout(&window).place(&cells.counted_from(window.start()));
        let copy = BoxCopy { from, to, shape: cells.shape() };
        vec![Piece { copy, source, is_direct: false, is_user_edge: false, layer: 0 }]
    }

    pub fn plan(&self, rank: Rank) -> BoxPlan {
        let meet =
            |axis, sender, receiver| !common(&self.supplied(axis, sender), &self.needed(axis, receiver)).is_empty();
        let mut plan = BoxPlan::default();
        if let Some(own) = self.field.coordinates(rank) {
            let parts =
                |axis: usize| (0..self.reader.parts(axis)).filter(|&it| meet(axis, own[axis], it)).collect_vec();
            let send = |other| (self.reader.rank(other), self.piece(own, other));
            plan.sends.extend(product(from_fn(parts)).into_iter().map(send));
        }
        if let Some(own) = self.reader.coordinates(rank) {
            let parts = |axis: usize| (0..self.field.parts(axis)).filter(|&it| meet(axis, it, own[axis])).collect_vec();
            let receive = |other| (self.field.rank(other), self.piece(other, own));
            plan.receives.extend(product(from_fn(parts)).into_iter().map(receive));
        }
        plan.own_pieces = plan.sends.remove(&rank).and(plan.receives.remove(&rank)).unwrap_or_default();
        plan
    }
}

pub(crate) fn window_layout(window: &CellBox) -> FieldLayout {
    FieldLayout::new(window.shape(), [[0; 2]; 3]).expect("a window lies within a field, whose layout was checked")
}
