//! The public Fourier transform, which runs the stages.

use std::array::from_fn;
use std::panic::Location;
use std::rc::Rc;

use futures_util::future::try_join_all;
use rustfft::FftDirection;
use tokio::sync::Mutex;

use super::lines::{LineTransform, line_transform};
use super::pass::{LineShape, Pass, Tiles};
use super::spectrum::{Signal, Spectrum};
use super::stages::{Stage, stages};
use super::tile::{Piece, Source, Target, packed, packed_mut};
use super::transpose::{ChunkPlan, Staging, plan_transpose};
use crate::actors::exchange::ExchangeHandle;
use crate::actors::geometry::{CellBox, user_axes};
use crate::actors::grid::{DerivedGrid, Field, Grid};
use crate::actors::kernel::Float;
use crate::base::{Rank, Result, Site, ensure, fingerprint};

/// The longest axis. A line and its twiddle factors then take about 10 GB.
const LONGEST: usize = 1 << 26;

/// The discrete Fourier transform of fields over all axes, with numpy's conventions: the forward transform has the
/// kernel `exp(-2 pi i j k / n)`, and the inverse divides by the number of cells. The axes may have any lengths.
///
/// The lines are transformed on the host, so fields on a GPU are copied there and back. The bits are the same on any
/// ranks and instruction set.
///
/// ```
/// use ranktor::prelude::*;
/// use ranktor::{Fft, Spectrum};
///
/// struct Differentiate(Spectrum<f64, 2>);
///
/// impl Kernel<2> for Differentiate {
///     #[inline(always)]
///     fn apply(&self, c: &mut impl Cell<2>) {
///         let [re, im] = c.get(&self.0, [0, 0]);
///         let [k, _] = self.0.wave_numbers(c);
///         c.set(&self.0, [-k * im, k * re]);
///     }
/// }
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("torus", [30, 7]).periodic([true; 2]).build(&world)?;
///     let u = grid.field::<f64>("u").build()?;
///     u.fill(|[x, _]| (3.0 * std::f64::consts::TAU * x as f64 / 30.0).sin()).await?;
///     let fft = Fft::real(&grid)?;
///     let spectrum = fft.spectrum("u")?;
///     fft.forward(&u, &spectrum).await?;
///     spectrum.grid().apply(&Differentiate(spectrum.clone())).await?;
///     fft.inverse(&spectrum, &u).await?;
///     assert!((u.max().await? - 3.0).abs() < 1e-12);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("the Fourier transform on {}", grid.0.label)]
pub struct Fft<T, const D: usize> {
    grid: Grid<D>,
    spectral: Grid<D>,
    is_real: bool,
    exchange: ExchangeHandle,
    /// The lock keeps two transforms from sharing the buffers.
    state: Mutex<State<T>>,
}

struct State<T> {
    /// The forward transform, and the inverse one.
    directions: [Direction<T>; 2],
    workspace: Workspace<T>,
    spare: Vec<Staging>,
}

struct Direction<T> {
    stages: Vec<Stage>,
    /// The transposes between the stages.
    transposes: Vec<Vec<ChunkPlan>>,
    /// The transform of each axis, once this rank has needed it.
    lines: [Option<Box<dyn LineTransform<T>>>; 3],
}

#[derive_where::derive_where(Default)]
struct Workspace<T> {
    tiles: Tiles<T>,
    /// The values between the two passes of a stage, for one plane.
    plane: Vec<T>,
}

impl<T: Float, const D: usize> Fft<T, D> {
    /// Plans the complex transform, numpy's `fftn`, without waiting for the other ranks. Every rank creates its solvers
    /// on a grid in the same order.
    pub fn new(grid: &Grid<D>) -> Result<Self> {
        Self::plan(grid, false)
    }

    /// Plans the real transform, numpy's `rfftn`. Its spectra leave out the negative wave numbers of the last axis, so
    /// it takes half the time and memory.
    pub fn real(grid: &Grid<D>) -> Result<Self> {
        Self::plan(grid, true)
    }

    fn plan(grid: &Grid<D>, is_real: bool) -> Result<Self> {
        let fits = grid.size().iter().all(|&length| length <= LONGEST);
        ensure!(fits, Limit, "{grid:?}: the axes of a Fourier transform may have {LONGEST} cells at most");
        let forward = stages(&grid.0.decomposition, D, is_real);
        let inverse = forward.iter().rev().map(Stage::inverted).collect();
        let last = &forward.last().expect("there is a stage").after.decomposition;
        let builder = Grid::builder("the spectrum", user_axes(&last.size())).cuts(user_axes(&last.cuts()));
        let spectral = DerivedGrid { builder, finer: None }.build_for_solver(&grid.unused_number(), grid)?;
        let directions = [forward, inverse].map(|stages: Vec<Stage>| {
            let plan = |pair: &[Stage]| plan_transpose(&pair[0], &pair[1], Rank(grid.0.world.rank()), size_of::<T>());
            Direction { transposes: stages.windows(2).map(plan).collect(), stages, lines: Default::default() }
        });
        let state = Mutex::new(State { directions, workspace: Workspace::default(), spare: Vec::new() });
        let exchange = ExchangeHandle::of(grid.0.world.rank_state());
        Ok(Self { grid: grid.clone(), spectral, is_real, exchange, state })
    }

    /// Builds a spectrum for this transform, which is zero at first. Its two fields have no halo.
    pub fn spectrum(&self, name: &str) -> Result<Spectrum<T, D>> {
        let lengths = self.grid.size();
        let first_negative =
            from_fn(|axis| if self.is_real && axis == D - 1 { lengths[axis] } else { lengths[axis].div_ceil(2) });
        Ok(Spectrum { parts: self.spectral.field(name).halo(0).build_array()?, lengths, first_negative })
    }

    /// Sets the spectrum to the transform of a signal, which stays unchanged. Every rank awaits this.
    #[track_caller]
    pub fn forward(&self, signal: &impl Signal<T, D>, spectrum: &Spectrum<T, D>) -> impl Future<Output = Result<()>> {
        self.run(signal.components(), spectrum, FftDirection::Forward, Location::caller())
    }

    /// Sets the signal to the inverse transform of a spectrum, which stays unchanged. A real field gets the real part.
    /// Every rank awaits this.
    #[track_caller]
    pub fn inverse(&self, spectrum: &Spectrum<T, D>, signal: &impl Signal<T, D>) -> impl Future<Output = Result<()>> {
        self.run(signal.components(), spectrum, FftDirection::Inverse, Location::caller())
    }

    fn check(&self, signal: &[Field<T, D>], spectrum: &Spectrum<T, D>) -> Result<()> {
        for field in signal {
            let fits = Rc::ptr_eq(&field.state.grid, &self.grid.0) && field.size() == self.grid.size();
            ensure!(fits, Invalid, "{self:?} needs one value for each cell of that grid, so it cannot take {field:?}");
        }
        let is_own = Rc::ptr_eq(&spectrum.grid().0, &self.spectral.0);
        ensure!(is_own, Invalid, "{self:?} cannot take the spectrum of another transform");
        if let [re, im] = signal {
            ensure!(!self.is_real, Invalid, "{self:?} is real, so it takes one field; `Fft::new` takes complex ones");
            ensure!(
                !Rc::ptr_eq(&re.state, &im.state),
                Invalid,
                "{self:?} cannot take {re:?} as both parts of a signal"
            );
        }
        Ok(())
    }

    async fn run(
        &self,
        signal: &[Field<T, D>],
        spectrum: &Spectrum<T, D>,
        direction: FftDirection,
        site: Site,
    ) -> Result<()> {
        self.check(signal, spectrum)?;
        let is_inverse = direction == FftDirection::Inverse;
        let [input, output] = if is_inverse { [&spectrum.parts, signal] } else { [signal, &spectrum.parts] };
        let grid = &self.grid.0;
        let rank = Rank(grid.world.rank());
        let owner = self.spectral.0.claim.fingerprint;
        let State { directions, workspace, spare } = &mut *self.state.lock().await;
        let Direction { stages, transposes, lines } = &mut directions[usize::from(is_inverse)];
        let mut arrived = Vec::new();
        for (number, stage) in stages.iter().enumerate() {
            let views = try_join_all(input.iter().filter(|_| number == 0).map(Field::cells_to_read)).await?;
            let sources = match number.checked_sub(1) {
                None => vec![Piece {
                    cells: stage.before.block(rank),
                    components: views.iter().map(|it| it.view()).collect(),
                }],
                Some(before) => {
                    transposes[before].iter().zip(&mut arrived).flat_map(|(plan, it)| plan.sources(it)).collect()
                }
            };
            let mut run = StageRun { fft: self, stage, direction, lines, workspace, sources: &sources, factor: 1.0 };
            let mut sent = Vec::new();
            let mut arrivals = Vec::new();
            for (chunk, plan) in transposes.get(number).into_iter().flatten().enumerate() {
                let mut staging = plan.staging(grid, spare)?;
                run.over(&plan.cells, &mut plan.targets(&mut staging)).await;
                arrivals.push(plan.send(
                    grid,
                    &staging,
                    [fingerprint((owner, is_inverse, number, chunk)), owner],
                    site,
                ));
                sent.push(staging);
            }
            if number == transposes.len() {
                let mut views = try_join_all(output.iter().map(Field::cells_to_write)).await?;
                let cells = stage.after.block(rank);
                let target =
                    Piece { cells: cells.clone(), components: views.iter_mut().map(|it| it.view_mut()).collect() };
                run.factor = if is_inverse { 1.0 / self.grid.size().iter().product::<usize>() as f64 } else { 1.0 };
                run.over(&cells, &mut [target]).await;
            }
            drop(sources);
            drop(views);
            try_join_all(arrivals).await?;
            spare.extend(std::mem::replace(&mut arrived, sent));
        }
        Ok(())
    }
}

/// One stage of a transform that is under way.
struct StageRun<'a, T, const D: usize> {
    fft: &'a Fft<T, D>,
    stage: &'a Stage,
    direction: FftDirection,
    lines: &'a mut [Option<Box<dyn LineTransform<T>>>; 3],
    workspace: &'a mut Workspace<T>,
    sources: &'a [Source<'a, T>],
    factor: f64,
}

impl<T: Float, const D: usize> StageRun<'_, T, D> {
    /// Computes a box of whole lines of the stage's result.
    async fn over(&mut self, cells: &CellBox, targets: &mut [Target<'_, T>]) {
        if cells.is_empty() {
            return;
        }
        let Self { fft, stage, direction, ref mut lines, ref mut workspace, sources, factor } = *self;
        let Workspace { tiles, plane } = workspace;
        let rank_state = fft.grid.0.world.rank_state();
        let shapes = |axis: usize| {
            [&stage.before, &stage.after].map(|side| match stage.axes.contains(&axis) {
                true => LineShape {
                    range: 0..side.decomposition.size()[axis] as isize,
                    components: if axis == 2 { side.components } else { 2 },
                },
                false => LineShape { range: cells.0[axis].clone(), components: side.components },
            })
        };
        let mut passes = Vec::new();
        for (axis, line) in lines.iter_mut().enumerate().filter(|(axis, _)| stage.axes.contains(axis)) {
            let length = fft.grid.0.decomposition.size()[axis];
            let transform = line.get_or_insert_with(|| line_transform(length, fft.is_real && axis == 2, direction));
            passes.push(Pass { axis, lines: shapes(axis), transform: Some(&mut **transform), factor });
        }
        passes.sort_by_key(|pass| stage.axes.iter().position(|&axis| axis == pass.axis));
        match &mut passes[..] {
            [] => {
                Pass { axis: 2, lines: shapes(2), transform: None, factor }
                    .run(rank_state, tiles, cells, sources, targets)
                    .await
            }
            [only] => only.run(rank_state, tiles, cells, sources, targets).await,
            [first, second, ..] => {
                first.factor = 1.0;
                let columns = shapes(2)[usize::from(first.axis == 2)].range.clone();
                for index in cells.0[0].clone() {
                    let between = cells.with(0, index..index + 1).with(2, columns.clone());
                    plane.resize(2 * between.count(), T::ZERO);
                    first.run(rank_state, tiles, &between, sources, &mut [packed_mut(between.clone(), plane)]).await;
                    second.run(rank_state, tiles, &between, &[packed(between.clone(), plane)], targets).await;
                }
            }
        }
    }
}

impl<T, const D: usize> Drop for Fft<T, D> {
    fn drop(&mut self) {
        self.exchange.forget(self.spectral.0.claim.fingerprint);
    }
}
