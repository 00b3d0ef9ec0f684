//! Ghosts: copies of the particles near a rank's own, shifted across periodic faces.

use std::array::from_fn;
use std::panic::Location;
use std::rc::Rc;

use super::columns::{AnyColumn, ColumnOf, ErasedColumn, OpenColumn, SealedColumn};
use super::send_columns::{describe, send_columns};
use super::set::{GhostRun, Ghosts, Particles};
use super::shipping::{RowTarget, RowTransfer};
use super::space::{Split, Zone};
use crate::actors::device::{Buffer, Merger};
use crate::actors::geometry::{Bounds, bounds_of, union_of};
use crate::actors::kernel::Element;
use crate::base::{Result, Site, ensure, error};
use crate::remote::{Bulk, Combine};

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
        let columns = self.columns_to_send(&[columns, &[&self.ids]].concat());
        self.guarded(async move |set| {
            let action = format!("builds ghosts of {} within {cutoff:?}", set.label());
            let own = columns.as_ref().map_err(Clone::clone).and_then(|_| set.check_for_ghosts(cutoff));
            let counts = set.find_zones(&action, site, own, cutoff).await.and_then(|()| set.choose_ghosts());
            let columns = columns.unwrap_or_default();
            let action = format!("{action} with {}", describe(&columns));
            let counts = set.world().reserve_call(action, site).exchange(counts);
            set.expect_ghosts(cutoff, &counts.await?)?;
            let is_left = |column: &&Rc<dyn ErasedColumn>| !columns.iter().any(|other| Rc::ptr_eq(column, other));
            set.table.columns.iter().filter(is_left).for_each(|column| column.set_has_ghosts(false));
            set.copy_to_ghosts(site, &columns).await
        })
    }

    /// Updates the existing ghosts' positions, and their values in `columns`, from their particles.
    #[track_caller]
    pub fn refresh_ghosts(&mut self, columns: &[&dyn AnyColumn]) -> impl Future<Output = Result<()>> {
        let site = Location::caller();
        let columns = self.check_ghosts().and_then(|()| self.columns_to_send(columns));
        self.ghosts.is_refreshed = true;
        self.guarded(async move |set| set.copy_to_ghosts(site, &columns?).await)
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
        self.guarded(async move |set| {
            let stored = set.check_ghosts().and_then(|()| set.check_own(column))?;
            let mut view = None;
            let mut buffer = None;
            let values = if let Some(column) = column.on_host() {
                RowTarget::Host(view.insert(column.check_has_ghosts().and_then(|()| column.write_at(site))?))
            } else {
                let OpenColumn::Device(raw) = stored.open(site)? else { unreachable!("it is not on the host") };
                RowTarget::Device(buffer.insert(Buffer::new(raw)))
            };
            let action = &format!("merges {}", stored.about().label);
            let Ghosts { from: to, to: from, .. } = &set.ghosts;
            let received = set.row_exchange.send(RowTransfer { action, site, from, to }, values.to_read()).await?;
            received.merge(values, &to.rows, &how).await
        })
    }

    pub(super) fn check_ghosts(&self) -> Result<()> {
        if self.ghosts.version == self.table.version {
            return Ok(());
        }
        Err(error!(Invalid, "{} have no ghosts; call `build_ghosts` after each change of their rows", self.label()))
    }

    /// Returns the named columns and the positions, sorted by name so that all ranks pack them in the same order.
    fn columns_to_send(&self, named: &[&dyn AnyColumn]) -> Result<Vec<Rc<dyn ErasedColumn>>> {
        let mut columns = named.iter().map(|&column| self.check_own(column)).collect::<Result<Vec<_>>>()?;
        columns.push(self.positions.stored());
        columns.sort_by(|one, other| one.about().name.cmp(&other.about().name));
        columns.dedup_by(|one, other| Rc::ptr_eq(one, other));
        Ok(columns)
    }

    /// Checks that ghosts can be built, and returns the bounding box of this rank's particles.
    fn check_for_ghosts(&self, cutoff: f64) -> Result<Bounds<D>> {
        let world = self.world();
        let label = self.label();
        let images = self.space.images(cutoff);
        self.check_length("cutoff", cutoff)?;
        self.table.check_free()?;
        self.check_finite()?;
        ensure!(
            images <= MOST_IMAGES,
            Limit,
            "{label}: a cutoff of {cutoff:?} takes in {images:.1e} images of the box, and the most is {MOST_IMAGES}"
        );
        let fits = images * self.len() as f64 * BYTES_A_GHOST <= world.host().memory as f64;
        ensure!(fits, Memory, "{label}: the ghosts within {cutoff:?} do not fit in memory");
        let bounds = bounds_of(&self.positions.owned()?);
        let is_own = |at: [f64; D]| {
            (0..D).all(|axis| self.bounds()[axis].contains(&at[axis]))
                && (matches!(self.space.split, Split::Curve(_)) || self.space.owner(at) == world.rank())
        };
        if ![0, 1].into_iter().all(|corner| is_own(bounds.map(|ends| ends[corner]))) {
            self.check_positions(is_own, "which is outside its rank's part of the box; call `migrate` first")?;
        }
        Ok(bounds)
    }

    async fn find_zones(&mut self, action: &str, site: Site, own: Result<Bounds<D>>, cutoff: f64) -> Result<()> {
        let world = &self.row_exchange.world;
        let space = &self.space;
        let zones = &mut self.ghosts.zones;
        let mut gathered = Vec::new();
        if let Split::Curve(_) = space.split {
            let own = own.clone().map(|own| vec![Bulk::from(vec![own])]);
            gathered = world.reserve_call(action.into(), site).merge(own, Vec::combine).await?;
        }
        let region = |rank: usize| match &space.split {
            Split::Blocks(blocks) => blocks.region(&space.bounds, rank),
            Split::Curve(_) => Some(gathered[rank][0]).filter(|bounds: &Bounds<D>| bounds[0][0] <= bounds[0][1]),
        };
        let own = own?;
        let everything = gathered.iter().map(|bounds| bounds[0]).reduce(union_of).unwrap_or(space.bounds);
        self.ghosts.region = region(world.rank()).map(|region| space.covered(&region, &everything, cutoff));
        zones.clear();
        for rank in (0..world.size()).filter(|_| self.table.owned > 0) {
            region(rank).into_iter().for_each(|region| space.zones(&own, (rank, region), cutoff, zones));
        }
        zones.retain(|zone| (zone.rank, zone.image) != (world.rank(), [0; D]));
        Ok(())
    }

    fn choose_ghosts(&mut self) -> Result<Vec<Count>> {
        let Ghosts { zones, chosen, from, version, .. } = &mut self.ghosts;
        let positions = self.positions.owned()?;
        let mut counts = Vec::new();
        chosen.clear();
        for &Zone { rank, image, bounds } in &*zones {
            let is_within = |at: &[f64; D]| {
                (0..D).fold(true, |is, axis| is & (bounds[axis][0] <= at[axis]) & (at[axis] <= bounds[axis][1]))
            };
            self.row_exchange.world.poll();
            let before = chosen.len();
            chosen.extend(positions.iter().zip(0..).filter(|(at, _)| is_within(at)).map(|(_, row)| (rank, row)));
            let image = from_fn(|axis| image.get(axis).copied().unwrap_or(0));
            counts.extend((chosen.len() > before).then_some((rank, (image, chosen.len() - before))));
        }
        from.refill(chosen.iter().copied());
        *version = 0;
        Ok(counts)
    }

    fn expect_ghosts(&mut self, cutoff: f64, counts: &[Count]) -> Result<()> {
        let ghosts = &mut self.ghosts;
        let own = self.row_exchange.world.rank();
        let mut end = self.table.owned;
        ghosts.runs.clear();
        ghosts.runs.extend(counts.iter().map(|&(rank, (image, count))| {
            end += count;
            let is_ahead = (image, rank) > ([0; 3], own);
            GhostRun { rows: end - count..end, shift: self.space.shift(from_fn(|axis| image[axis])), is_ahead }
        }));
        let peer = |runs: &[Count]| (runs[0].0, runs.iter().map(|&(_, (_, count))| count).sum());
        ghosts.to.receive(counts.chunk_by(|one, other| one.0 == other.0).map(peer), self.table.owned);
        self.table.resize(self.table.owned, end)?;
        ghosts.version = self.table.version;
        ghosts.cutoff = cutoff;
        ghosts.is_refreshed = false;
        Ok(())
    }

    async fn copy_to_ghosts(&mut self, site: Site, columns: &[Rc<dyn ErasedColumn>]) -> Result<()> {
        let Ghosts { from, to, runs, .. } = &self.ghosts;
        let action = format!("refreshes the ghosts of {} with {}", self.label(), describe(columns));
        columns.iter().for_each(|column| column.set_has_ghosts(true));
        send_columns(&mut self.row_exchange, RowTransfer { action: &action, site, from, to }, columns).await?;
        let positions = &mut *self.positions.write_at(site)?;
        for GhostRun { rows, shift, .. } in runs.iter().filter(|run| run.shift != [0.0; D]) {
            positions[rows.clone()].iter_mut().for_each(|at| *at = from_fn(|axis| at[axis] + shift[axis]));
        }
        Ok(())
    }
}
