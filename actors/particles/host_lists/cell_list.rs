//! Neighbour search with a cell list.

use std::ops::Range;

use super::Pair;
use crate::actors::geometry::Bounds;
use crate::actors::geometry::three_axes;
use crate::actors::particles::bins::{Bins, CellLattice, REACH};
use crate::actors::particles::handle::Particles;
use crate::actors::particles::set::check_length;
use crate::base::{Result, ensure, error};

/// Cells are this much wider than necessary, so that rounding cannot put neighbours more than `REACH` cells apart.
const MARGIN: f64 = 1.0 + 1e-6;
/// The rank polls for messages after about this many particles.
const ROWS_A_POLL: usize = 1 << 13;

/// Some of a rank's particles in bins, with their positions in that order.
#[derive(Default)]
struct Layer {
    bins: Bins,
    coordinates: [Vec<f64>; 3],
}

impl Layer {
    /// Writes the rows within the cutoff to `found`, which must be long enough, and returns their number.
    #[inline(always)]
    fn sift(&self, places: Range<usize>, centre: [f64; 3], squared: f64, found: &mut [u32]) -> usize {
        let [x, y, z] = self.coordinates.each_ref().map(|along| &along[places.clone()]);
        let mut count = 0;
        for (((&row, x), y), z) in self.bins.rows[places].iter().zip(x).zip(y).zip(z) {
            let offset = [centre[0] - x, centre[1] - y, centre[2] - z];
            found[count] = row;
            count += usize::from(offset[0] * offset[0] + offset[1] * offset[1] + offset[2] * offset[2] < squared);
        }
        count
    }

    #[inline(always)]
    fn point(&self, place: usize) -> [f64; 3] {
        self.coordinates.each_ref().map(|along| along[place])
    }
}

/// Finds the particles closer than a cutoff to each other, or to a point, by their positions when the list was built.
///
/// Building the list is cheap, and reuses its memory. To use the same pairs for many steps, take a
/// [`VerletList`](crate::VerletList).
///
/// ```
/// use ranktor::CellList;
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let mut beads = Particles::builder("beads", [0.0..100.0]).periodic([true]).build(&world)?;
///     for place in (world.rank()..100).step_by(world.size()) {
///         beads.push([place as f64])?;
///     }
///     beads.migrate().await?;
///     beads.build_ghosts(2.5, &[]).await?;
///     let mut cells = CellList::new(2.5);
///     let mut pairs = 0;
///     cells.build(&beads)?;
///     cells.for_each_pair(&beads, |_| pairs += 1)?;
///     assert_eq!(world.all_reduce(pairs, |a, b| a + b).await?, 200);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("CellList within {cutoff:?}")]
pub struct CellList<const D: usize> {
    cutoff: f64,
    /// The version of the column table that the list was built for, or 0 before the first build.
    version: u64,
    /// The region in which this rank has all neighbours of any point.
    covered: Option<Bounds<D>>,
    lattice: CellLattice,
    /// The rank's own particles, the ghosts that are ahead (see `GhostRun::is_ahead`), and the other ghosts.
    layers: [Layer; 3],
}

impl<const D: usize> CellList<D> {
    /// Creates a list that is not built yet.
    pub fn new(cutoff: f64) -> Self {
        Self { cutoff, version: 0, covered: None, lattice: CellLattice::default(), layers: Default::default() }
    }

    /// Bins a rank's particles and their ghosts, which must have been [built](Particles::build_ghosts) for at least
    /// this cutoff.
    #[track_caller]
    pub fn build(&mut self, particles: &Particles<D>) -> Result<()> {
        self.build_layers(particles, 3)
    }

    #[track_caller]
    pub(super) fn build_layers(&mut self, particles: &Particles<D>, count: usize) -> Result<()> {
        let cutoff = self.cutoff;
        let set = particles.shared.read()?;
        let ghosts = &set.ghosts;
        check_length(particles.label(), "cutoff", cutoff)?;
        set.check_ghosts()?;
        set.check_finite()?;
        let label = particles.label();
        let built = ghosts.cutoff;
        ensure!(cutoff <= built, Invalid, "{label} have ghosts within {built:?}, and this list needs {cutoff:?}");
        let positions = particles.positions.read()?;
        let simd = particles.world().simd();
        self.lattice = CellLattice::over(&positions, cutoff * MARGIN / REACH as f64);
        for (number, Layer { bins, coordinates }) in self.layers[..count].iter_mut().enumerate() {
            let runs = ghosts.runs.iter().filter(|run| number == if run.is_ahead { 1 } else { 2 });
            let rows = (0..if number == 0 { particles.len() } else { 0 }).chain(runs.flat_map(|run| run.rows.clone()));
            bins.refill(&self.lattice, &positions, rows, simd);
            for (axis, along) in coordinates.iter_mut().enumerate() {
                along.clear();
                along.extend(bins.rows.iter().map(|&row| three_axes(positions[row as usize], 0.0)[axis]));
            }
        }
        let spare = (ghosts.cutoff - cutoff) / if ghosts.is_refreshed { 2.0 } else { 1.0 };
        self.covered = ghosts.region.map(|region| region.map(|[low, high]| [low - spare, high + spare]));
        self.version = set.table.version;
        Ok(())
    }

    pub(super) fn is_of(&self, particles: &Particles<D>) -> bool {
        particles.shared.read().is_ok_and(|set| set.table.version == self.version)
    }

    pub(super) fn check(&self, particles: &Particles<D>) -> Result<()> {
        if self.is_of(particles) {
            return Ok(());
        }
        Err(error!(Invalid, "this neighbour list is not of the present rows of {}; `build` it", particles.label()))
    }

    /// Calls `each` with every row within the cutoff of a point, ghosts included.
    ///
    /// The call then fails unless this rank is sure to have all the point's neighbours. That holds for any point in the
    /// rank's block, or after [`balance`](Particles::balance) within the bounds of its own particles. Ghosts that were
    /// built for a longer cutoff than the list's widen that region by the difference, or by half of it once they are
    /// refreshed.
    pub fn for_each_near(&self, point: [f64; D], mut each: impl FnMut(usize)) -> Result<()> {
        ensure!(self.version != 0, Invalid, "this neighbour list is not built; `build` it");
        let centre = three_axes(point, 0.0);
        let squared = self.cutoff * self.cutoff;
        for layer in self.layers.iter().filter(|layer| !layer.bins.rows.is_empty()) {
            let is_near = |&place: &usize| layer.sift(place..place + 1, centre, squared, &mut [0]) == 1;
            self.lattice.around(self.lattice.cell(centre), false, |bins| {
                layer.bins.places(bins).filter(is_near).for_each(|place| each(layer.bins.rows[place] as usize));
            });
        }
        match self.covered {
            Some(covered) if point.iter().zip(covered).all(|(x, [low, high])| (low..=high).contains(x)) => Ok(()),
            covered => Err(error!(
                Invalid,
                "{point:?} may have neighbours of which this rank has no ghosts, since it covers {}; ask the rank that \
                 owns the point, or build the ghosts for a longer cutoff",
                covered.map_or("no region".into(), |covered| format!("only {covered:?}"))
            )),
        }
    }

    /// Calls `each` once for every pair, on one of the ranks. Whatever `each` adds to a ghost has to be
    /// [merged](Particles::merge_ghosts).
    #[track_caller]
    pub fn for_each_pair(&self, particles: &Particles<D>, mut each: impl FnMut(Pair<D>)) -> Result<()> {
        let positions = self.check(particles).and(particles.positions.read())?;
        self.for_each_list(particles, |first, seconds| {
            seconds.iter().for_each(|&second| each(Pair::of(&positions, first as usize, second as usize)))
        });
        Ok(())
    }

    /// Calls `each` with every owned row and its half neighbour list: the second rows of the pairs where it is first.
    #[inline(always)]
    pub(super) fn for_each_list(&self, particles: &Particles<D>, mut each: impl FnMut(u32, &[u32])) {
        let [own, ahead, _] = &self.layers;
        let squared = self.cutoff * self.cutoff;
        let mut runs = Vec::new();
        let mut found = Vec::new();
        let mut place = 0;
        while place < own.bins.rows.len() {
            let cell = self.lattice.cell(own.point(place));
            let end = own.bins.places(self.lattice.bin(cell)..self.lattice.bin(cell) + 1).end;
            runs.clear();
            for (layer, after) in [(own, true), (ahead, false)] {
                self.lattice.around(cell, after, |bins| {
                    runs.extend(Some((layer, layer.bins.places(bins))).filter(|(_, places)| !places.is_empty()))
                });
            }
            let most = end - place + runs.iter().map(|(_, places)| places.len()).sum::<usize>();
            found.resize(most.max(found.len()), 0);
            for first in place..end {
                let centre = own.point(first);
                let mut count = own.sift(first + 1..end, centre, squared, &mut found);
                for (layer, places) in &runs {
                    count += layer.sift(places.clone(), centre, squared, &mut found[count..]);
                }
                each(own.bins.rows[first], &found[..count]);
            }
            if place / ROWS_A_POLL < end / ROWS_A_POLL {
                particles.world().poll();
            }
            place = end;
        }
    }
}
