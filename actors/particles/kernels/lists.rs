//! Brings the lists of a kernel up to date, and the ghosts of the columns that it reads from neighbours.
//!
//! A rank may have changed a column or its rows by itself, so the ranks first agree on what is out of date. A rebuild
//! changes the rows of its sets, which makes their other lists stale. It therefore takes along every list of the domain
//! that a kernel has used since the last rebuild.

use std::rc::Rc;

use itertools::Itertools;

use crate::actors::geometry::{Bounds, bounds_of, union_of};
use crate::actors::particles::columns::ErasedColumn;
use crate::actors::particles::handle::{Domain, alive};
use crate::actors::particles::neighbour_list::{ListSide, NeighbourList, Radius};
use crate::actors::particles::passes::{CurveKeys, Outside, extremes};
use crate::actors::particles::set::{ParticleSet, SharedSet};
use crate::actors::particles::space::Space;
use crate::base::{Result, Site, error};
use crate::observe::Activity;
use crate::rank::World;

/// The default skin, as a part of the largest distance between neighbours.
const SKIN: f64 = 0.1;
/// The rows are sorted by cells of which this many span the distance between neighbours.
const CELLS_PER_CUTOFF: f64 = 8.0;
/// The cells are no smaller than if the smallest radius were this part of the largest.
const FINEST: f64 = 1e-3;

/// A list that a kernel uses, with the columns that it reads from those neighbours.
pub(super) struct UsedList<const D: usize> {
    pub list: Rc<NeighbourList<D>>,
    pub columns: Vec<Rc<dyn ErasedColumn>>,
}

/// What is out of date for a list.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Needs {
    is_stale: bool,
    has_moved: bool,
    sends_spheres: bool,
    sends_columns: Vec<bool>,
}

impl Needs {
    fn merge(self, other: Self) -> Self {
        Self {
            is_stale: self.is_stale | other.is_stale,
            has_moved: self.has_moved | other.has_moved,
            sends_spheres: self.sends_spheres | other.sends_spheres,
            sends_columns: self.sends_columns.iter().zip(other.sends_columns).map(|(own, other)| own | other).collect(),
        }
    }
}

impl<const D: usize> UsedList<D> {
    async fn needs(&self, site: Site) -> Result<Needs> {
        let [is_stale, has_moved] = self.list.track(site).await?;
        let version = self.list.others().set.read()?.table.version;
        let is_outdated = |column: &Rc<dyn ErasedColumn>| {
            let (sent_version, changes) = column.about().sent.get();
            column.check_free().map(|()| sent_version != version || column.about().has_changed_since(changes))
        };
        let sends_columns = self.columns.iter().map(is_outdated).collect::<Result<_>>()?;
        Ok(Needs { is_stale, has_moved, sends_spheres: !self.list.is_sent.get(), sends_columns })
    }
}

/// How far the pairs of one list reach.
struct Reach {
    skin: f64,
    /// The distances up to which the smallest particles and the largest are listed.
    shortest: f64,
    longest: f64,
}

impl<const D: usize> Domain<D> {
    pub(super) async fn update_lists(
        &self,
        world: &World,
        (kernel, site): (&str, Site),
        used: &[UsedList<D>],
    ) -> Result<()> {
        used.iter().for_each(|used| used.list.is_used.set(true));
        let own = async {
            let mut needs = Vec::new();
            for used in used {
                needs.push(used.needs(site).await?);
            }
            Ok(needs)
        };
        let merge = |own: Vec<Needs>, other: Vec<Needs>| own.into_iter().zip(other).map(|(a, b)| a.merge(b)).collect();
        let own = own.await;
        let needs = world.reserve_call(format!("checks the neighbours for `{kernel}`"), site).merge(own, merge).await?;
        let mut is_stale = false;
        for (UsedList { list, .. }, needs) in used.iter().zip(&needs) {
            list.moves.update(|moves| moves + usize::from(needs.has_moved));
            is_stale |= needs.is_stale || list.every.is_some_and(|every| list.moves.get() >= every);
        }
        if is_stale {
            // The rare futures are boxed, since every run of a kernel would otherwise copy their states.
            Box::pin(self.rebuild(world, site)).await?;
        }
        for (UsedList { list, columns }, needs) in used.iter().zip(needs) {
            let outdated = columns.iter().zip(needs.sends_columns).filter(|&(_, is_outdated)| is_outdated || is_stale);
            let outdated = Vec::from_iter(outdated.map(|(column, _)| column.clone()));
            if is_stale || needs.sends_spheres || !outdated.is_empty() {
                list.refresh(site, outdated, is_stale || needs.sends_spheres).await?;
            }
            list.is_used.set(true);
        }
        Ok(())
    }

    async fn rebuild(&self, world: &World, site: Site) -> Result<()> {
        let lists = Vec::from_iter(alive(&self.lists).into_iter().filter(|list| list.is_used.replace(false)));
        lists.iter().for_each(|list| list.invalidate());
        let has = |list: &NeighbourList<D>, set| list.sides.iter().any(|side| Rc::ptr_eq(&side.set, set));
        let all_sets = alive(&self.sets);
        let sets = Vec::from_iter(all_sets.iter().filter(|&set| lists.iter().any(|list| has(list, set))));
        Box::pin(self.follow(world, site)).await?;
        for set in &sets {
            set.guarded(async |set| Box::pin(set.move_all(site, Ok(()), Outside::WrapsOrStays)).await).await?;
        }
        let reaches = reaches(world, site, &lists).await?;
        let reaches = || lists.iter().zip(&reaches);
        let mut bounds = Vec::new();
        for &set in &sets {
            let own = reaches().filter(|(list, _)| has(list, set));
            let shortest = own.fold(f64::INFINITY, |shortest, (_, reach)| shortest.min(reach.shortest));
            bounds.push(
                set.guarded(async |set| Box::pin(set.sort_along_curve(site, shortest / CELLS_PER_CUTOFF)).await).await,
            );
        }
        let wanted = bounds.iter().try_fold(bounds_of(&[]), |all, own| own.clone().map(|own| union_of(all, own)));
        for (&set, own) in sets.iter().zip(bounds) {
            let targeting = Vec::from_iter(reaches().filter(|(list, _)| Rc::ptr_eq(&list.others().set, set)));
            let Some(cutoff) = targeting.iter().map(|(_, reach)| reach.longest).reduce(f64::max) else { continue };
            let cutoff = cutoff + 8.0 * rounding(&self.space.borrow(), cutoff);
            let radii = targeting.iter().filter_map(|(list, _)| list.others().radii().cloned()).collect();
            Box::pin(create_ghosts(set, site, cutoff, radii, own.and_then(|own| Ok([own, wanted.clone()?])))).await?;
        }
        for (list, reach) in reaches() {
            let start = world.rank_state().handle.start_span();
            let rounding = rounding(&self.space.borrow(), reach.longest);
            Box::pin(list.build(site, reach.skin, rounding)).await?;
            list.reach.set(reach.longest);
            world.rank_state().handle.end_span(start, Activity::Kernel, &list.label);
        }
        Ok(())
    }
}

/// Bounds the error of an offset of up to this length. Only the periodic axes add to it, by their shifts and their
/// lattices.
fn rounding<const D: usize>(space: &Space<D>, length: f64) -> f64 {
    let periodic = (0..D).filter(|&axis| space.is_periodic(axis)).flat_map(|axis| space.bounds[axis]);
    8.0 * f64::EPSILON * (periodic.fold(0.0, |size, x| x.abs().max(size)) + length)
}

async fn create_ghosts<const D: usize>(
    set: &SharedSet<D>,
    site: Site,
    cutoff: f64,
    columns: Vec<Rc<dyn ErasedColumn>>,
    bounds: Result<[Bounds<D>; 2]>,
) -> Result<()> {
    set.guarded(async |set| set.create_ghosts(site, cutoff, columns, set.check_cutoff(cutoff).and(bounds)).await).await
}

/// Returns the least and the greatest radius of a side on this rank.
async fn own_radii<const D: usize>(side: &ListSide<D>, site: Site) -> Result<[f64; 2]> {
    let radii = match &side.radius {
        Radius::Fixed(radius) => return Ok([*radius; 2]),
        Radius::Column(radii) => radii,
    };
    let [[least, greatest]] = extremes(&side.set.read()?.table, &**radii, site).await?;
    match [least, greatest] {
        _ if least >= 0.0 && greatest < f64::INFINITY => Ok([least, greatest]),
        _ => {
            let radius = if least >= 0.0 { greatest } else { least };
            Err(error!(Invalid, "{} has a radius of {radius:?}, which is no length", radii.about().label))
        }
    }
}

/// Returns the same reaches on every rank.
async fn reaches<const D: usize>(world: &World, site: Site, lists: &[Rc<NeighbourList<D>>]) -> Result<Vec<Reach>> {
    let own = async {
        let mut radii = Vec::new();
        for list in lists {
            radii.extend([own_radii(&list.sides[0], site).await?, own_radii(list.others(), site).await?]);
        }
        Ok(radii)
    };
    let merge =
        |own: Vec<[f64; 2]>, other: Vec<[f64; 2]>| own.iter().zip(other).map(|(&a, b)| union_of([a], [b])[0]).collect();
    let own = own.await;
    let action = format!("rebuilds {}", lists.iter().map(|list| &list.label).join(" and "));
    let radii = world.reserve_call(action, site).merge(own, merge).await?;
    let reach = |(list, radii): (&Rc<NeighbourList<D>>, &[[f64; 2]])| {
        let largest = radii[0][1].max(0.0) + radii[1][1].max(0.0);
        let skin = list.chosen_skin.unwrap_or(SKIN * largest);
        let longest = ((largest + skin) * (1.0 + 1e-9)).max(f64::MIN_POSITIVE.sqrt());
        Reach { skin, shortest: (2.0 * radii[0][0].min(radii[1][0])).min(longest).max(FINEST * longest), longest }
    };
    Ok(lists.iter().zip(radii.chunks(2)).map(reach).collect())
}

impl<const D: usize> ParticleSet<D> {
    /// Sorts the rows, which have no ghosts, by cells of about this edge length. Returns their bounding box.
    async fn sort_along_curve(&mut self, site: Site, edge: f64) -> Result<Bounds<D>> {
        let bounds = self.own_bounds(site).await?;
        let rows = self.table.owned;
        let positions = self.positions.erased().on_device(site)?;
        let kernel = CurveKeys::new(positions.typed(), self.table.keys()?, &bounds, edge);
        self.table.device()?.run_rows(&kernel, 0..rows).await?;
        drop(positions);
        let order = self.table.sort_keys(kernel.bits()).await?;
        self.table.permute(site, &order, rows, rows..rows).await.map(|()| bounds)
    }
}
