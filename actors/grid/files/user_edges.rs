//! The cells beyond user edges as bytes, for checkpoints.
//!
//! The cells beyond one end of an axis form a *slab*. Along the other axes a slab also covers the halo beyond each end
//! that is not periodic, which belongs to the block at that end. So each cell of a slab has one owner in any
//! decomposition.

use std::array::from_fn;
use std::ops::Range;

use itertools::iproduct;

use super::rows::{bytes_of_row, read_row};
use crate::actors::device::{View, ViewMut};
use crate::actors::geometry::{CellBox, Parts, Strided, user_axes};
use crate::actors::grid::edge::{AxisBoundary, BoundaryKind, Side};
use crate::actors::grid::field::Field;
use crate::actors::io::{ParallelFile, RangeReader};
use crate::actors::kernel::Element;
use crate::base::Result;

pub(crate) struct Slab {
    /// A name such as `low-edge-0`.
    pub name: String,
    pub shape: Vec<usize>,
    /// The whole slab, counted from the start of this rank's block. `own` is this rank's part of it.
    all: CellBox,
    own: CellBox,
}

impl Slab {
    /// Returns the element of the slab at which each row of this rank's part starts, in order.
    fn row_starts(&self) -> impl Iterator<Item = u64> + use<> {
        let whole = Strided::packed(0, self.all.shape());
        let CellBox([planes, rows, cells]) = self.own.counted_from(self.all.start());
        iproduct!(planes, rows).map(move |(x, y)| whole.at([x, y, cells.start]).first as u64)
    }

    /// Returns the ranges of bytes that this rank's part takes, given the size of a cell.
    pub fn ranges(&self, size: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let length = self.own.shape()[2] as u64;
        let starts = (!self.own.is_empty()).then(|| self.row_starts());
        starts.into_iter().flatten().map(move |first| first * size..(first + length) * size)
    }
}

impl<T: Element, const D: usize> Field<T, D> {
    /// Returns the field's slabs. Every rank gets the same names and shapes.
    pub(crate) fn user_slabs(&self) -> Vec<Slab> {
        let field = &self.state.description;
        let block = &field.block;
        let size = field.decomposition.size();
        let with_ends = |axis: usize, cells: &Range<usize>| {
            let [below, above] = if field.ends[axis] == AxisBoundary::Periodic { [0; 2] } else { field.halo[axis] };
            let start = cells.start as isize - if cells.start == 0 { below as isize } else { 0 };
            start..(cells.end + if cells.end == size[axis] { above } else { 0 }) as isize
        };
        let whole = CellBox(from_fn(|axis| with_ends(axis, &(0..size[axis]))));
        let has_cells = block.iter().all(|cells| !cells.is_empty());
        let origin = from_fn(|axis| block[axis].start as isize);
        let own = CellBox(from_fn(|axis| if has_cells { with_ends(axis, &block[axis]) } else { 0..0 }));
        let slab = |axis: usize, side: Side| {
            let Range { start, end } = whole.0[axis];
            let (name, beyond, outermost) = match side {
                Side::Low => ("low", start..0, start),
                Side::High => ("high", size[axis] as isize..end, end - 1),
            };
            // A wide halo may reach the user edge at the other end through a mirror.
            let ends = field.ends[axis];
            let is_user_edge = ends.resolve(outermost, size[axis]).is_err_and(|end| ends.is(BoundaryKind::User, end));
            let all = whole.with(axis, beyond).counted_from(origin);
            let name = format!("{name}-edge-{}", axis + D - 3);
            let shape = user_axes::<_, D>(&all.shape()).to_vec();
            is_user_edge.then(|| Slab { name, shape, own: own.counted_from(origin).intersection(&all), all })
        };
        let ends = (3 - D..3).flat_map(|axis| [(axis, Side::Low), (axis, Side::High)]);
        ends.filter(|_| !size.contains(&0)).filter_map(|(axis, side)| slab(axis, side)).collect()
    }

    /// Writes this rank's part of a slab.
    pub(crate) async fn write_slab(&self, slab: &Slab, file: &mut ParallelFile) -> Result<()> {
        if slab.own.is_empty() {
            return Ok(());
        }
        let used = self.state.description.usage(Parts::ALL, Parts::NONE);
        let cells = View::<T, 3>::new(self.state.host_cells(slab.own.clone(), used).await?);
        let mut rows = slab.row_starts().zip(cells.rows());
        rows.try_for_each(|(first, row)| file.write_at(first * size_of::<T>() as u64, bytes_of_row(row)))
    }

    pub(crate) async fn read_slab(&self, slab: &Slab, reader: &mut RangeReader) -> Result<()> {
        if slab.own.is_empty() {
            return Ok(());
        }
        let used = self.state.description.usage(Parts::NONE, Parts::ALL);
        let mut cells = ViewMut::<T, 3>::new(self.state.host_cells(slab.own.clone(), used).await?);
        slab.row_starts().zip(cells.rows_mut()).try_for_each(|(first, row)| read_row(reader, first, row))
    }
}
