//! The levels of a multigrid solver, and the V-cycle over them.

use std::array::from_fn;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use itertools::Itertools;

use super::coarse_operator::{Children, CoarseOperator};
use super::cycle_kernels::{Correct, Equation, Residual, Restrict, STEP_FROM_ZERO, Smoother, Sweep};
use super::direct::Factorisation;
use super::problem::{Discretise, Problem};
use super::stencil::{Conductances, Faces, Stencil};
use crate::actors::grid::{Field, Grid, Steps};
use crate::actors::kernel::{Float, Kernel, Reduction};
use crate::actors::solvers::operator::{Preconditioner, real};
use crate::base::{Result, ensure};

/// A level with at most this many points is solved directly, which is quicker than the launches of further levels.
const MOST_SOLVED_DIRECTLY: usize = 256;
/// An axis is halved only if its spacing is within this factor of the finest one, since the smoother is weak along the
/// others.
const MOST_ANISOTROPY: f64 = 1.42;

type StoredStencil<T, const D: usize> = Stencil<T, [Field<T, D>; D], D>;

/// Builds the fields of a solver.
pub(super) struct FieldMaker<const D: usize> {
    staggered: [bool; D],
    number: Rc<usize>,
}

impl<const D: usize> FieldMaker<D> {
    /// Between walls, the last coarse face may lie one beyond the last fine one. So its second child needs a wider
    /// halo.
    pub fn field<T: Float>(&self, grid: &Grid<D>, name: &str) -> Result<Field<T, D>> {
        let halo = 1 + usize::from(self.staggered.contains(&true));
        grid.field(&format!("{name} of solver {}", self.number)).staggered(self.staggered).halo(halo).build()
    }

    fn conductances<T: Float>(&self, grid: &Grid<D>) -> Result<Conductances<T, D>> {
        let for_axes = |name: &str| -> Result<[Field<T, D>; D]> {
            let fields: Vec<_> = (0..D).map(|axis| self.field(grid, &format!("{name} {axis}"))).try_collect()?;
            Ok(from_fn(|axis| fields[axis].clone()))
        };
        Ok(Conductances { faces: for_axes("faces")?, walls: for_axes("walls")?, mass: self.field(grid, "mass")? })
    }
}

struct CoarseLevel<T, const D: usize> {
    /// How the points derive from those of the finer level.
    children: Children<D>,
    finer_residual: Field<T, D>,
    conductances: Conductances<T, D>,
    equation: Equation<T, [Field<T, D>; D], D>,
}

/// The operator of the finest level.
pub(super) enum Finest<T, const D: usize> {
    Uniform(Stencil<T, [T; D], D>),
    Stored(StoredStencil<T, D>, Conductances<T, D>),
}

pub(super) struct Hierarchy<T, const D: usize> {
    pub problem: Problem<T, D>,
    pub finest: Finest<T, D>,
    /// There is at least one, and the last lies on one rank.
    coarse: Vec<CoarseLevel<T, D>>,
    factorisation: RefCell<Factorisation>,
    /// Whether the problem is singular, or `None` until the operators have been computed.
    pub is_singular: Cell<Option<bool>>,
    pub maker: FieldMaker<D>,
    pub label: String,
}

fn apply<'a, T, K: Kernel<D>, const D: usize>(steps: Steps<'a, K, D>, fresh: &[Field<T, D>]) -> Steps<'a, K, D> {
    fresh.iter().fold(steps, Steps::fresh)
}

impl<T: Float, const D: usize> Hierarchy<T, D> {
    pub fn new(model: &Field<T, D>, problem: Problem<T, D>, mut spacing: [f64; D], label: String) -> Result<Self> {
        let mut grid = model.grid();
        let maker = FieldMaker { staggered: model.within().map(|within| within == 0.0), number: grid.unused_number() };
        let sink = maker.field(&grid, "sink")?;
        let finest = if problem.is_uniform() {
            Finest::Uniform(Stencil { faces: problem.uniform_faces(), sink })
        } else {
            let conductances = maker.conductances(&grid)?;
            Finest::Stored(Stencil { faces: conductances.faces.clone(), sink }, conductances)
        };
        let mut coarse = Vec::new();
        let mut points = model.size();
        while coarse.is_empty() || points.iter().product::<usize>() > MOST_SOLVED_DIRECTLY {
            let long_axes = || (0..D).filter(|&axis| grid.size()[axis] > 1);
            let finest = long_axes().map(|axis| spacing[axis]).fold(f64::INFINITY, f64::min);
            let halved = from_fn(|axis| long_axes().contains(&axis) && spacing[axis] <= MOST_ANISOTROPY * finest);
            spacing = from_fn(|axis| if halved[axis] { 2.0 * spacing[axis] } else { spacing[axis] });
            let bits = (0..D).map(|axis| usize::from(halved[axis]) << axis).sum();
            let children = Children { halved: bits, points: points.map(|points| points as i64) };
            let finer_residual = maker.field(&grid, "residual of the cycle")?;
            let builder = grid.coarsening(&format!("level {}", coarse.len() + 1), halved);
            grid = builder.build_for_solver(&maker.number, &model.grid())?;
            let conductances = maker.conductances(&grid)?;
            let stencil = Stencil { faces: conductances.faces.clone(), sink: maker.field(&grid, "sink")? };
            let equation = Equation {
                stencil,
                u: maker.field(&grid, "u")?,
                f: maker.field(&grid, "f")?,
                smoother: Smoother::for_coarser(D),
            };
            points = equation.u.size();
            coarse.push(CoarseLevel { children, finer_residual, conductances, equation });
        }
        Ok(Self { problem, finest, coarse, factorisation: RefCell::default(), is_singular: None.into(), maker, label })
    }

    /// Computes the operators of all levels.
    async fn discretise(&self) -> Result<()> {
        let (sink, mut fine, is_uniform) = match &self.finest {
            Finest::Uniform(Stencil { sink, .. }) => (sink.clone(), self.maker.conductances(&sink.grid())?, true),
            Finest::Stored(Stencil { sink, .. }, conductances) => (sink.clone(), conductances.clone(), false),
        };
        let problem = self.problem.clone();
        let extremes = Default::default();
        let kernel = Discretise {
            problem,
            conductances: fine.clone(),
            sink,
            is_uniform,
            extremes,
            largest_sink: Reduction::new(),
        };
        self.is_singular.set(None);
        kernel.sink.grid().apply(&kernel).await?;
        let [least, greatest] = kernel.extremes.each_ref().map(Reduction::get);
        let label = &self.label;
        ensure!(
            least.is_finite() && greatest.is_finite(),
            NotFinite,
            "{label}: the coefficient holds a NaN or an infinity"
        );
        ensure!(least >= 0.0, Invalid, "{label}: the coefficient must not be negative, but is {least:e} in some cell");
        for CoarseLevel { children, conductances, equation, .. } in &self.coarse {
            fine.faces.iter().fold(fine.faces[0].exchange(), |all, faces| all.and(faces)).await?;
            let sink = equation.stencil.sink.clone();
            let merge = CoarseOperator { children: *children, fine, coarse: conductances.clone(), sink };
            apply(merge.sink.grid().apply(&merge), &merge.fine.faces).await?;
            fine = merge.coarse;
        }
        self.factorise().await?;
        self.is_singular.set(Some(kernel.largest_sink.get() == 0.0));
        Ok(())
    }

    fn coarsest(&self) -> &Equation<T, [Field<T, D>; D], D> {
        &self.coarse.last().expect("there is a coarse level").equation
    }

    async fn factorise(&self) -> Result<()> {
        let Stencil { faces, sink } = &self.coarsest().stencil;
        let size = sink.size();
        let mut links = Vec::new();
        for (axis, faces) in faces.iter().enumerate() {
            let stride: usize = size[axis + 1..].iter().product();
            let below = |point: usize| match point / stride % size[axis] {
                0 => point + (size[axis] - 1) * stride,
                _ => point - stride,
            };
            links.extend(
                numbers_of(faces).await?.into_iter().enumerate().map(|(point, face)| (point, below(point), face)),
            );
        }
        let sinks = numbers_of(sink).await?;
        self.factorisation.replace(Factorisation::new(sinks, links.into_iter()));
        Ok(())
    }

    async fn solve_coarsest(&self) -> Result<()> {
        let Equation { u, f, .. } = self.coarsest();
        let mut values = numbers_of(f).await?;
        self.factorisation.borrow().solve(&mut values);
        u.cells_to_write().await?.iter_mut().zip(values).for_each(|(cell, value)| *cell = real(value));
        Ok(())
    }

    /// Smooths a level from zero, and restricts its residual to the next one.
    async fn descend<F: Faces<T, D>>(equation: &Equation<T, F, D>, next: &CoarseLevel<T, D>) -> Result<()> {
        let grid = equation.u.grid();
        let faces = equation.stencil.faces.fields();
        let residual = &next.finer_residual;
        let sweep = Sweep(equation.clone());
        let sweeps = grid.iterate(&sweep, equation.smoother.sweeps).first_step(STEP_FROM_ZERO);
        apply(sweeps.fresh(&equation.u), faces).await?;
        apply(grid.apply(&Residual(equation.clone(), residual.clone())), faces).await?;
        let f = next.equation.f.clone();
        f.grid().apply(&Restrict { children: next.children, residual: residual.clone(), f }).await
    }

    /// Corrects a level from the next one, and smooths it.
    async fn ascend<F: Faces<T, D>>(equation: &Equation<T, F, D>, next: &CoarseLevel<T, D>) -> Result<()> {
        let grid = equation.u.grid();
        grid.apply(&Correct { u: equation.u.clone(), correction: next.equation.u.clone() }).await?;
        apply(grid.iterate(&Sweep(equation.clone()), equation.smoother.sweeps), equation.stencil.faces.fields()).await
    }

    async fn cycle<F: Faces<T, D>>(&self, stencil: &Stencil<T, F, D>, u: &Field<T, D>, f: &Field<T, D>) -> Result<()> {
        let finest =
            Equation { stencil: stencil.clone(), u: u.clone(), f: f.clone(), smoother: Smoother::for_finest(D) };
        Self::descend(&finest, &self.coarse[0]).await?;
        for pair in self.coarse.windows(2) {
            Self::descend(&pair[0].equation, &pair[1]).await?;
        }
        self.solve_coarsest().await?;
        for pair in self.coarse.windows(2).rev() {
            Self::ascend(&pair[0].equation, &pair[1]).await?;
        }
        Self::ascend(&finest, &self.coarse[0]).await
    }
}

/// Returns this rank's values of a field, row by row.
async fn numbers_of<T: Float, const D: usize>(field: &Field<T, D>) -> Result<Vec<f64>> {
    let cells = field.cells_to_read().await?;
    let mut numbers = Vec::with_capacity(cells.len());
    cells.iter().for_each(|cell| numbers.push(cell.convert()));
    Ok(numbers)
}

/// `z` must have zeros beyond its walls.
impl<T: Float, const D: usize> Preconditioner<T, D> for Hierarchy<T, D> {
    /// The user's fields may have changed since the last solve, so their operators are always computed again.
    async fn prepare(&self) -> Result<()> {
        let may_change = self.problem.coefficient.is_some() || self.problem.obstacles.is_some();
        if may_change || self.is_singular.get().is_none() { self.discretise().await } else { Ok(()) }
    }

    async fn precondition(&self, z: &Field<T, D>, r: &Field<T, D>) -> Result<()> {
        match &self.finest {
            Finest::Uniform(stencil) => self.cycle(stencil, z, r).await,
            Finest::Stored(stencil, _) => self.cycle(stencil, z, r).await,
        }
    }
}
