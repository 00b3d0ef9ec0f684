//! Verlet lists, whose pairs stay valid for many steps, and the forces between those pairs.

use std::array::from_fn;
use std::panic::Location;

use super::Pair;
use super::cell_list::CellList;
use crate::actors::particles::columns::{Column, SealedColumn};
use crate::actors::particles::handle::Particles;
use crate::actors::particles::set::check_length;
use crate::base::{Result, error};
use crate::observe::Activity;

/// A row and up to `WIDTH` of its neighbours. Unused entries of `seconds` are padded with `first`.
#[derive(Clone, Copy)]
struct Bundle {
    first: u32,
    seconds: [u32; WIDTH],
}

const WIDTH: usize = 4;
/// The number of bundles that pass through each stage of `add_forces` together.
const BATCH: usize = 32;
/// The rank polls for messages after this many bundles.
const BUNDLES_A_POLL: usize = 1 << 16;

/// A position or a force, padded to one SIMD vector.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Wide([f64; 4]);

/// Lists the pairs of particles closer than a cutoff, and stays valid until a particle has moved by half the *skin*.
///
/// Each pair is listed once, on one of the ranks. The list is for loops on the host; a kernel takes
/// [`Neighbours`](crate::Neighbours).
///
/// ```
/// use ranktor::VerletList;
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let mut atoms = Particles::builder("atoms", [0.0..9.0, 0.0..9.0]).periodic([true; 2]).build(&world)?;
///     let force = atoms.column::<[f64; 2]>("force")?;
///     if world.rank() == 0 {
///         atoms.push([0.25, 4.0])?;
///         atoms.push([8.75, 4.0])?;
///     }
///     let mut pairs = VerletList::new(1.0, 0.3);
///     if pairs.is_stale(&atoms).await? {
///         atoms.migrate().await?;
///         atoms.build_ghosts(pairs.reach(), &[]).await?;
///         pairs.build(&atoms)?;
///     } else {
///         atoms.refresh_ghosts(&[]).await?;
///     }
///     force.write_all()?.fill([0.0; 2]);
///     pairs.add_forces(&atoms, &force, |pair| 1.0 / pair.squared)?; // they repel with 1 / r
///     atoms.merge_ghosts(&force, Merge::Add).await?;
///     assert!(force.owned()?.iter().all(|force| force[0].abs() == 2.0));
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("VerletList within {cutoff:?}, with a skin of {skin:?}")]
pub struct VerletList<const D: usize> {
    cutoff: f64,
    skin: f64,
    cells: CellList<D>,
    bundles: Vec<Bundle>,
    /// The positions of the rank's own particles when the list was built.
    anchors: Vec<[f64; D]>,
    /// The position and the force of each row.
    rows: Vec<[Wide; 2]>,
}

impl<const D: usize> VerletList<D> {
    /// Creates a list that is not built yet.
    pub fn new(cutoff: f64, skin: f64) -> Self {
        let cells = CellList::new(cutoff + skin);
        Self { cutoff, skin, cells, bundles: Vec::new(), anchors: Vec::new(), rows: Vec::new() }
    }

    /// The cutoff plus the skin, which is the distance within which the list needs [ghosts](Particles::build_ghosts).
    pub fn reach(&self) -> f64 {
        self.cutoff + self.skin
    }

    /// Rebuilds the list, reusing its memory.
    #[track_caller]
    pub fn build(&mut self, particles: &Particles<D>) -> Result<()> {
        let world = particles.world();
        let label = particles.label();
        check_length(particles.label(), "cutoff", self.cutoff)?;
        if self.skin < 0.0 {
            return Err(error!(Invalid, "{label}: a skin of {:?} is below zero", self.skin));
        }
        let start = world.rank_state().handle.start_span();
        self.cells.build_layers(particles, 2)?;
        self.anchors.clear();
        self.anchors.extend_from_slice(&particles.positions.owned()?);
        let Self { cells, bundles, .. } = self;
        bundles.clear();
        world.simd().run(
            #[inline(always)]
            || {
                cells.for_each_list(particles, |first, seconds| {
                    let (whole, rest) = seconds.as_chunks();
                    bundles.extend(whole.iter().map(|&seconds| Bundle { first, seconds }));
                    let seconds = from_fn(|place| rest.get(place).copied().unwrap_or(first));
                    bundles.extend((!rest.is_empty()).then_some(Bundle { first, seconds }));
                })
            },
        );
        world.rank_state().handle.end_span(start, Activity::Kernel, format_args!("the pairs of {label}"));
        Ok(())
    }

    /// Whether the list could miss a pair, and has to be rebuilt: on some rank the rows have changed, or a particle has
    /// moved by half the skin. Every rank calls this method, and gets the same answer.
    #[track_caller]
    pub fn is_stale(&self, particles: &Particles<D>) -> impl Future<Output = Result<bool>> + use<D> {
        let most = 0.25 * self.skin * self.skin;
        let is_near = |(at, anchor): (&[f64; D], &[f64; D])| {
            (0..D).map(|axis| (at[axis] - anchor[axis]).powi(2)).sum::<f64>() <= most
        };
        let own = (particles.positions.owned())
            .map(|positions| !(self.cells.is_of(particles) && positions.iter().zip(&self.anchors).all(is_near)));
        let action = format!("checks the pairs of {}", particles.label());
        particles.world().reserve_call(action, Location::caller()).merge(own, |one, other| one | other)
    }

    /// Calls `each` with every listed pair that is now closer than the cutoff.
    #[track_caller]
    pub fn for_each_pair(&self, particles: &Particles<D>, mut each: impl FnMut(Pair<D>)) -> Result<()> {
        let positions = self.cells.check(particles).and(particles.positions.read())?;
        for bundles in self.bundles.chunks(BUNDLES_A_POLL) {
            for &Bundle { first, seconds } in bundles {
                let others = seconds.into_iter().filter(|&second| second != first);
                let pairs = others.map(|second| Pair::of(&positions, first as usize, second as usize));
                pairs.filter(|pair| pair.squared < self.cutoff * self.cutoff).for_each(&mut each);
            }
            particles.world().poll();
        }
        Ok(())
    }

    /// Adds a central force to both particles of each pair within the cutoff, in vectorised code.
    /// [Merge](Particles::merge_ghosts) the column afterwards.
    ///
    /// `strength` returns the repulsion divided by the distance, which is -U'(r) / r. It is also called for pairs
    /// beyond the cutoff and at zero distance, and those results are ignored.
    #[track_caller]
    pub fn add_forces(
        &mut self,
        particles: &Particles<D>,
        forces: &Column<[f64; D]>,
        strength: impl Fn(Pair<D>) -> f64,
    ) -> Result<()> {
        self.cells.check(particles).and(particles.shared.read()?.check_own(forces.stored()))?;
        let positions = particles.positions.read()?;
        let mut forces = forces.write_all()?;
        let world = particles.world();
        let squared = self.cutoff * self.cutoff;
        let start = world.rank_state().handle.start_span();
        let wide = |values: &[f64; D]| Wide(from_fn(|axis| values.get(axis).copied().unwrap_or(0.0)));
        self.rows.clear();
        self.rows.extend(positions.iter().zip(&*forces).map(|(position, force)| [wide(position), wide(force)]));
        for bundles in self.bundles.chunks(BUNDLES_A_POLL) {
            world.simd().run(
                #[inline(always)]
                || add_forces(bundles, &mut self.rows, squared, &strength),
            );
            world.poll();
        }
        forces.iter_mut().zip(&self.rows).for_each(|(force, [_, sum])| *force = from_fn(|axis| sum.0[axis]));
        let label = particles.label();
        world.rank_state().handle.end_span(start, Activity::Kernel, format_args!("the forces on {label}"));
        Ok(())
    }
}

/// Works in three stages (offsets, strengths, forces), so that the user's function runs in a plain loop over
/// consecutive numbers, which the compiler can vectorise.
#[inline(always)]
fn add_forces<const D: usize>(
    bundles: &[Bundle],
    rows: &mut [[Wide; 2]],
    cutoff: f64,
    strength: &impl Fn(Pair<D>) -> f64,
) {
    let mut offsets = [[Wide::default(); WIDTH]; BATCH];
    let mut numbers = [[0.0; WIDTH]; BATCH];
    for batch in bundles.chunks(BATCH) {
        for ((bundle, offsets), squares) in batch.iter().zip(&mut offsets).zip(&mut numbers) {
            let first = rows[bundle.first as usize][0].0;
            for lane in 0..WIDTH {
                let second = rows[bundle.seconds[lane] as usize][0].0;
                let offset: [f64; 4] = from_fn(|axis| first[axis] - second[axis]);
                offsets[lane] = Wide(offset);
                squares[lane] =
                    (offset[0] * offset[0] + offset[1] * offset[1]) + (offset[2] * offset[2] + offset[3] * offset[3]);
            }
        }
        for (place, number) in numbers.as_flattened_mut().iter_mut().enumerate() {
            let Bundle { first, seconds } = batch[(place / WIDTH).min(batch.len() - 1)];
            let first = first as usize;
            let second = seconds[place % WIDTH] as usize;
            let squared = *number;
            let offset = from_fn(|axis| offsets.as_flattened()[place].0[axis]);
            let strength = strength(Pair { first, second, offset, squared });
            *number = if (squared < cutoff) & (squared > 0.0) { strength } else { 0.0 };
        }
        for ((bundle, offsets), strengths) in batch.iter().zip(&offsets).zip(&numbers) {
            let mut total = [0.0; 4];
            for lane in 0..WIDTH {
                let force = offsets[lane].0.map(|x| x * strengths[lane]);
                let second = &mut rows[bundle.seconds[lane] as usize][1].0;
                *second = from_fn(|axis| second[axis] - force[axis]);
                total = from_fn(|axis| total[axis] + force[axis]);
            }
            let first = &mut rows[bundle.first as usize][1].0;
            *first = from_fn(|axis| first[axis] + total[axis]);
        }
    }
}
