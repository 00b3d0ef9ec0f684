//! What a run of time steps has to do, worked out from its kernel's trace.

use std::array::from_fn;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::tiling::Tiling;
use crate::actors::device::Use;
use crate::actors::geometry::{BlockRequirements, BoxCopy, CellBox, Directions, HALO, OWNED, Parts, TemporalBlock};
use crate::actors::grid::field::FieldState;
use crate::actors::grid::field_info::FieldInfo;
use crate::actors::grid::handle::GridState;
use crate::actors::grid::pattern::{Member, Motion, Pattern};
use crate::actors::kernel::{BufferId, Total, Trace, Traced};
use crate::base::{Result, Site, ensure, error};

/// What the user has asked for.
pub(crate) struct StepOptions {
    pub kernel_name: &'static str,
    pub axes: usize,
    pub steps: usize,
    pub first_step: usize,
    pub region: Option<[Range<usize>; 3]>,
    pub fresh: Vec<BufferId>,
    pub site: Site,
}

pub(crate) struct StencilPlan {
    pub options: StepOptions,
    pub trace: Trace,
    /// The kernel's fields, in the order of the trace's operands.
    pub fields: Vec<Arc<FieldInfo>>,
    /// The exchange before the first step, and the one before each later step. The later one has only the doubled
    /// fields, since no other field that is read at an offset changes.
    pub exchanges: [Option<Pattern>; 2],
    /// The cells of this rank that are computed.
    pub region: CellBox,
    pub tiling: Tiling,
    /// A *doubled* field is one that the kernel both writes and reads at an offset, so its next values go to a second
    /// copy. If this is set, the two copies swap after each step, and the cells that no step writes are copied to the
    /// second once. Otherwise the region is copied back after every step.
    pub swaps_buffers: bool,
}

impl StencilPlan {
    pub fn new(grid: &Rc<GridState>, trace: Trace, options: StepOptions) -> Result<Self> {
        let fields = fields_of(&trace, grid, &options)?;
        let region = region_of(grid, &options)?;
        let halo_read = |operand| Motion::AtLeast(Directions::reached_by(trace.offsets(operand)));
        let exchange = |is_wanted: &dyn Fn(&Traced) -> bool| {
            let wanted = trace.operands.iter().enumerate().filter(|(_, traced)| is_wanted(traced));
            let members = Vec::from_iter(wanted.map(|(operand, _)| Member::new(&fields[operand], halo_read(operand))));
            (!members.is_empty()).then_some(Pattern(members))
        };
        let first = exchange(&|traced| traced.reads_neighbours() && !options.fresh.contains(&traced.buffer));
        let exchanges = [first, exchange(&|traced| traced.is_doubled() && options.steps > 1)];

        let block = CellBox::of_shape(grid.block_shape());
        let swaps_buffers = block.count() - region.count() <= region.count().saturating_mul(options.steps);
        let tiling = Tiling::new(grid, &trace, &region);
        Ok(Self { options, trace, fields, exchanges, region, tiling, swaps_buffers })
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
        if self.options.steps < 2 || shape != grid.block_shape() || fits_cache() {
            return None;
        }
        let mut margin = [0; 3];
        let mut reach = [0; 3];
        for (field, traced) in self.fields.iter().zip(&self.trace.operands) {
            for axis in 0..3 {
                let [own, halo] = [traced.reach[axis], field.halo[axis]].map(|[below, above]| below.max(above));
                reach[axis] = reach[axis].max(if traced.is_doubled() { own } else { 0 });
                // Later steps must not overwrite cells that are being sent, which span the halo's whole width.
                margin[axis] = margin[axis].max(if own > 0 && traced.is_doubled() { halo } else { own });
            }
        }
        let owns_rows = !grid.decomposition.is_split(2);
        TemporalBlock::new(BlockRequirements { shape, margin, reach, cell_bytes, owns_rows }, cache.for_tiles as usize)
    }

    /// Returns the uses of the stencil's operation. They cover only the parts that it touches, so that a region can be
    /// computed while other parts are exchanged.
    pub fn uses(&self) -> Vec<Use> {
        let usage = |(field, traced): (&Arc<FieldInfo>, &Traced)| {
            let mut exchanged = self.exchanges[0].iter().flat_map(|pattern| &pattern.0);
            let is_exchanged = exchanged.any(|member| member.to.store.id == traced.buffer);
            let reached = field.layout.parts(&self.region.grown(traced.reach));
            let own = field.layout.parts(&self.region);
            if !traced.is_read && self.options.steps > 0 && self.region == field.layout.owned() {
                return field.replacement();
            }
            let (reads, writes) = match (traced.is_doubled(), is_exchanged) {
                (true, _) => (Parts::NONE, Parts::ALL),
                (false, true) => (OWNED, HALO),
                (false, false) => (reached, if traced.is_written { own } else { Parts::NONE }),
            };
            Use { doubled: traced.is_doubled(), ..field.usage(reads, writes) }
        };
        self.fields.iter().zip(&self.trace.operands).map(usage).collect()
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
        let halo = field.description.halo;
        let is_on_grid = Rc::ptr_eq(&field.grid, grid);
        ensure!(is_on_grid, Invalid, "the kernel `{kernel}` runs on {}, but uses {label}", grid.label);
        let mut ends = (0..3).flat_map(|axis| [(axis, 0), (axis, 1)]);
        let Some((axis, side)) = ends.find(|&(axis, side)| traced.reach[axis][side] > halo[axis][side]) else {
            return Ok(field.description.clone());
        };
        let distance = traced.reach[axis][side];
        let most = traced.reach.as_flattened().iter().max().unwrap_or(&0);
        let read = format!("{}{distance} along axis {}", ["-", "+"][side], axis + options.axes - 3);
        let advice = format!("where its halo is {}; build it with `.halo({most})`", halo[axis][side]);
        Err(error!(Invalid, "the kernel `{kernel}` reads {label} at {read}, {advice}"))
    });
    let fields = fields.collect::<Result<Vec<_>>>()?;
    trace.check(kernel, |operand| &fields[operand].store.label)?;
    let are_totals = trace.reductions.iter().all(|reduced| reduced.owner.is::<Total>());
    ensure!(are_totals, Invalid, "the kernel `{kernel}` reduces into a buffer; on a grid, give it a `Reduction`");
    Ok(fields)
}

/// Returns this rank's part of the requested region, counted from the start of its block.
fn region_of(grid: &GridState, options: &StepOptions) -> Result<CellBox> {
    let cells = options.region.as_ref().unwrap_or(&grid.block);
    let size = grid.decomposition.size();
    if (0..3).any(|axis| cells[axis].start > cells[axis].end || cells[axis].end > size[axis]) {
        let cells = &cells[3 - options.axes..];
        let size = &size[3 - options.axes..];
        return Err(error!(Invalid, "the region {cells:?} is not within the {size:?} cells of {}", grid.label));
    }
    Ok(CellBox(from_fn(|axis| {
        let Range { start, end } = grid.block[axis].clone();
        let Range { start: from, end: to } = cells[axis].clone();
        (from.clamp(start, end) - start) as isize..(to.clamp(start, end) - start) as isize
    })))
}
