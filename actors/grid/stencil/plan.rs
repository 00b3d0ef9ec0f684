//! What a run of time steps has to do, worked out from its kernel's trace.

use std::rc::Rc;
use std::sync::Arc;

use itertools::izip;

use super::geometry::StencilGeometry;
use super::options::StepOptions;
use crate::actors::device::{RawBuffer, Use};
use crate::actors::geometry::{BlockRequirements, BoxCopy, CellBox, TemporalBlock};
use crate::actors::grid::field::FieldState;
use crate::actors::grid::field_info::{FieldInfo, Reading};
use crate::actors::grid::handle::GridState;
use crate::actors::grid::pattern::{Member, Motion, Pattern};
use crate::actors::kernel::{Total, Trace, Traced};
use crate::base::{Result, ensure, error};

/// Dereferences to the part that is kept from one call to the next.
#[derive(derive_more::Deref)]
pub(crate) struct StencilPlan<'a> {
    pub options: &'a StepOptions,
    pub trace: &'a Trace,
    /// The kernel's fields, in the order of the trace's operands.
    pub fields: Vec<&'a Arc<FieldInfo>>,
    #[deref(forward)]
    geometry: Rc<StencilGeometry>,
}

impl<'a> StencilPlan<'a> {
    pub fn new(grid: &Rc<GridState>, trace: &'a Trace, options: &'a StepOptions) -> Result<Self> {
        let fields = fields_of(trace, grid, options)?;
        let geometry = StencilGeometry::of(grid, trace, &fields, options)?;
        Ok(Self { options, trace, fields, geometry })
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

    /// Returns a temporal block that fits the device's cache, if temporal blocking is possible and worthwhile.
    pub fn temporal_block(&self, grid: &GridState) -> Option<TemporalBlock> {
        let cache = grid.local_device.backend().properties().cache.filter(|_| self.options.steps > 1)?;
        let shape = self.region.shape();
        let copies = |traced: &Traced| traced.element_size << usize::from(traced.is_doubled());
        let cell_bytes: usize = self.trace.operands.iter().map(copies).sum();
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
        TemporalBlock::new(BlockRequirements { shape, margin, reach, cell_bytes, owns_rows }, cache.for_tiles as usize)
    }

    /// Returns the uses of the stencil's operation.
    pub fn uses(&self) -> Vec<Use> {
        let fields = izip!(&self.fields, &self.accesses, &self.trace.operands).map(|(field, &access, traced)| Use {
            access,
            doubled: traced.is_doubled(),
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
