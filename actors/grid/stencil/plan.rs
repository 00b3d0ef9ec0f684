//! What a run of time steps has to do, worked out from its kernel's trace.

use std::rc::Rc;
use std::sync::Arc;

use super::extent::Extent;
use super::options::StepOptions;
use super::tiling::Tiling;
use crate::actors::device::{Access, RawBuffer, Use};
use crate::actors::geometry::{BlockRequirements, BoxCopy, CellBox, Directions, OWNED, Parts, TemporalBlock};
use crate::actors::grid::field::FieldState;
use crate::actors::grid::field_info::FieldInfo;
use crate::actors::grid::handle::GridState;
use crate::actors::grid::pattern::{Member, Motion, Pattern};
use crate::actors::kernel::{Total, Trace, Traced};
use crate::base::{Result, ensure, error};

pub(crate) struct StencilPlan {
    pub options: StepOptions,
    pub trace: Trace,
    /// The kernel's fields, in the order of the trace's operands.
    pub fields: Vec<Arc<FieldInfo>>,
    /// The exchange before the first step, and the one before each later step. The later one has only the fields
    /// that the kernel writes.
    pub exchanges: [Option<Pattern>; 2],
    /// The cells of this rank that are computed.
    pub region: CellBox,
    /// Whether the region reaches into the halo of a field, on some rank.
    pub overhangs: bool,
    pub tiling: Tiling,
    /// A *doubled* field is one that the kernel both writes and reads at an offset, so its next values go to a second
    /// copy. If this is set, the two copies swap after each step, and the cells that no step writes are copied to the
    /// second once. Otherwise the region is copied back after every step.
    pub swaps_buffers: bool,
}

impl StencilPlan {
    pub fn new(grid: &Rc<GridState>, trace: Trace, options: StepOptions) -> Result<Self> {
        let fields = fields_of(&trace, grid, &options)?;
        let extent = Extent::new(grid, &trace, &fields, &options)?;
        let overhangs = Vec::from_iter(fields.iter().map(|field| extent.overhangs(field)));
        let exchange = |is_wanted: &dyn Fn(&Traced) -> bool| {
            let reads_halo =
                |operand: usize, traced: &Traced| traced.reads_neighbours() || traced.is_read && overhangs[operand];
            let wanted =
                trace.operands.iter().enumerate().filter(|&(operand, it)| reads_halo(operand, it) && is_wanted(it));
            let members = Vec::from_iter(wanted.map(|(operand, _)| {
                let reached = || Directions::reached_by(trace.offsets(operand));
                Member::new(
                    &fields[operand],
                    Motion::AtLeast(if overhangs[operand] { Directions::ALL } else { reached() }),
                )
            }));
            (!members.is_empty()).then_some(Pattern(members))
        };
        let first = exchange(&|traced| !options.fresh.contains(&traced.buffer));
        let exchanges = [first, exchange(&|traced| traced.is_written && options.steps > 1)];

        let region = extent.region;
        let outside = CellBox::of_shape(grid.block_shape()).count().saturating_sub(region.count());
        let swaps_buffers = outside <= region.count().saturating_mul(options.steps);
        let overhangs = overhangs.contains(&true);
        let exchanged = Vec::from_iter(exchanges.iter().flatten().flat_map(|it| &it.0).map(|member| &*member.to));
        let tiling = Tiling::new(grid, &trace, &region, &exchanged, overhangs);
        Ok(Self { options, trace, fields, exchanges, region, overhangs, tiling, swaps_buffers })
    }

    /// Returns the doubled fields, with what the kernel does to each.
    pub fn doubled(&self) -> impl Iterator<Item = (&Arc<FieldInfo>, &Traced)> {
        self.fields.iter().zip(&self.trace.operands).filter(|(_, traced)| traced.is_doubled())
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
        let shape = self.region.shape();
        let cache = grid.local_device.backend().properties().cache?;
        let copies = |traced: &Traced| traced.element_size << usize::from(traced.is_doubled());
        let cell_bytes: usize = self.trace.operands.iter().map(copies).sum();
        let fits_cache = || (self.region.count() * cell_bytes) as u64 <= cache.holds(grid.world.host().ranks);
        // Temporal blocks cover the grid's block, and know nothing of a last face.
        let is_plain = || {
            let block = CellBox::of_shape(grid.block_shape());
            self.region == block
                && !self.overhangs
                && !self.fields.iter().any(|field| field.sets_wall_faces())
                && self.doubled().all(|(field, _)| field.layout.owned() == block)
        };
        if self.options.steps < 2 || fits_cache() || !is_plain() {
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

    /// Returns the uses of the stencil's operation. They cover only the parts that it touches, so that a region can be
    /// computed while other parts are exchanged.
    pub fn uses(&self) -> Vec<Use> {
        let usage = |(field, traced): (&Arc<FieldInfo>, &Traced)| {
            let mut exchanged = self.exchanges[0].iter().flat_map(|pattern| &pattern.0);
            let is_exchanged = exchanged.any(|member| member.to.store.id == traced.buffer);
            let is_whole = self.region == field.layout.owned();
            let own = if is_whole { OWNED } else { field.layout.parts(&self.region) };
            let reached = || field.layout.parts(&self.region.grown(traced.reach));
            let is_irregular = traced.is_written && (self.overhangs || field.sets_wall_faces());
            if !traced.is_read
                && self.options.steps > 0
                && (is_whole || field.layout.owned().without(&self.region).is_empty())
            {
                let access = Access::to_parts(Parts::NONE, if is_irregular { Parts::ALL } else { OWNED });
                return Use { access, ..field.replacement() };
            }
            let (reads, writes) = match (traced.is_doubled(), is_exchanged) {
                (true, _) => (Parts::NONE, Parts::ALL),
                _ if is_irregular => (Parts::NONE, Parts::ALL),
                (false, true) => (OWNED, field.exchanged_parts()),
                (false, false) => (
                    if traced.reads_neighbours() { reached() } else { own },
                    if traced.is_written { own } else { Parts::NONE },
                ),
            };
            Use { doubled: traced.is_doubled(), ..field.usage(reads, writes) }
        };
        let tables = self.trace.tables.iter().filter_map(|table| table.owner.downcast_ref::<RawBuffer>());
        let tables = tables.map(|table| table.usage(0..table.bytes(), true, false));
        self.fields.iter().zip(&self.trace.operands).map(usage).chain(tables).collect()
    }

    /// Returns the text that completes "rank 3 ..." in a stall report.
    pub fn reducing(&self) -> String {
        let action = format!("reduces with `{}`", self.options.kernel_name);
        self.fields.iter().fold(action, |action, field| action + ", over " + &field.store.label)
    }
}

/// Checks that the kernel can run on the fields of its trace, and returns them.
fn fields_of(trace: &Trace, grid: &Rc<GridState>, options: &StepOptions) -> Result<Vec<Arc<FieldInfo>>> {
    let kernel = options.kernel_name;
    let fields = trace.operands.iter().map(|traced| {
        let Some(field) = traced.owner.downcast_ref::<FieldState>() else {
            return Err(error!(Invalid, "the kernel `{kernel}` uses a buffer; run it with `Device::launch`"));
        };
        let label = field.label();
        let is_on_grid = Rc::ptr_eq(&field.grid, grid);
        ensure!(is_on_grid, Invalid, "the kernel `{kernel}` runs on {}, but uses {label}", grid.label);
        Ok(field.description.clone())
    });
    let fields = fields.collect::<Result<Vec<_>>>()?;
    trace.check(kernel, |operand| &fields[operand].store.label)?;
    let are_totals = trace.reductions.iter().all(|reduced| reduced.owner.is::<Total>());
    ensure!(are_totals, Invalid, "the kernel `{kernel}` reduces into a buffer; on a grid, give it a `Reduction`");
    for table in trace.tables.iter().filter_map(|table| table.owner.downcast_ref::<RawBuffer>()) {
        table.local_device()?;
    }
    Ok(fields)
}
