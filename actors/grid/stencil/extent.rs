//! Which cells a kernel runs over, and how far beyond each field's own cells that makes it reach.
//!
//! A kernel runs over the grid's cells. If it writes a staggered field, it also runs over the last face between walls,
//! which lies in the halo of its other fields. With `grow` it runs over layers of the halo too.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use itertools::iproduct;

use super::options::StepOptions;
use crate::actors::geometry::{CellBox, Widths};
use crate::actors::grid::edge::{BoundaryKind, Side};
use crate::actors::grid::field::FieldState;
use crate::actors::grid::field_info::FieldInfo;
use crate::actors::grid::handle::GridState;
use crate::actors::kernel::{Trace, Traced};
use crate::base::{Result, ensure, error};

pub(crate) struct Extent {
    /// The axes along which the kernel runs over the last face.
    has_last_face: [bool; 3],
    growth: Widths,
    /// The cells of this rank that are computed, counted from the start of its block.
    pub region: CellBox,
}

/// Returns the axes along which a kernel runs over the last face.
pub(super) fn last_faces(trace: &Trace) -> [bool; 3] {
    let own = || trace.operands.iter().filter(|traced| traced.mapped.is_none());
    from_fn(|axis| {
        let is_on_faces = |traced: &Traced| {
            traced.owner.downcast_ref::<FieldState>().is_some_and(|field| field.description.ends[axis].is_on_faces())
        };
        match own().any(|traced| traced.is_written) {
            true => own().filter(|traced| traced.is_written).any(is_on_faces),
            false => own().next().is_some() && own().all(is_on_faces),
        }
    })
}

impl Extent {
    pub fn new(grid: &GridState, trace: &Trace, fields: &[&Arc<FieldInfo>], options: &StepOptions) -> Result<Self> {
        let kernel = options.kernel_name;
        let has_last_face = last_faces(trace);
        let is_whole = options.growth == 0 || options.lattice.is_none();
        ensure!(is_whole, Invalid, "the kernel `{kernel}` skips cells, so it cannot `grow`");
        let is_plain = options.growth == 0 || options.region.is_none() && trace.reductions.is_empty();
        let cause = "so it can have neither a `region` nor a reduction";
        ensure!(is_plain, Invalid, "the kernel `{kernel}` runs over the halo too, {cause}");
        let wraps = grid.periodic[3 - options.axes..].contains(&true);
        let cause = "so on a periodic grid it can use neither `index` nor random numbers";
        ensure!(
            options.growth == 0 || !wraps || !trace.uses_index(),
            Invalid,
            "the kernel `{kernel}` runs over the halo too, {cause}"
        );
        let growth = from_fn(|axis| [if axis + options.axes >= 3 { options.growth } else { 0 }; 2]);
        let mut extent = Self { has_last_face, growth, region: CellBox::of_shape([0; 3]) };
        fields.iter().zip(&trace.operands).try_for_each(|(field, traced)| extent.check(field, traced, options))?;
        extent.region = extent.own_part(grid, options)?.grown(if fields.is_empty() { [[0; 2]; 3] } else { growth });
        Ok(extent)
    }

    /// Returns how many of the computed cells lie in a field's halo, on some rank.
    pub fn overhang(&self, field: &FieldInfo) -> Widths {
        from_fn(|axis| {
            let [below, above] = self.growth[axis];
            [below, above.saturating_add(usize::from(self.has_last_face[axis] && !field.ends[axis].is_on_faces()))]
        })
    }

    pub fn overhangs(&self, field: &FieldInfo, traced: &Traced) -> bool {
        traced.mapped.is_none() && self.overhang(field).as_flattened().iter().any(|&cells| cells > 0)
    }

    fn check(&self, field: &FieldInfo, traced: &Traced, options: &StepOptions) -> Result<()> {
        if !traced.reads_neighbours() && !self.overhangs(field, traced) {
            return Ok(());
        }
        let kernel = options.kernel_name;
        let label = &field.store.label;
        let overhang = self.overhang(field);
        let needed: Widths =
            from_fn(|axis| [0, 1].map(|side| traced.reach[axis][side].saturating_add(overhang[axis][side])));
        for (axis, side) in iproduct!(0..3, [Side::Low, Side::High]) {
            let halo = field.halo[axis][side as usize];
            let beyond = overhang[axis][side as usize];
            let along = || axis + options.axes - 3;
            if needed[axis][side as usize] > halo {
                let most = needed.as_flattened().iter().max().unwrap_or(&0);
                let verb = if traced.is_read { "reads" } else { "sets" };
                let access =
                    format!("{}{} along axis {}", ["-", "+"][side as usize], needed[axis][side as usize], along());
                let cause = if beyond > 0 { ", counting `grow` and the last face" } else { "" };
                let advice = format!("where its halo is {halo}; build it with `.halo({most})`");
                return Err(error!(Invalid, "the kernel `{kernel}` {verb} {label} at {access}{cause}, {advice}"));
            }
            let sets_user_cells = traced.is_written && beyond > 0 && field.ends[axis].is(BoundaryKind::User, side);
            let cells = format_args!("beyond an `Edge::User` of axis {}", axis.saturating_sub(3 - options.axes));
            ensure!(!sets_user_cells, Invalid, "the kernel `{kernel}` would set {label} {cells}");
        }
        Ok(())
    }

    /// Returns this rank's part of the requested region, or of all cells.
    fn own_part(&self, grid: &GridState, options: &StepOptions) -> Result<CellBox> {
        let cells = grid.decomposition.size();
        let size: [usize; 3] = from_fn(|axis| cells[axis] + usize::from(self.has_last_face[axis]));
        let wanted = options.region.clone().unwrap_or(size.map(|size| 0..size));
        if (0..3).any(|axis| wanted[axis].start > wanted[axis].end || wanted[axis].end > size[axis]) {
            let wanted = &wanted[3 - options.axes..];
            let size = &size[3 - options.axes..];
            return Err(error!(Invalid, "the region {wanted:?} is not within the {size:?} cells of {}", grid.label));
        }
        Ok(CellBox(from_fn(|axis| {
            let Range { start, end } = grid.block[axis].clone();
            let end = if end == cells[axis] { size[axis] } else { end };
            let Range { start: from, end: to } = wanted[axis].clone();
            (from.clamp(start, end) - start) as isize..(to.clamp(start, end) - start) as isize
        })))
    }
}
