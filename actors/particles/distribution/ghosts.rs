//! Ghosts: copies of the particles near a rank's own, shifted across periodic faces.

use std::array::from_fn;
use std::panic::Location;
use std::rc::Rc;

use super::migration::merge_bounds;
use super::send_columns::{describe, send_columns};
use crate::actors::device::{Merger, RawBuffer};
use crate::actors::geometry::Bounds;
use crate::actors::kernel::{Element, Reduction};
use crate::actors::particles::columns::{AnyColumn, ColumnOf, ErasedColumn, SealedColumn};
use crate::actors::particles::handle::Particles;
use crate::actors::particles::passes::{MarkZones, Outside, RunShifts, ShiftGhosts};
use crate::actors::particles::set::{GhostRun, Ghosts, ParticleSet, check_length};
use crate::actors::particles::shipping::{RowTarget, RowTransfer};
use crate::actors::particles::space::{Split, Zone};
use crate::base::{Result, Site, ensure};
use crate::remote::Bulk;

/// The most periodic images of one particle that a cutoff may include.
const MOST_IMAGES: f64 = 1e6;
/// A ghost takes at least this many bytes, with its part of the plan and the messages.
const BYTES_A_GHOST: f64 = 64.0;

/// A run of ghosts as it is announced: the peer's rank, the periodic image, and the number of ghosts.
type Count = (usize, ([i32; 3], usize));

impl<const D: usize> Particles<D> {
    /// Creates on this rank a ghost of every particle, or periodic image of one, within `cutoff` of the rank's own
    /// particles, and of some further away. The cutoff may be wider than a block or the box. [`Migrate`](Self::migrate)
    /// first.
    ///
    /// Only the positions, the ids and `columns` are sent. Reading the ghosts of another column is an error.
    #[track_caller]
    pub fn build_ghosts(&mut self, cutoff: f64, columns: &[&dyn AnyColumn]) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        let columns = Vec::from_iter(columns.iter().map(|column| column.stored()));
        self.shared.guarded(async move |set| {
            let own = async {
                set.check_cutoff(cutoff)?;
                set.check_settled(site).await?;
                set.own_bounds(site).await
            };
            let own = own.await;
            set.create_ghosts(site, cutoff, columns, own.map(|own| [own; 2])).await
        })
    }

    /// Updates the existing ghosts' positions, and their values in `columns`, from their particles.
    #[track_caller]
    pub fn refresh_ghosts(&mut self, columns: &[&dyn AnyColumn]) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        let mut columns = Vec::from_iter(columns.iter().map(|column| column.stored()));
        columns.push(self.positions.stored());
        self.shared.guarded(async move |set| {
            set.check_ghosts()?;
            set.copy_to_ghosts(site, &set.columns_to_send(columns)?, None).await
        })
    }

    /// Merges each ghost's value in a column into its particle's, in an order that depends only on the ghosts. The
    /// ghosts' values stay unchanged.
    #[track_caller]
    pub fn merge_ghosts<T: Element>(
        &mut self,
        column: &impl ColumnOf<T>,
        how: impl Merger<T>,
    ) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        self.shared.guarded(async move |set| {
            let stored = set.check_ghosts().and_then(|()| set.check_own(column.stored()))?;
            stored.check_has_ghosts()?;
            ensure!(!stored.about().is_read_only, Invalid, "{} cannot be changed", stored.about().label);
            let mut view = None;
            let mut lock = None;
            let mut buffer = None;
            let values = match column.serde_values(site) {
                Some(values) => RowTarget::Host(view.insert(values?)),
                None => RowTarget::Device(buffer.insert(lock.insert(stored.on_device(site)?).typed())),
            };
            stored.about().note_change();
            let action = &format!("merges {}", stored.about().label);
            let Ghosts { from: to, to: from, .. } = &set.ghosts;
            let received = set.row_exchange.send(RowTransfer { action, site, from, to }, values.to_read()).await?;
            received.merge(values, &to.rows, &how).await
        })
    }
}

impl<const D: usize> ParticleSet<D> {
    /// Sorts columns by name, so that all ranks pack them in the same order.
    pub fn columns_to_send(&self, named: Vec<Rc<dyn ErasedColumn>>) -> Result<Vec<Rc<dyn ErasedColumn>>> {
        let mut columns = named.into_iter().map(|column| self.check_own(column)).collect::<Result<Vec<_>>>()?;
        columns.sort_by(|one, other| one.about().name.cmp(&other.about().name));
        columns.dedup_by(|one, other| Rc::ptr_eq(one, other));
        Ok(columns)
    }

    /// Checks that ghosts can be built for a cutoff.
    pub fn check_cutoff(&self, cutoff: f64) -> Result<()> {
        let label = self.label();
        let images = self.space.borrow().images(cutoff);
        check_length(label, "cutoff", cutoff)?;
        self.table.check_free()?;
        ensure!(
            images <= MOST_IMAGES,
            Limit,
            "{label}: a cutoff of {cutoff:?} takes in {images:.1e} images of the box, and the most is {MOST_IMAGES}"
        );
        let fits = images * self.table.owned as f64 * BYTES_A_GHOST <= self.world().host().memory as f64;
        ensure!(fits, Memory, "{label}: the ghosts within {cutoff:?} do not fit in memory");
        Ok(())
    }

    /// Checks that all of this rank's particles are in its part of the box.
    async fn check_settled(&mut self, site: Site) -> Result<()> {
        let strays = self.find_strays(site, Outside::IsStray).await?;
        let space = self.space.borrow();
        let is_own = |at: [f64; D]| {
            at.iter().zip(space.bounds).all(|(x, [low, high])| (low..high).contains(x))
                && space.owner(at) == self.world().rank()
        };
        if strays.is_some_and(|strays| !strays.positions.iter().copied().all(is_own)) {
            self.check_positions(is_own, "which is outside its rank's part of the box; call `migrate` first")?;
        }
        Ok(())
    }

    /// Replaces the ghosts, and sends them the positions, the ids and these columns. The first bounds are those of this
    /// rank's particles, and the second those of all particles that need the ghosts here.
    pub async fn create_ghosts(
        &mut self,
        site: Site,
        cutoff: f64,
        mut columns: Vec<Rc<dyn ErasedColumn>>,
        bounds: Result<[Bounds<D>; 2]>,
    ) -> Result<()> {
        let action = format!("builds ghosts of {} within {cutoff:?}", self.label());
        columns.extend([self.positions.stored(), self.ids.stored()]);
        let columns = self.columns_to_send(columns);
        let bounds = columns.as_ref().map_err(Clone::clone).and(bounds);
        let counts = async {
            self.find_zones((&action, site), bounds, cutoff).await?;
            Box::pin(self.choose_ghosts(site)).await
        };
        let counts = counts.await;
        let columns = columns.unwrap_or_default();
        let action = format!("{action} with {}", describe(&columns));
        let counts = self.world().reserve_call(action, site).exchange(counts).await?;
        self.expect_ghosts(cutoff, &counts)?;
        let is_left = |column: &&Rc<dyn ErasedColumn>| !columns.iter().any(|other| Rc::ptr_eq(column, other));
        self.table.columns.iter().filter(is_left).for_each(|column| column.set_has_ghosts(false));
        Box::pin(self.copy_to_ghosts(site, &columns, None)).await?;
        self.ghosts.is_refreshed = false;
        Ok(())
    }

    /// A rank knows the blocks near it. The stretches of a curve have no simple shape, so each rank tells those near it
    /// where its particles are.
    async fn find_zones(
        &mut self,
        (action, site): (&str, Site),
        bounds: Result<[Bounds<D>; 2]>,
        cutoff: f64,
    ) -> Result<()> {
        let world = &self.row_exchange.world;
        let is_curve = matches!(self.space.borrow().split, Split::Curve(_));
        let mut everything = self.space.borrow().bounds;
        let mut requests = Vec::new();
        if is_curve {
            everything = merge_bounds(world, (action.into(), site), bounds.clone().map(|[own, _]| own)).await?;
            let [_, wanted] = bounds.clone()?;
            let near = self.space.borrow().ranks_near(&wanted, cutoff).into_iter();
            let outgoing = near.map(|rank| (rank, Bulk::from(vec![wanted])));
            requests = world.reserve_call(action.into(), site).exchange(Ok(outgoing)).await?;
        }
        let [own, wanted] = bounds?;
        let space = self.space.borrow();
        let (region, regions) = match &space.split {
            Split::Blocks(blocks) => {
                let near = space.ranks_near(&own, cutoff).into_iter();
                let regions = near.filter_map(|rank| Some((rank, space.with_outside(blocks, rank)?)));
                (blocks.region(&space.bounds, world.rank()), Vec::from_iter(regions))
            }
            Split::Curve(_) => {
                let regions = requests.iter().filter(|_| self.table.owned > 0).map(|(rank, region)| (*rank, region[0]));
                (Some(wanted).filter(|bounds| bounds[0][0] <= bounds[0][1]), regions.collect())
            }
        };
        self.ghosts.region = region.map(|region| space.covered(&region, &everything, cutoff));
        let zones = &mut self.ghosts.zones;
        zones.clear();
        regions.into_iter().for_each(|region| space.zones(&own, region, cutoff, zones));
        zones.retain(|zone| (zone.rank, zone.image) != (world.rank(), [0; D]));
        Ok(())
    }

    /// A kernel tests the rows against the zones. Only the numbers of the chosen rows come to the host, with their
    /// zones.
    async fn choose_ghosts(&mut self, site: Site) -> Result<Vec<Count>> {
        let Ghosts { zones, chosen, from, version, .. } = &mut self.ghosts;
        let table = &mut self.table;
        let positions = self.positions.erased().on_device(site)?;
        chosen.resize_with(chosen.len().max(zones.len()), Vec::new);
        chosen.iter_mut().for_each(Vec::clear);
        for (zones, chosen) in zones.chunks(MarkZones::<D>::MOST).zip(chosen.chunks_mut(MarkZones::<D>::MOST)) {
            let bounds = Vec::from_iter(zones.iter().map(|zone| zone.bounds));
            let kernel = MarkZones {
                positions: positions.typed(),
                keys: table.keys()?,
                zones: &bounds,
                marked: Reduction::new(),
            };
            table.device()?.run_rows(&kernel, 0..table.owned).await?;
            let (_, rows) = table.partition(kernel.marked.get() as usize).await?;
            let keys = table.view_last("marked keys", &kernel.keys, rows.len()).await?;
            for (&row, key) in rows.as_row().iter().zip(keys.as_row()) {
                let mut bits = key >> 1;
                while bits != 0 {
                    chosen[bits.trailing_zeros() as usize].push(row);
                    bits &= bits - 1;
                }
            }
        }
        let filled = zones.iter().zip(&*chosen).filter(|(_, rows)| !rows.is_empty());
        from.refill(filled.clone().flat_map(|(zone, rows)| rows.iter().map(|&row| (zone.rank, row))));
        *version = 0;
        let image = |zone: &Zone<D>| from_fn(|axis| zone.image.get(axis).copied().unwrap_or(0));
        Ok(filled.map(|(zone, rows)| (zone.rank, (image(zone), rows.len()))).collect())
    }

    fn expect_ghosts(&mut self, cutoff: f64, counts: &[Count]) -> Result<()> {
        let ghosts = &mut self.ghosts;
        let own = self.row_exchange.world.rank();
        let owned = self.table.owned;
        let mut end = owned;
        ghosts.runs.clear();
        ghosts.runs.extend(counts.iter().map(|&(rank, (image, count))| {
            end += count;
            GhostRun { rows: end - count..end, is_ahead: (image, rank) > ([0; 3], own) }
        }));
        let peer = |runs: &[Count]| (runs[0].0, runs.iter().map(|&(_, (_, count))| count).sum());
        ghosts.to.receive(counts.chunk_by(|one, other| one.0 == other.0).map(peer), owned);
        self.table.resize(owned, end)?;
        let space = self.space.borrow();
        let shifts = counts.iter().map(|&(_, (image, _))| space.shift(from_fn(|axis| image[axis])));
        let runs = ghosts.runs.iter().map(|run| run.rows.start).zip(shifts);
        let are_shifted = counts.iter().any(|&(_, (image, _))| image != [0; 3]);
        ghosts.shifts = are_shifted.then(|| RunShifts::new(&mut self.table.workspace, runs)).transpose()?;
        ghosts.version = self.table.version;
        ghosts.cutoff = cutoff;
        Ok(())
    }

    /// Sends columns from the particles to their ghosts, and `extra`, which is one more array with the same rows.
    pub async fn copy_to_ghosts(
        &mut self,
        site: Site,
        columns: &[Rc<dyn ErasedColumn>],
        extra: Option<&RawBuffer>,
    ) -> Result<()> {
        let Ghosts { from, to, .. } = &self.ghosts;
        let more = if extra.is_some() { " and a list's positions" } else { "" };
        let action = format!("refreshes the ghosts of {} with {}{more}", self.label(), describe(columns));
        columns.iter().for_each(|column| column.set_has_ghosts(true));
        send_columns(&mut self.row_exchange, RowTransfer { action: &action, site, from, to }, columns, extra).await?;
        for about in columns.iter().map(|column| column.about()) {
            about.sent.set((self.table.version, about.changes.get()));
        }
        let has_positions = columns.iter().any(|column| column.about().id == self.positions.id());
        self.ghosts.is_refreshed |= has_positions;
        if let Some(runs) = self.ghosts.shifts.as_ref().filter(|_| has_positions) {
            let positions = self.positions.erased().on_device(site)?;
            let kernel = ShiftGhosts::<D> { positions: positions.typed(), runs };
            self.table.device()?.run_rows(&kernel, self.table.owned..self.table.all).await?;
        }
        Ok(())
    }
}
