//! A list of neighbours on the device, and the buffers through which kernels find the offsets of its pairs.
//!
//! The rows are sorted along a Hilbert curve, and each *group* of 4 or 8 consecutive rows shares one list. A kernel
//! therefore reads each neighbour once for all lanes of a vector, with no gather, and masks the lanes that it is too
//! far from. The entries are sorted by id, so a particle meets its true neighbours in one order, whatever else is
//! listed.
//!
//! An offset must not depend on when the list was built either, although a particle may have been wrapped since.
//! Kernels read *spheres*, each of which is the image of its row's position that is nearest to its *anchor*, where the
//! row or the ghost was when the list was built. Along a periodic axis the positions and the box's length are first
//! rounded to one fixed-point lattice. Every image and every difference is then exact.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::columns::{ErasedColumn, SealedColumn};
use super::passes::Periodic;
use super::set::{ParticleSet, SharedSet};
use crate::actors::device::{Buffer, NeighbourSearch, ROWS_BETWEEN_YIELDS, RowPass, Workspace};
use crate::actors::kernel::{Binary, Lanes, Reduction, RowCursor, RowKernel, Value, for_each_index};
use crate::base::{Result, Site};

/// A first guess at the entries of a list, for each row.
const ENTRIES_PER_ROW: usize = 32;

/// The radius of each particle. Two are neighbours if their distance is below the sum of their radii.
#[derive(Clone)]
pub(super) enum Radius {
    Fixed(f64),
    Column(Rc<dyn ErasedColumn>),
}

/// One of the sets of a list.
pub(super) struct ListSide<const D: usize> {
    pub set: Rc<SharedSet<D>>,
    pub radius: Radius,
    /// The version of the set's table that the list was built for, or 0.
    version: Cell<u64>,
    /// The counts of changes of the positions and of the radii when the spheres were computed.
    seen: Cell<Option<[u64; 2]>>,
    buffers: RefCell<Workspace>,
}

pub(super) struct NeighbourList<const D: usize> {
    pub label: String,
    /// The set whose kernels use the list, and then that of the neighbours if it is another.
    pub sides: Vec<ListSide<D>>,
    pub chosen_skin: Option<f64>,
    /// If set, the list is rebuilt after this many moves, and not when it could miss a pair.
    pub every: Option<usize>,
    /// Whether a kernel has used the list since the last rebuild of its domain.
    pub is_used: Cell<bool>,
    /// Whether the ghosts' spheres are those of their owners.
    pub is_sent: Cell<bool>,
    /// The longest distance at which a pair is listed.
    pub reach: Cell<f64>,
    /// How far a particle may move before a pair could be missed.
    pub allowed_move: Cell<f64>,
    pub moves: Cell<usize>,
    pub entries: Cell<usize>,
    pub buffers: RefCell<Workspace>,
}

/// The fixed-point lattice of a periodic axis. It has the bits for the images in the box and on either side of it.
#[derive(Clone, Copy)]
struct Lattice {
    spacing: f64,
    length: f64,
}

impl Lattice {
    fn of<const D: usize>(periodic: &Periodic<D>) -> [Option<Self>; D] {
        std::array::from_fn(|axis| {
            let [low, high] = periodic.bounds[axis];
            let largest = (low.abs().max(high.abs()) + 1.5 * (high - low)).min(f64::MAX);
            let spacing = (largest - largest.next_down()).max(f64::MIN_POSITIVE);
            periodic.axes[axis].then(|| Self { spacing, length: ((high - low) / spacing).round() * spacing })
        })
    }

    #[inline(always)]
    fn round<L: Lanes>(self, x: Value<f64, L>) -> Value<f64, L> {
        (x * (1.0 / self.spacing) + 0.5).floor() * self.spacing
    }

    #[inline(always)]
    fn image_near<L: Lanes>(self, x: Value<f64, L>, anchor: Value<f64, L>) -> Value<f64, L> {
        x + ((anchor - x) * (1.0 / self.length) + 0.5).floor() * self.length
    }
}

/// Computes the spheres of rows from their columns.
struct Spheres<const D: usize> {
    positions: Buffer<[f64; D]>,
    radii: Option<Buffer<f64>>,
    fixed_radius: f64,
}

impl<const D: usize> Spheres<D> {
    #[inline(always)]
    fn at<C: RowCursor>(&self, cursor: &C, position: [Value<f64, C::Lanes>; D]) -> [Value<f64, C::Lanes>; 4] {
        let mut sphere = [Value::from(0.0); 4];
        for_each_index!(axis in ..D { sphere[axis] = position[axis] });
        sphere[3] = match &self.radii {
            Some(radii) => cursor.load::<f64>(radii),
            None => self.fixed_radius.into(),
        };
        sphere
    }
}

struct SetAnchors<const D: usize>(Spheres<D>, Buffer<[f64; 4]>);

impl<const D: usize> RowKernel for SetAnchors<D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        cursor.store::<[f64; 4]>(&self.1, self.0.at(cursor, cursor.load::<[f64; D]>(&self.0.positions)));
    }
}

/// Wraps the positions of a rank's own rows, and sets their spheres.
struct Track<const D: usize> {
    columns: Spheres<D>,
    images: Images<D>,
    periodic: Periodic<D>,
    /// How much of the skin a particle has used at most, by moving and by growing. It is NaN for an invalid sphere.
    used_skin: Reduction<f64>,
}

impl<const D: usize> RowKernel for Track<D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        let position = self.periodic.wrap(cursor.load::<[f64; D]>(&self.columns.positions));
        cursor.store::<[f64; D]>(&self.columns.positions, position);
        let mut sphere = self.columns.at(cursor, position);
        let anchor = cursor.load::<[f64; 4]>(&self.images.anchors);
        let mut squared = Value::from(0.0);
        for_each_index!(axis in ..D {
            if let Some(lattice) = self.images.lattices[axis] {
                sphere[axis] = lattice.image_near(lattice.round(sphere[axis]), anchor[axis]);
            }
            squared += (sphere[axis] - anchor[axis]).powi(2);
        });
        cursor.store::<[f64; 4]>(&self.images.spheres, sphere);
        let used = squared.sqrt() + (sphere[3] - anchor[3]);
        cursor.reduce(&self.used_skin, Binary::Greatest, sphere[3].lt(0.0).select(f64::NAN, used));
    }
}

/// As a kernel, this moves the spheres that ghosts have received from their owners to the ghosts' own images.
struct Images<const D: usize> {
    anchors: Buffer<[f64; 4]>,
    spheres: Buffer<[f64; 4]>,
    lattices: [Option<Lattice>; D],
}

impl<const D: usize> RowKernel for Images<D> {
    #[inline(always)]
    fn apply(&self, cursor: &impl RowCursor) {
        let mut sphere = cursor.load::<[f64; 4]>(&self.spheres);
        let anchor = cursor.load::<[f64; 4]>(&self.anchors);
        for_each_index!(axis in ..D {
            if let Some(lattice) = self.lattices[axis] {
                sphere[axis] = lattice.image_near(sphere[axis], anchor[axis]);
            }
        });
        cursor.store::<[f64; 4]>(&self.spheres, sphere);
    }
}

impl<const D: usize> ListSide<D> {
    pub fn new(set: Rc<SharedSet<D>>, radius: Radius, buffers: Workspace) -> Self {
        Self { set, radius, version: Cell::new(0), seen: Cell::new(None), buffers: RefCell::new(buffers) }
    }

    pub fn radii(&self) -> Option<&Rc<dyn ErasedColumn>> {
        if let Radius::Column(radii) = &self.radius { Some(radii) } else { None }
    }

    pub fn spheres(&self, rows: usize) -> Result<Buffer<[f64; 4]>> {
        self.buffers.borrow_mut().buffer("spheres", rows)
    }

    fn anchors(&self, rows: usize) -> Result<Buffer<[f64; 4]>> {
        self.buffers.borrow_mut().buffer("anchors", rows)
    }

    fn images(&self, set: &ParticleSet<D>, rows: usize) -> Result<Images<D>> {
        let lattices = Lattice::of(&Periodic::of(&set.space.borrow()));
        Ok(Images { anchors: self.anchors(rows)?, spheres: self.spheres(rows)?, lattices })
    }

    /// Runs a kernel over the first rows of the set, while its positions and radii are locked.
    async fn run<K: RowKernel>(
        &self,
        (set, site): (&ParticleSet<D>, Site),
        rows: usize,
        kernel: impl FnOnce(Spheres<D>) -> K,
    ) -> Result<K> {
        let positions = set.positions.erased().on_device(site)?;
        let radii = self.radii().map(|radii| radii.on_device(site)).transpose()?;
        let kernel = kernel(Spheres {
            positions: positions.typed(),
            radii: radii.as_ref().map(|radii| Buffer::new(radii.buffer.with_length(rows))),
            fixed_radius: if let Radius::Fixed(radius) = self.radius { radius } else { 0.0 },
        });
        set.table.device()?.run_rows(&kernel, 0..rows).await.map(|_| kernel)
    }

    /// Updates the spheres of the set's own rows if they may have changed, and then returns the skin that they have
    /// used.
    async fn track(&self, site: Site) -> Result<Option<f64>> {
        let set = self.set.read()?;
        let positions = set.positions.stored();
        let columns = [&positions, self.radii().unwrap_or(&positions)].map(|column| column.about());
        if self.seen.get().is_some_and(|seen| !(0..2).any(|number| columns[number].has_changed_since(seen[number]))) {
            return Ok(None);
        }
        let images = self.images(&set, set.table.owned)?;
        let periodic = Periodic::of(&set.space.borrow());
        let track = |columns| Track { columns, images, periodic, used_skin: Reduction::new() };
        let used = self.run((&set, site), set.table.owned, track).await?.used_skin.get();
        self.seen.set(Some(columns.map(|column| column.changes.get())));
        Ok(Some(used))
    }
}

impl<const D: usize> NeighbourList<D> {
    /// The side that has the neighbours.
    pub fn others(&self) -> &ListSide<D> {
        &self.sides[self.sides.len() - 1]
    }

    pub fn spans(&self, groups: usize) -> Result<Buffer<[u64; 2]>> {
        self.buffers.borrow_mut().buffer("spans", groups)
    }

    pub fn entries(&self) -> Result<Buffer<u32>> {
        self.buffers.borrow_mut().buffer("entries", self.entries.get())
    }

    /// Makes the list stale, until it is built again.
    pub fn invalidate(&self) {
        self.sides.iter().for_each(|side| side.version.set(0));
    }

    /// Updates this rank's own spheres. Returns whether the list is stale on this rank, and whether a particle has
    /// moved.
    pub async fn track(&self, site: Site) -> Result<[bool; 2]> {
        for side in &self.sides {
            if side.set.read()?.table.version != side.version.get() {
                return Ok([true, false]);
            }
        }
        let allowed = if self.every.is_some() { f64::MAX } else { self.allowed_move.get() };
        let mut has_moved = false;
        for side in &self.sides {
            let Some(used) = side.track(site).await? else { continue };
            has_moved = true;
            self.is_sent.set(self.is_sent.get() && !std::ptr::eq(side, self.others()));
            if used > allowed || used.is_nan() {
                self.invalidate();
                return Ok([true; 2]);
            }
        }
        Ok([false, has_moved])
    }

    /// Sends these columns of the neighbours' set to its ghosts, and the spheres too if `with_spheres` is set.
    pub async fn refresh(&self, site: Site, columns: Vec<Rc<dyn ErasedColumn>>, with_spheres: bool) -> Result<()> {
        let side = self.others();
        let refresh = async |set: &mut ParticleSet<D>| {
            let images = side.images(set, set.table.all)?;
            let spheres = with_spheres.then_some(&*images.spheres.raw);
            set.copy_to_ghosts(site, &set.columns_to_send(columns)?, spheres).await?;
            if with_spheres && set.ghosts.shifts.is_some() {
                set.table.device()?.run_rows(&images, set.table.owned..set.table.all).await?;
            }
            self.is_sent.update(|is_sent| is_sent || with_spheres);
            Ok(())
        };
        side.set.guarded(refresh).await
    }

    /// Builds the list from sorted rows and fresh ghosts. `rounding` bounds the error of a position.
    pub async fn build(&self, site: Site, skin: f64, rounding: f64) -> Result<()> {
        let margin = skin + 8.0 * rounding;
        let own_set = self.sides[0].set.read()?;
        let other_set = self.others().set.read()?;
        let own = own_set.table.owned;
        let others = other_set.table.all;
        for (side, (set, rows)) in self.sides.iter().rev().zip([(&other_set, others), (&own_set, own)]) {
            let anchors = side.anchors(rows)?;
            side.run((set, site), rows, |columns| SetAnchors(columns, anchors)).await?;
            side.seen.set(None);
            side.track(site).await?;
        }
        let device = own_set.table.device()?;
        let properties = device.backend().properties();
        let group_rows = properties.group_rows;
        let groups = own.div_ceil(group_rows);
        let spheres = [self.sides[0].anchors(own)?, self.others().anchors(others)?];
        let tree = self.buffers.borrow_mut().buffer::<u8>("tree", RowPass::tree_bytes(others))?;
        let total = self.buffers.borrow_mut().scalar::<u64>("total")?;
        let spans = self.spans(groups)?;
        let ids = other_set.ids.erased().on_device(site)?;
        device.run_passes(&[(RowPass::BuildTree { count: others }, vec![&spheres[1].raw, &tree.raw])]).await?;
        let piece = if properties.blocks_thread { ROWS_BETWEEN_YIELDS / 4 / group_rows } else { usize::MAX };
        self.entries.update(|entries| if entries == 0 { ENTRIES_PER_ROW * own } else { entries });
        loop {
            let entries = self.entries()?;
            let capacity = entries.len();
            total.clear();
            for first in (0..groups).step_by(piece) {
                let groups = first..groups.min(first.saturating_add(piece));
                let search = NeighbourSearch { own, others, group_rows, groups, margin, capacity };
                let operands =
                    [&*spheres[0].raw, &spheres[1].raw, &ids.buffer, &tree.raw, &spans.raw, &entries.raw, &total.raw];
                device.run_passes(&[(RowPass::ListNeighbours(search), operands.into())]).await?;
            }
            let needed = total.read(..).await?[0] as usize;
            if needed <= capacity {
                break;
            }
            self.entries.set(needed.saturating_add(needed / 4));
        }
        self.sides[0].version.set(own_set.table.version);
        self.others().version.set(other_set.table.version);
        self.allowed_move.set(skin / 2.0 + rounding);
        self.moves.set(0);
        self.is_sent.set(false);
        Ok(())
    }
}
