//! Restricts a kernel to every second cell, or to one colour of a checkerboard.

use std::array::from_fn;
use std::ops::Range;

use crate::actors::geometry::CellBox;
use crate::actors::grid::field::FieldState;
use crate::actors::kernel::Trace;
use crate::base::{Result, ensure, error};

/// The cells that a step computes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Lattice {
    /// The distance between the cells of one sweep, along each axis.
    pub every: [usize; 3],
    pub start: LatticeStart,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LatticeStart {
    /// The first cell, in the whole grid.
    Cell([usize; 3]),
    /// The parity of the sum of the indices, in the first step. A colour takes a sweep for each corner of a box of two
    /// cells along each axis that has that parity.
    Colour(usize),
}

impl Lattice {
    /// Checks that no cell reads what another one writes in the same step, and makes the kernel update in place.
    pub fn restrict(self, trace: &mut Trace, kernel: &str, axes: usize) -> Result<()> {
        let every = &self.every[3 - axes..];
        let is_valid = every.iter().all(|distance| (1..=2).contains(distance));
        ensure!(is_valid, Invalid, "the kernel `{kernel}` cannot run over every {every:?} cells; each must be 1 or 2");
        let is_computed = |offset: [isize; 3]| match self.start {
            LatticeStart::Cell(_) => (0..3).all(|axis| offset[axis] % self.every[axis] as isize == 0),
            LatticeStart::Colour(_) => offset.iter().sum::<isize>() % 2 == 0,
        };
        for (operand, traced) in trace.operands.iter().enumerate().filter(|(_, traced)| traced.is_written) {
            if let Some(offset) = trace.offsets(operand).find(|&offset| offset != [0; 3] && is_computed(offset)) {
                let label = traced.owner.downcast_ref().map_or("a buffer", FieldState::label);
                let access = format_args!("reads {label} at {:?}, which it sets in the same step", &offset[3 - axes..]);
                return Err(error!(
                    Invalid,
                    "the kernel `{kernel}` {access}; set another field, or run over fewer cells"
                ));
            }
        }
        trace.restrict(self.every);
        Ok(())
    }

    /// Returns a box for each sweep of a step over some cells of a block. Each box starts and ends with a computed
    /// cell.
    pub fn boxes(self, block: &[Range<usize>; 3], cells: &CellBox, step: usize) -> impl Iterator<Item = CellBox> {
        let corners = ndarray::indices(if let LatticeStart::Colour(_) = self.start { self.every } else { [1; 3] });
        let firsts = corners.into_iter().filter_map(move |(x, y, z)| match self.start {
            LatticeStart::Cell(first) => Some(first),
            LatticeStart::Colour(colour) => (x + y + z + colour % 2 + step).is_multiple_of(2).then_some([x, y, z]),
        });
        let part = move |first: [usize; 3]| {
            CellBox(from_fn(|axis| {
                let every = self.every[axis] as isize;
                let Range { start, end } = cells.0[axis];
                let first = (first[axis].min(isize::MAX as usize) as isize - block[axis].start as isize).min(end);
                let start = first + ((start - first).max(0) + every - 1) / every * every;
                start..if start < end { end - (end - 1 - start) % every } else { start }
            }))
        };
        firsts.map(part).filter(|cells| !cells.is_empty())
    }
}
