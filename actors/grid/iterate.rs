//! Running a kernel over a grid: exchange, interior, rim, and again.

use std::any::type_name;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use super::field::{self, CELLS_A_BREATH, HALO, OWNED};
use super::{Grid, exchange, handle};
use crate::actors::device::host::Sweep;
use crate::actors::device::{Cuboid, Kernel, Lease, Memory, Parts, Trace, Use};
use crate::error::{Result, error};
use crate::observe::{Activity, Site};

/// The rows that a tile reads at once should fit in this much cache.
const CACHE_BYTES: usize = 256 << 10;

/// A rim across the last axis is at least this wide, so that it too is computed in vectors.
const NARROWEST_RIM: usize = 16;

impl<const D: usize> Grid<D> {
    /// Runs a kernel once over all cells, after exchanging the halos that it reads. Every rank calls it.
    #[track_caller]
    pub fn apply<K: Kernel<D>>(&self, kernel: &K) -> impl Future<Output = Result<()>> {
        self.run(kernel, 1, Location::caller())
    }

    /// Runs a kernel `steps` times over all cells. Every rank calls it, with the same kernel and steps.
    ///
    /// Before each step the halos that the kernel reads are exchanged, while the cells that need none of them are
    /// computed. The rank's actors go on meanwhile. With 0 steps it only checks the kernel and takes its memory.
    #[track_caller]
    pub fn iterate<K: Kernel<D>>(&self, kernel: &K, steps: usize) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        async move {
            // Ranks that differ would wait for each other's halos for good.
            self.0.world.insist(format!("iterates `{}` on {} for {steps} steps", type_name::<K>(), self.0.label), site);
            self.run(kernel, steps, site).await
        }
    }

    async fn run<K: Kernel<D>>(&self, kernel: &K, steps: usize, site: Site) -> Result<()> {
        let (grid, trace) = (&self.0, Trace::of(kernel));
        let fields = fields_of(&trace, grid, type_name::<K>())?;
        let uses = fields.iter().zip(&trace.operands).map(|(field, traced)| {
            let halo = if traced.reads_neighbours() { HALO } else { Parts::NONE };
            let writes = if traced.is_written { Parts(OWNED.0 | halo.0) } else { halo };
            Use { doubled: traced.is_doubled(), ..field.usage(OWNED, writes) }
        });
        let lease = grid.engine.operate(uses.collect(), None).await?;
        let tiling = Tiling::new(grid, &trace);
        if let Some(gpu) = &grid.engine.gpu {
            return super::gpu::run(gpu, &lease, (&trace, &fields), &tiling, steps, site).await;
        }
        let mut run = Run {
            grid,
            fields: &fields,
            lease: &lease,
            sweep: Sweep::new(kernel, &trace, grid.world.simd()),
            unrested: 0,
        };
        let mut arrivals = Vec::new();
        for step in 0..steps {
            for (field, traced) in fields.iter().zip(&trace.operands) {
                if traced.reads_neighbours() && (step == 0 || traced.is_written) {
                    arrivals.push(exchange::start_under(&lease, field, traced.reads_corners, site).await?);
                }
            }
            run.compute(tiling.interior.clone(), tiling.tile).await;
            for arrival in arrivals.drain(..) {
                arrival.await?;
            }
            for side in &tiling.rim {
                run.compute(side.clone(), tiling.tile).await;
            }
            lease.flip();
        }
        Ok(())
    }
}

/// The fields of a trace, once it is checked that the kernel can run on them.
fn fields_of(trace: &Trace, grid: &Rc<handle::Core>, kernel: &str) -> Result<Vec<Rc<field::Core>>> {
    let fields = trace.operands.iter().map(|traced| {
        let Ok(field) = traced.owner.clone().downcast::<field::Core>() else {
            return Err(error!(Invalid, "the kernel `{kernel}` uses a buffer; run it with `Device::launch`"));
        };
        let (label, halo, reach) = (field.label(), field.description.halo[2], traced.reach.into_iter().max().unwrap_or(0));
        if !Rc::ptr_eq(&field.grid, grid) {
            Err(error!(Invalid, "the kernel `{kernel}` runs on {}, but uses {label}", grid.label))
        } else if reach > halo {
            Err(error!(Invalid, "the kernel `{kernel}` reads {label} at a distance of {reach}, but its halo is {halo}; build it with `.halo({reach})`"))
        } else if traced.is_read_after_write {
            Err(error!(Invalid, "the kernel `{kernel}` reads {label} after setting it; reads see the state before the step, so do them first"))
        } else {
            Ok(field)
        }
    });
    fields.collect()
}

/// A block cut into the cells that need no other rank's halo, and the rest.
pub(super) struct Tiling {
    pub interior: Cuboid,
    pub rim: Vec<Cuboid>,
    tile: [usize; 3],
}

impl Tiling {
    fn new(grid: &handle::Core, trace: &Trace) -> Self {
        let shape = grid.block.clone().map(|range| range.len());
        let (mut interior, mut rim) = (Cuboid::of_shape(shape), Vec::new());
        for axis in (0..3).filter(|&axis| grid.decomposition.is_split(axis)) {
            let reach = trace.operands.iter().map(|traced| traced.reach[axis]).max().unwrap_or(0);
            let width = if axis == 2 && reach > 0 { reach.max(NARROWEST_RIM) } else { reach } as isize;
            let length = shape[axis] as isize;
            let (low, high) = (width.min(length), (length - width).max(width.min(length)));
            rim.extend([interior.with(axis, 0..low), interior.with(axis, high..length)]);
            interior.0[axis] = low..high;
        }
        rim.retain(|side| !side.is_empty());

        let planes =
            trace.operands.iter().map(|traced| (2 * traced.reach[0] + 1 + usize::from(traced.is_doubled()), traced));
        let column_bytes: usize = planes.map(|(planes, traced)| planes * traced.element_size).sum();
        let length = shape[2].clamp(1, CELLS_A_BREATH);
        let rows = shape[1].clamp(1, (CACHE_BYTES / (length * column_bytes).max(1)).max(8));
        Self { interior, rim, tile: [(CELLS_A_BREATH / length / rows).max(1), rows, length] }
    }
}

struct Run<'a, K, const D: usize> {
    grid: &'a handle::Core,
    fields: &'a [Rc<field::Core>],
    lease: &'a Arc<Lease>,
    sweep: Sweep<'a, K, D>,
    /// Cells computed since the rank's actors last ran.
    unrested: usize,
}

impl<K: Kernel<D>, const D: usize> Run<'_, K, D> {
    async fn compute(&mut self, cells: Cuboid, tile: [usize; 3]) {
        let place =
            |field: &Rc<field::Core>| self.lease.placed(field.description.store.id, field.layout.origin, Memory::host);
        let operands: Vec<_> = self.fields.iter().map(place).collect();
        for tile in cells.tiles(tile) {
            if self.unrested >= CELLS_A_BREATH {
                self.unrested = 0;
                self.grid.world.node().breathe().await;
            }
            self.unrested += tile.shape().iter().product::<usize>();
            let home = &self.grid.world.node().home;
            let start = home.start_span();
            self.sweep.run(&operands, tile);
            home.end_span(start, Activity::Kernel, type_name::<K>());
        }
    }
}
