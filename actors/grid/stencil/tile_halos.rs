//! The halo cells that the tiles of a temporal block read, and that no exchange fills in time for them.

use std::array::from_fn;

use itertools::iproduct;

use super::plan::StencilPlan;
use crate::actors::device::{Encoder, Endpoint, Scratch};
use crate::actors::geometry::{BoxCopy, CellBox, Strided, TemporalBlock};
use crate::actors::grid::edge::BoundaryKind;
use crate::actors::grid::field_info::FieldInfo;
use crate::actors::grid::handle::GridState;
use crate::base::Result;

/// Copies the halos at the constant faces to the second copy of each doubled field. The first exchange fills those of
/// the first copy as soon as it starts.
pub(super) fn copy_constant_faces(encoder: &mut Encoder, plan: &StencilPlan<'_>, block: &TemporalBlock) -> Result<()> {
    let is_constant = block.constant_faces();
    let is_read_by_tiles = |axis: usize, side: usize| is_constant[axis][side] || axis == 2 && block.fills_row_ends();
    for (FieldInfo { store, layout, element_size, .. }, traced) in plan.doubled().map(|(field, it)| (&**field, it)) {
        let widths =
            from_fn(|axis| from_fn(|side| traced.reach[axis][side] * usize::from(is_read_by_tiles(axis, side))));
        let read = layout.owned().grown(widths);
        for (axis, side) in iproduct!(0..3, 0..2).filter(|&(axis, side)| is_constant[axis][side]) {
            let beyond = [read.0[axis].start..0, layout.shape[axis] as isize..read.0[axis].end];
            let cells = read.with(axis, beyond[side].clone());
            if !cells.is_empty() {
                let copy = BoxCopy { from: layout.place(&cells), to: layout.place(&cells), shape: cells.shape() };
                encoder.copy_box(&Endpoint::Front(store.id), &Endpoint::Back(store.id), *element_size, &copy)?;
            }
        }
    }
    Ok(())
}

/// A halo cell of each row of a doubled field, along a last axis that is not split.
pub(super) struct RowEnd<'a> {
    field: &'a FieldInfo,
    cell: isize,
    /// The source of the halo cell: a cell of the same row, or a fixed value.
    source: Result<isize, Endpoint>,
}

pub(super) async fn row_ends<'a>(
    grid: &GridState,
    plan: &'a StencilPlan<'_>,
    block: &TemporalBlock,
) -> Result<Vec<RowEnd<'a>>> {
    let length = grid.block[2].len() as isize;
    let backend = &**grid.local_device.backend();
    let mut ends = Vec::new();
    for (field, traced) in plan.doubled() {
        let [below, above] = traced.reach[2].map(|reach| reach as isize);
        for cell in (-below..0).chain(length..length + above) {
            let source = match field.ends[2].resolve(cell, length as usize) {
                Ok(source) => Ok(source as isize),
                Err(side) if field.ends[2].is(BoundaryKind::User, side) => continue,
                Err(_) if block.constant_faces()[2][usize::from(cell >= 0)] => continue,
                Err(side) => Err(Endpoint::Scratch(Scratch::constants(backend, field.boundary_value(2, side)).await?)),
            };
            ends.push(RowEnd { field, cell, source });
        }
    }
    Ok(ends)
}

impl RowEnd<'_> {
    /// Fills this halo cell in each row of a tile that has just been computed, `ahead` steps after the operation's
    /// current step.
    pub fn fill(&self, encoder: &mut Encoder, tile: &CellBox, ahead: usize) -> Result<()> {
        let FieldInfo { store, layout, element_size, .. } = self.field;
        let written = if ahead.is_multiple_of(2) { Endpoint::Back(store.id) } else { Endpoint::Front(store.id) };
        let [x, y, _] = tile.start();
        let [planes, rows, _] = tile.shape();
        let (source, from) = match &self.source {
            Ok(cell) => (&written, layout.origin.at([x, y, *cell])),
            Err(fixed) => (fixed, Strided { first: 0, strides: [0; 3] }),
        };
        let column = BoxCopy { from, to: layout.origin.at([x, y, self.cell]), shape: [planes, rows, 1] };
        encoder.copy_box(source, &written, *element_size, &column)
    }
}
