//! The cells, halos and accesses of a run of time steps. They are worked out once, and kept for later calls.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use itertools::iproduct;
use rustc_hash::FxHashMap;

use super::extent::Extent;
use super::options::StepOptions;
use super::streaming::{Streamed, streamed_operands};
use super::tiling::Tiling;
use crate::actors::device::Access;
use crate::actors::geometry::{CellBox, Directions, OWNED, Parts};
use crate::actors::grid::field_info::FieldInfo;
use crate::actors::grid::handle::GridState;
use crate::actors::kernel::{BufferId, Step, Trace, Traced};
use crate::base::Result;

/// A rank keeps this many geometries, and starts afresh when it has more.
const KEPT: usize = 512;

/// A geometry refers to fields only by their places in the trace, so it keeps no memory of theirs alive.
pub(crate) struct StencilGeometry {
    source: Source,
    /// The operands whose halos are exchanged before the first step, and those before each later step. The later ones
    /// are only fields that the kernel writes.
    pub halos: [Vec<(usize, Directions)>; 2],
    /// The cells of this rank that are computed.
    pub region: CellBox,
    /// Whether the region reaches into the halo of a field, on some rank.
    pub overhangs: bool,
    pub tiling: Tiling,
    /// The boxes that the kernel runs on. A step takes each at most once, whole or in tiles.
    pub swept: Vec<CellBox>,
    /// A *doubled* field is one that the kernel both writes and reads at an offset, so its next values go to a second
    /// copy. If this is set, the two copies swap after each step, and the cells that no step writes are copied to the
    /// second once. Otherwise the region is copied back after every step.
    pub swaps_buffers: bool,
    /// The doubled fields that can do without a second copy on this rank.
    pub streamed: Vec<Streamed>,
    /// For each operand, only the parts that the steps touch, so that a region can be computed while other parts are
    /// exchanged.
    pub accesses: Vec<Access>,
}

/// Everything that a geometry is worked out from.
struct Source {
    grid: u64,
    buffers: Vec<BufferId>,
    steps: Vec<(usize, Step)>,
    instructions: usize,
    uses_index: bool,
    reduces: bool,
    options: StepOptions,
}

impl Source {
    fn new(grid: &GridState, trace: &Trace, options: &StepOptions) -> Self {
        Self {
            grid: grid.claim.fingerprint,
            buffers: trace.operands.iter().map(|traced| traced.buffer).collect(),
            steps: trace.steps.clone(),
            instructions: trace.program.instructions.len(),
            uses_index: trace.uses_index(),
            reduces: !trace.reductions.is_empty(),
            options: options.clone(),
        }
    }

    fn is(&self, grid: &GridState, trace: &Trace, options: &StepOptions) -> bool {
        let StepOptions { steps, region, growth, fresh, .. } = &self.options;
        self.grid == grid.claim.fingerprint
            && self.options.lattice == options.lattice
            && self.buffers.iter().eq(trace.operands.iter().map(|traced| &traced.buffer))
            && self.steps == trace.steps
            && self.instructions == trace.program.instructions.len()
            && self.uses_index == trace.uses_index()
            && self.reduces != trace.reductions.is_empty()
            && (steps, region, growth, fresh) == (&options.steps, &options.region, &options.growth, &options.fresh)
    }
}

/// The key is a hash of the call site and the fields.
#[derive(Clone, Default)]
struct Geometries(Rc<RefCell<FxHashMap<u64, Rc<StencilGeometry>>>>);

impl StencilGeometry {
    pub fn of(grid: &GridState, trace: &Trace, fields: &[&Arc<FieldInfo>], options: &StepOptions) -> Result<Rc<Self>> {
        let Geometries(kept) = grid.world.rank_state().service(Geometries::default);
        let site = std::ptr::from_ref(options.site).addr() as u64;
        let key = trace.operands.iter().fold(site, |key, traced| key.rotate_left(7).wrapping_add(traced.buffer.0));
        let mut kept = kept.borrow_mut();
        if let Some(known) = kept.get(&key).filter(|known| known.source.is(grid, trace, options)) {
            return Ok(known.clone());
        }
        if kept.len() == KEPT {
            kept.clear();
        }
        let geometry = Rc::new(Self::new(grid, trace, fields, options)?);
        kept.insert(key, geometry.clone());
        Ok(geometry)
    }

    fn new(grid: &GridState, trace: &Trace, fields: &[&Arc<FieldInfo>], options: &StepOptions) -> Result<Self> {
        let extent = Extent::new(grid, trace, fields, options)?;
        let overhangs =
            Vec::from_iter(fields.iter().zip(&trace.operands).map(|(field, traced)| extent.overhangs(field, traced)));
        let halos = |is_wanted: &dyn Fn(&Traced) -> bool| {
            let reads_halo =
                |operand: usize, traced: &Traced| traced.reads_neighbours() || traced.is_read && overhangs[operand];
            let wanted =
                trace.operands.iter().enumerate().filter(|&(operand, it)| reads_halo(operand, it) && is_wanted(it));
            Vec::from_iter(wanted.map(|(operand, _)| match overhangs[operand] {
                true => (operand, Directions::ALL),
                false => (operand, Directions::reached_by(trace.offsets(operand))),
            }))
        };
        let first = halos(&|traced| !options.fresh.contains(&traced.buffer));
        let halos = [first, halos(&|traced| traced.is_written && options.steps > 1)];

        let region = extent.region;
        let outside = CellBox::of_shape(grid.block_shape()).count().saturating_sub(region.count());
        let swaps_buffers = outside <= region.count().saturating_mul(options.steps);
        let overhangs = overhangs.contains(&true);
        let exchanged = Vec::from_iter(halos.iter().flatten().map(|&(operand, _)| &**fields[operand]));
        // An exchange may still be reading the cells that an update in place would write.
        let is_in_place = |traced: &Traced| traced.is_written && traced.reads_neighbours() && !traced.is_doubled();
        let waits = overhangs || trace.operands.iter().any(is_in_place);
        let tiling = Tiling::new(grid, trace, &region, &exchanged, waits);
        let swept = options.lattice.map_or_else(
            || tiling.boxes().to_vec(),
            |lattice| {
                iproduct!(tiling.boxes(), 0..2).flat_map(|(it, step)| lattice.boxes(&grid.block, it, step)).collect()
            },
        );
        let is_whole = !overhangs && !region.is_empty();
        let covers = |it: &Streamed| fields[it.operand].layout.owned() == region;
        let mut streamed = streamed_operands(trace, fields, &options.fresh);
        streamed.retain(|it| is_whole && covers(it));
        let source = Source::new(grid, trace, options);
        let mut geometry =
            Self { source, halos, region, overhangs, tiling, swept, swaps_buffers, streamed, accesses: Vec::new() };
        let operands = fields.iter().zip(&trace.operands).enumerate();
        geometry.accesses =
            operands.map(|(operand, (field, traced))| geometry.access(operand, field, traced)).collect();
        Ok(geometry)
    }

    fn access(&self, operand: usize, field: &FieldInfo, traced: &Traced) -> Access {
        if traced.mapped.is_some() {
            return field.usage(Parts::ALL, Parts::NONE).access;
        }
        if traced.is_written && self.source.options.lattice.is_some() {
            return field.usage(Parts::NONE, Parts::ALL).access;
        }
        let is_exchanged = self.halos[0].iter().any(|halo| halo.0 == operand);
        let is_whole = self.region == field.layout.owned();
        let own = if is_whole { OWNED } else { field.layout.parts(&self.region) };
        let reached = || field.layout.parts(&self.region.grown(traced.reach));
        let is_irregular = traced.is_written && (self.overhangs || field.sets_wall_faces());
        if !traced.is_read && self.source.options.steps > 0 && field.layout.owned().without(&self.region).is_empty() {
            return Access::to_parts(Parts::NONE, if is_irregular { Parts::ALL } else { OWNED });
        }
        let (reads, writes) = match (traced.is_doubled() || is_irregular, is_exchanged) {
            (true, _) => (Parts::NONE, Parts::ALL),
            (false, true) => (OWNED, field.exchanged_parts()),
            (false, false) => (
                if traced.reads_neighbours() { reached() } else { own },
                if traced.is_written { own } else { Parts::NONE },
            ),
        };
        field.usage(reads, writes).access
    }
}
