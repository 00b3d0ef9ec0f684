//! Binds the fields that a kernel reads on a finer or a coarser grid, and brings their cells to the ranks that read
//! them.

use std::array::from_fn;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::extent::last_faces;
use super::options::StepOptions;
use crate::actors::device::FieldShape;
use crate::actors::geometry::{AxisMap, CellBox, Directions, IndexMap, Widths};
use crate::actors::grid::edge::AxisBoundary;
use crate::actors::grid::field::FieldState;
use crate::actors::grid::field_info::{FieldInfo, Reading};
use crate::actors::grid::handle::GridState;
use crate::actors::grid::pattern::{Member, Motion, Pattern};
use crate::actors::grid::plan::{WindowGeometry, window_layout};
use crate::actors::grid::transfer::Transfer;
use crate::actors::kernel::{Relation, Trace};
use crate::base::{Rank, Result, ensure, error, fingerprint};

/// Points the trace's operands on other grids at the memory that has their cells. Returns the transfers that have to
/// run first, in order.
pub(super) fn bind_other_grids(
    grid: &Rc<GridState>,
    trace: &mut Trace,
    options: &StepOptions,
) -> Result<Vec<Transfer>> {
    let mut transfers = Vec::new();
    if trace.operands.iter().all(|traced| traced.mapped.is_none()) {
        return Ok(transfers);
    }
    let kernel = options.kernel_name;
    ensure!(options.growth == 0, Invalid, "the kernel `{kernel}` reads another grid, so it cannot `grow`");
    let has_last_face = last_faces(trace);
    for traced in &mut trace.operands {
        let Some((mapped, field)) = traced.mapped.as_mut().zip(traced.owner.downcast_ref::<FieldState>()) else {
            continue;
        };
        let is_fine = mapped.relation == Relation::Finer;
        let [fine, coarse] = if is_fine { [&field.grid, grid] } else { [grid, &field.grid] };
        let Some((_, halved)) = coarse.finer.as_ref().filter(|(finer, _)| finer.as_ptr() == Rc::as_ptr(fine)) else {
            let method = if is_fine { "get_fine" } else { "get_coarse" };
            let cause = format_args!("{} does not come from `coarsen` on {}", coarse.label, fine.label);
            return Err(error!(Invalid, "the kernel `{kernel}` reads {} with `{method}`, but {cause}", field.label()));
        };
        let axes =
            halved.map(|is_halved| AxisMap { doubles: is_halved && is_fine, bias: 0, halves: is_halved && !is_fine });
        let reading = reading_of(field, grid, IndexMap { axes, ..mapped.map }, has_last_face, options)?;
        let mut transfer = |to: &Arc<FieldInfo>, motion| {
            let pattern = Pattern(vec![Member { from: field.description.clone(), to: to.clone(), motion }]);
            transfers.push(Transfer {
                grid: field.grid.clone(),
                pattern,
                mistake: None,
                after: None,
                site: options.site,
            });
        };
        if reading.reads_halo && !options.fresh.contains(&traced.buffer) {
            transfer(&field.description, Motion::AtLeast(Directions::ALL));
        }
        if reading.source.store.id != traced.buffer {
            transfer(&reading.source, Motion::Window(reading.global));
        }
        mapped.map = reading.local;
        traced.store = reading.source.store.id;
        traced.owner = reading;
    }
    Ok(transfers)
}

/// Returns how a grid reads a field. The field keeps the answer, and its window, for as long as that grid lives.
fn reading_of(
    field: &FieldState,
    grid: &Rc<GridState>,
    global: IndexMap,
    has_last_face: [bool; 3],
    options: &StepOptions,
) -> Result<Rc<Reading>> {
    let mut readings = field.readings.borrow_mut();
    readings.retain(|(reader, _)| Weak::strong_count(reader) > 0);
    let key = fingerprint((field.description.fingerprint, grid.claim.fingerprint, global, has_last_face));
    if let Some((_, known)) = readings.iter().find(|(_, known)| known.key == key) {
        return Ok(known.clone());
    }
    let info = &field.description;
    let reader = Arc::new(grid.decomposition.lengthened(has_last_face));
    let all = global.reached(&CellBox::of_shape(reader.size()));
    let size = info.decomposition.size();
    let beyond: Widths =
        from_fn(|axis| [-all.0[axis].start, all.0[axis].end - size[axis] as isize].map(|cells| cells.max(0) as usize));
    if (0..3).any(|axis| (0..2).any(|side| beyond[axis][side] > info.halo[axis][side])) {
        let most = beyond.as_flattened().iter().max().unwrap_or(&0);
        let access = format_args!("{} up to {most} cells beyond the grid, which is beyond its halo", field.label());
        return Err(error!(
            Invalid,
            "the kernel `{}` reads {access}; build it with `.halo({most})`", options.kernel_name
        ));
    }
    let geometry = WindowGeometry { reader: &reader, map: global, field: &info.decomposition, halo: info.halo };
    let (source, start, reads_halo) = if geometry.is_within(info.halo) {
        (info.clone(), from_fn(|axis| info.block[axis].start as isize), !geometry.is_within([[0; 2]; 3]))
    } else {
        let cells = geometry.window(Rank(grid.world.rank()));
        let layout = window_layout(&cells);
        let label = format!("the copy of {} for {}", field.label(), grid.label);
        let shape = FieldShape { layout, element_size: info.element_size, user_cells: Vec::new() };
        let window = FieldInfo {
            exchange: info.exchange.clone(),
            store: grid.local_device.store(label, layout.elements * info.element_size, Some(shape)),
            fingerprint: key,
            membership: info.membership.clone(),
            decomposition: reader,
            block: grid.block.clone(),
            halo: layout.halo,
            layout,
            ends: [AxisBoundary::Periodic; 3],
            fixed: Vec::new(),
            conditions: None,
            ..**info
        };
        (Arc::new(window), cells.start(), beyond != [[0; 2]; 3])
    };
    let axes = from_fn(|axis| global.axes[axis].counted_from(grid.block[axis].start as isize, start[axis]));
    let reading = Rc::new(Reading { key, source, global, local: IndexMap { axes, ..global }, reads_halo });
    readings.push((Rc::downgrade(grid), reading.clone()));
    Ok(reading)
}
