//! Plans a copy between two fields whose grids have different decompositions.

use std::array::from_fn;
use std::ops::Range;

use super::pieces::{BoxPlan, Piece, product};
use crate::actors::geometry::{BoxCopy, CellBox, Coordinates, Decomposition, FieldLayout, Strided, Widths};
use crate::base::Rank;

/// The cells `first + n * every`, for all n within the grid and before `end`. A copy takes cell n of the source to cell
/// n of the target, and n is called the cell's *number*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sublattice {
    pub first: [usize; 3],
    pub every: [usize; 3],
    pub end: [usize; 3],
}

impl Sublattice {
    pub const WHOLE: Self = Self { first: [0; 3], every: [1; 3], end: [usize::MAX; 3] };

    /// Returns how many cells of the sublattice lie before this cell of the grid.
    pub fn before(&self, axis: usize, cell: usize) -> usize {
        cell.min(self.end[axis]).saturating_sub(self.first[axis]).div_ceil(self.every[axis])
    }

    fn cell(&self, axis: usize, number: usize) -> usize {
        self.first[axis] + number * self.every[axis]
    }
}

/// The source or the target of a copy.
pub(crate) struct LatticeSide<'a> {
    pub decomposition: &'a Decomposition,
    pub halo: Widths,
    pub lattice: Sublattice,
}

impl LatticeSide<'_> {
    /// Returns the numbers of the sublattice's cells in a block.
    fn numbers(&self, at: Coordinates) -> CellBox {
        CellBox(from_fn(|axis| {
            let Range { start, end } = self.decomposition.range(axis, at[axis]);
            self.lattice.before(axis, start) as isize..self.lattice.before(axis, end) as isize
        }))
    }

    /// Returns the blocks that hold some of these numbers, each with the numbers that it holds.
    fn holders(&self, numbers: &CellBox) -> Vec<(Coordinates, CellBox)> {
        if numbers.is_empty() {
            return Vec::new();
        }
        let owner = |axis, number: isize| self.decomposition.owner(axis, self.lattice.cell(axis, number as usize));
        let parts =
            from_fn(|axis| (owner(axis, numbers.0[axis].start)..=owner(axis, numbers.0[axis].end - 1)).collect());
        let blocks = product(parts).into_iter().map(|at| (at, self.numbers(at).intersection(numbers)));
        blocks.filter(|(_, shared)| !shared.is_empty()).collect()
    }

    fn place(&self, at: Coordinates, numbers: &CellBox) -> Strided {
        let ranges: [_; 3] = from_fn(|axis| self.decomposition.range(axis, at[axis]));
        let first =
            from_fn(|axis| (self.lattice.cell(axis, numbers.0[axis].start as usize) - ranges[axis].start) as isize);
        let place = FieldLayout::of_block(self.decomposition, at, self.halo).origin.at(first);
        let every = |axis: usize| self.lattice.every[axis].min(ranges[axis].len()) as isize;
        Strided { strides: from_fn(|axis| place.strides[axis] * every(axis)), ..place }
    }
}

/// The two sublattices must have the same number of cells along each axis.
pub(crate) fn resplit(from: &LatticeSide, to: &LatticeSide, rank: Rank) -> BoxPlan {
    let piece = |sender, receiver, numbers: CellBox| {
        let copy =
            BoxCopy { from: from.place(sender, &numbers), to: to.place(receiver, &numbers), shape: numbers.shape() };
        vec![Piece { copy, source: numbers, is_direct: false, is_user_edge: false, layer: 0 }]
    };
    let mut plan = BoxPlan::default();
    if let Some(own) = from.decomposition.coordinates(rank) {
        let send = |(other, numbers)| (to.decomposition.rank(other), piece(own, other, numbers));
        plan.sends.extend(to.holders(&from.numbers(own)).into_iter().map(send));
    }
    if let Some(own) = to.decomposition.coordinates(rank) {
        let receive = |(other, numbers)| (from.decomposition.rank(other), piece(other, own, numbers));
        plan.receives.extend(from.holders(&to.numbers(own)).into_iter().map(receive));
    }
    plan.own_pieces = plan.sends.remove(&rank).and(plan.receives.remove(&rank)).unwrap_or_default();
    plan
}
