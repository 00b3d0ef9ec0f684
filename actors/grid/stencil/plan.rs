//! What a run of time steps has to do, worked out from its kernel's trace.

use std::array::from_fn;
use std::rc::Rc;
use std::sync::Arc;

use itertools::izip;

use super::geometry::StencilGeometry;
use super::options::StepOptions;
use crate::actors::device::{RawBuffer, Use};
use crate::actors::geometry::{BlockRequirements, BoxCopy, CellBox, TemporalBlock};
use crate::actors::grid::edge::{BoundaryKind, Side};
use crate::actors::grid::field::FieldState;
use crate::actors::grid::field_info::{FieldInfo, Reading};
use crate::actors::grid::handle::GridState;
use crate::actors::grid::pattern::{Member, Motion, Pattern};
use crate::actors::kernel::{Total, Trace, Traced};
use crate::base::{Result, ensure, error};
use crate::rank::Cache;

/// Dereferences to the part that is kept from one call to the next.
#[derive(derive_more::Deref)]
pub(crate) struct StencilPlan<'a> {
    pub options: &'a StepOptions,
    pub trace: &'a Trace,
    /// The kernel's fields, in the order of the trace's operands.
    pub fields: Vec<&'a Arc<FieldInfo>>,
    pub temporal_block: Option<TemporalBlock>,
    /// How many of the first steps [stream in place](super::streaming). The number is even.
    pub steps_in_place: usize,
    #[deref(forward)]
    geometry: Rc<StencilGeometry>,
}

impl<'a> StencilPlan<'a> {
    pub fn new(grid: &Rc<GridState>, trace: &'a Trace, options: &'a StepOptions) -> Result<Self> {
        let fields = fields_of(trace, grid, options)?;
        let geometry = StencilGeometry::of(grid, trace, &fields, options)?;
        let mut plan = Self { options, trace, fields, temporal_block: None, steps_in_place: 0, geometry };
        let properties = grid.local_device.backend().properties();
        if let Some(cache) = properties.cache.filter(|_| options.steps > 1) {
            let can_stream = properties.allows_aliasing && !plan.streamed.is_empty();
            // Streaming in place saves traffic between all levels of cache, and temporal blocking more of that to
            // memory.
            let bytes_in_place = plan.region.count() * plan.cell_bytes(|operand| plan.is_streamed(operand));
            let prefers_streaming =
                can_stream && bytes_in_place as u64 <= cache.holds_in_any_level(grid.world.host().ranks);
            plan.temporal_block = if prefers_streaming { None } else { plan.fitting_block(grid, cache) };
            if can_stream && plan.temporal_block.is_none() {
                plan.steps_in_place = options.steps - options.steps % 2;
            }
        }
        Ok(plan)
    }

    /// Returns the exchange before this step, if it has one.
    pub fn exchange(&self, step: usize) -> Option<Pattern> {
        let halos = &self.halos[step.min(1)];
        let member =
            |&(operand, directions): &(usize, _)| Member::new(self.fields[operand], Motion::AtLeast(directions));
        (!halos.is_empty()).then(|| Pattern(halos.iter().map(member).collect()))
    }

    /// Returns the doubled fields, with what the kernel does to each.
    pub fn doubled(&self) -> impl Iterator<Item = (&Arc<FieldInfo>, &Traced)> {
        self.fields.iter().copied().zip(&self.trace.operands).filter(|(_, traced)| traced.is_doubled())
    }

    /// Returns the boxes that are copied between the two copies of a doubled field; see [`Self::swaps_buffers`].
    pub fn carried(&self, field: &FieldInfo) -> Vec<BoxCopy> {
        let unwritten = || [field.layout.owned().without(&self.region), field.user_cells()].concat();
        let boxes = if self.swaps_buffers { unwritten() } else { vec![self.region.clone()] };
        let places = boxes.iter().filter(|cells| !cells.is_empty()).map(|it| (field.layout.place(it), it.shape()));
        places.map(|(place, shape)| BoxCopy { from: place, to: place, shape }).collect()
    }

    fn is_streamed(&self, operand: usize) -> bool {
        self.streamed.iter().any(|it| it.operand == operand)
    }

    /// Returns the bytes of one cell, summed over all copies of all fields.
    fn cell_bytes(&self, has_one_copy: impl Fn(usize) -> bool) -> usize {
        let copies = |(operand, traced): (usize, &Traced)| {
            traced.element_size << usize::from(traced.is_doubled() && !has_one_copy(operand))
        };
        self.trace.operands.iter().enumerate().map(copies).sum()
    }

    /// Whether this rank's block touches an end of the grid, and all that the kernel reads beyond it is constant.
    fn is_constant_face(&self, grid: &GridState, axis: usize, side: Side) -> bool {
        let block = &grid.block[axis];
        let is_at_end = if side == Side::Low { block.start == 0 } else { block.end == grid.decomposition.size()[axis] };
        let is_constant = |(field, traced): (&&Arc<FieldInfo>, &Traced)| {
            // The corners next to a user edge are the user's, and those next to a computed one come late.
            let is_plain = field.has_plain_edges() && field.ends[axis].is(BoundaryKind::Fixed(()), side);
            // A fresh halo may hold other values than its edge's, and only the first step sees those.
            let changes = traced.is_doubled() && self.options.fresh.contains(&traced.buffer);
            is_plain && !changes || !traced.reads_neighbours()
        };
        is_at_end && self.fields.iter().zip(&self.trace.operands).all(is_constant)
    }

    /// Returns a temporal block that fits the device's cache, if temporal blocking is possible and worthwhile.
    fn fitting_block(&self, grid: &GridState, cache: Cache) -> Option<TemporalBlock> {
        let shape = self.region.shape();
        let cell_bytes = self.cell_bytes(|_| false);
        let fits_cache = || (self.region.count() * cell_bytes) as u64 <= cache.holds(grid.world.host().ranks);
        // Temporal blocks cover the grid's block, and know nothing of a last face.
        let is_plain = || {
            let block = CellBox::of_shape(grid.block_shape());
            self.region == block
                && !self.overhangs
                && self.trace.is_plain()
                && !self.fields.iter().any(|field| field.sets_wall_faces())
                && self.doubled().all(|(field, _)| field.layout.owned() == block)
        };
        if fits_cache() || !is_plain() {
            return None;
        }
        let mut margin = [0; 3];
        let mut reach = [0; 3];
        for (field, traced) in self.fields.iter().zip(&self.trace.operands) {
            for axis in 0..3 {
                let [own, halo] = [traced.reach[axis], field.halo[axis]].map(|[below, above]| below.max(above));
                reach[axis] = reach[axis].max(if traced.is_doubled() { own } else { 0 });
                let is_sent = own > 0 || field.extrapolates();
                // Later steps must not overwrite cells that are being sent, which span the halo's whole width.
                margin[axis] = margin[axis].max(if is_sent && traced.is_doubled() { halo } else { own });
            }
        }
        let owns_rows = !grid.decomposition.is_split(2) && !self.fields.iter().any(|field| field.ends[2].is_computed());
        let constant_faces =
            from_fn(|axis| [Side::Low, Side::High].map(|side| self.is_constant_face(grid, axis, side)));
        let needs = BlockRequirements { shape, margin, reach, cell_bytes, owns_rows, constant_faces };
        let bytes = if reach[0] > 0 { cache.for_planes } else { cache.for_tiles };
        TemporalBlock::new(needs, bytes as usize)
    }

    /// Returns the uses of the stencil's operation.
    pub fn uses(&self) -> Vec<Use> {
        let is_all_in_place = self.steps_in_place > 0 && self.steps_in_place == self.options.steps;
        let has_one_copy = |operand| is_all_in_place && self.is_streamed(operand);
        let fields = izip!(0.., &self.fields, &self.accesses, &self.trace.operands);
        let fields = fields.map(|(operand, field, &access, traced)| Use {
            access,
            doubled: traced.is_doubled() && !has_one_copy(operand),
            ..field.replacement()
        });
        let tables = self.trace.tables.iter().filter_map(|table| table.owner.downcast_ref::<RawBuffer>());
        let tables = tables.map(|table| table.usage(0..table.bytes(), true, false));
        fields.chain(tables).collect()
    }

    /// Returns the text that completes "rank 3 ..." in a stall report.
    pub fn reducing(&self) -> String {
        let action = format!("reduces with `{}`", self.options.kernel_name);
        self.fields.iter().fold(action, |action, field| action + ", over " + &field.store.label)
    }
}

/// Checks that the kernel can run on the fields of its trace, and returns them.
fn fields_of<'a>(trace: &'a Trace, grid: &Rc<GridState>, options: &StepOptions) -> Result<Vec<&'a Arc<FieldInfo>>> {
    let kernel = options.kernel_name;
    let mut fields = Vec::with_capacity(trace.operands.len());
    for traced in &trace.operands {
        if let Some(reading) = traced.owner.downcast_ref::<Reading>() {
            fields.push(&reading.source);
            continue;
        }
        let Some(field) = traced.owner.downcast_ref::<FieldState>() else {
            return Err(error!(Invalid, "the kernel `{kernel}` uses a buffer; run it with `Device::launch`"));
        };
        let is_on_grid = Rc::ptr_eq(&field.grid, grid);
        ensure!(is_on_grid, Invalid, "the kernel `{kernel}` runs on {}, but uses {}", grid.label, field.label());
        fields.push(&field.description);
    }
    trace.check(kernel, |operand| &fields[operand].store.label)?;
    let are_totals = trace.reductions.iter().all(|reduced| reduced.owner.is::<Total>());
    ensure!(are_totals, Invalid, "the kernel `{kernel}` reduces into a buffer; on a grid, give it a `Reduction`");
    for table in trace.tables.iter().filter_map(|table| table.owner.downcast_ref::<RawBuffer>()) {
        table.local_device()?;
    }
    Ok(fields)
}
