//! The public multigrid solver, and its builder.

use std::array::from_fn;
use std::pin::pin;

use tokio::sync::Mutex;

use super::hierarchy::{Finest, Hierarchy};
use super::problem::{MoveBoundaryValues, Obstacle, Problem, Wall};
use crate::actors::grid::{Edge, Field};
use crate::actors::kernel::Float;
use crate::actors::solvers::conjugate_gradient::check_alike;
use crate::actors::solvers::iteration::{Iteration, WorkFields};
use crate::actors::solvers::operator::{Preconditioner, System};
use crate::actors::solvers::stopping::{Convergence, Stopping, stopping_options};
use crate::base::{Result, ensure};

/// Solves `a u - div(k grad u) = f`, which is Poisson's equation for the default `a` of 0. The solver takes the same
/// iterations and gives the same bits on any ranks and device.
///
/// ```
/// use ranktor::Multigrid;
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("plate", [100, 75]).build(&world)?;
///     let u = grid.field::<f64>("u").edges(Edge::Dirichlet(0.0)).build()?;
///     let f = grid.field::<f64>("f").build()?;
///     f.fill(|_| 1.0).await?;
///     let poisson = Multigrid::builder(&u).spacing([0.01; 2]).tolerance(1e-10).build()?;
///     let report = poisson.solve(&u, &f).await?;
///     assert!(report.iterations <= 12 && report.residual <= 1e-10);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("{}", hierarchy.label)]
pub struct Multigrid<T, const D: usize> {
    /// Its memory is allocated only when it is used.
    fields: WorkFields<T, D>,
    hierarchy: Hierarchy<T, D>,
    stopping: Stopping,
    /// Keeps two solves from sharing the fields.
    lock: Mutex<()>,
}

/// Describes a [`Multigrid`] solver. Every rank builds it alike.
#[derive(Clone)]
#[must_use]
pub struct MultigridBuilder<T, const D: usize> {
    model: Field<T, D>,
    spacing: [f64; D],
    helmholtz: f64,
    coefficient: Option<Field<T, D>>,
    obstacles: Option<(Field<u8, D>, Obstacle)>,
    stopping: Stopping,
}

impl<T: Float, const D: usize> MultigridBuilder<T, D> {
    /// Sets the width of a cell along each axis; 1 by default.
    pub fn spacing(self, spacing: [f64; D]) -> Self {
        Self { spacing, ..self }
    }

    /// Sets `a`, which must not be negative.
    pub fn helmholtz(self, a: f64) -> Self {
        Self { helmholtz: a, ..self }
    }

    /// Sets `k`, which is 1 by default and must not be negative. Each solve reads the field again.
    ///
    /// A face has the harmonic mean of the values on its two sides. At a wall, the halo's value counts if it is
    /// positive. So with the default edges, the last cell's value holds up to the wall.
    pub fn coefficient(self, k: &Field<T, D>) -> Self {
        Self { coefficient: Some(k.clone()), ..self }
    }

    /// Makes the cells where the mask is not 0 obstacles, which a solve does not change. Each solve reads the mask
    /// again.
    pub fn obstacles(self, mask: &Field<u8, D>, kind: Obstacle) -> Self {
        Self { obstacles: Some((mask.clone(), kind)), ..self }
    }

    stopping_options!("500");

    /// Builds the solver, without waiting for the other ranks.
    pub fn build(self) -> Result<Multigrid<T, D>> {
        let Self { model, spacing, helmholtz, coefficient, obstacles, stopping } = self;
        let label = format!("multigrid for {model:?}");
        stopping.check(&label)?;
        coefficient.iter().try_for_each(|k| check_alike(&label, &model, k))?;
        obstacles.iter().try_for_each(|(mask, _)| check_alike(&label, &model, mask))?;
        let is_valid = spacing.iter().all(|&h| h > 0.0 && T::of_f64(1.0 / (h * h)).convert::<f64>().is_normal());
        ensure!(is_valid, Invalid, "{label}: the spacing {spacing:?} must be positive, and its square a normal number");
        let is_valid = helmholtz >= 0.0 && helmholtz.is_finite();
        ensure!(is_valid, Invalid, "{label}: the Helmholtz term must be finite and not negative, but is {helmholtz}");
        let is_flat = |axis: usize| model.grid().periodic()[axis] && model.size()[axis] == 1;
        let stiffness = from_fn(|axis| if is_flat(axis) { 0.0 } else { 1.0 / (spacing[axis] * spacing[axis]) });
        let problem = Problem { walls: Wall::all(&model)?, stiffness, helmholtz, coefficient, obstacles };
        let hierarchy = Hierarchy::new(&model, problem, spacing, label)?;
        let fields = WorkFields::new(|name| hierarchy.maker.field(&model.grid(), name))?;
        Ok(Multigrid { fields, hierarchy, stopping, lock: Mutex::default() })
    }
}

impl<T: Float, const D: usize> Multigrid<T, D> {
    /// Returns a builder for unknowns with the grid, the staggering and the kinds of [edges](Edge) of this field.
    pub fn builder(unknown: &Field<T, D>) -> MultigridBuilder<T, D> {
        let stopping = Stopping::new::<T>();
        MultigridBuilder {
            model: unknown.clone(),
            spacing: [1.0; D],
            helmholtz: 0.0,
            coefficient: None,
            obstacles: None,
            stopping,
        }
    }

    /// Solves for `u`, which holds the first guess and the boundary values. Every rank awaits this. Solves on one grid
    /// run in the order of their calls.
    ///
    /// Conjugate gradients accelerate the V-cycles. If nothing fixes the constant in `u`, the solution has a mean of
    /// zero. The errors have the kinds [`NotFinite`](crate::ErrorKind::NotFinite),
    /// [`Incompatible`](crate::ErrorKind::Incompatible) and [`NotConverged`](crate::ErrorKind::NotConverged), and leave
    /// `u` unchanged.
    pub async fn solve(&self, u: &Field<T, D>, f: &Field<T, D>) -> Result<Convergence> {
        let Self { fields: WorkFields { rhs, solution, .. }, hierarchy, .. } = self;
        let label = &hierarchy.label;
        [u, f].into_iter().try_for_each(|field| check_alike(label, rhs, field))?;
        let problem = Problem { walls: Wall::all(u)?, ..hierarchy.problem.clone() };
        let mut pairs = problem.walls.as_flattened().iter().zip(hierarchy.problem.walls.as_flattened());
        ensure!(
            pairs.all(|(one, other)| one.is_like(other)),
            Invalid,
            "{label}: {u:?} must have the same kinds of edges"
        );
        let kernel =
            MoveBoundaryValues { problem, x: u.clone(), b: f.clone(), rhs: rhs.clone(), solution: solution.clone() };
        self.alone(async {
            hierarchy.prepare().await?;
            u.grid().apply(&kernel).await?;
            match &hierarchy.finest {
                Finest::Uniform(stencil) => self.iterate(stencil, u).await,
                Finest::Stored(stencil, _) => self.iterate(stencil, u).await,
            }
        })
        .await
    }

    /// Runs `work` after the earlier solves on the grid. The solver's own lock is for two uses within one solve.
    async fn alone<R>(&self, work: impl Future<Output = R>) -> R {
        let work = pin!(work);
        let locked = async {
            let _alone = self.lock.lock().await;
            work.await
        };
        self.fields.rhs.state.grid.solves.run(locked).await
    }

    async fn iterate(&self, system: &impl System<T, D>, u: &Field<T, D>) -> Result<Convergence> {
        let Self { fields, hierarchy, stopping, .. } = self;
        let label = format!("multigrid for {u:?}");
        let is_singular = hierarchy.is_singular.get() == Some(true);
        let iteration =
            Iteration { label, fields, system, preconditioner: Some(hierarchy), stopping, most: 500, is_singular };
        Box::pin(iteration.solve(u)).await
    }
}

/// One V-cycle, which starts from zero and takes all boundary values to be zero. It gives zero in the obstacles.
impl<T: Float, const D: usize> Preconditioner<T, D> for Multigrid<T, D> {
    async fn prepare(&self) -> Result<()> {
        self.alone(self.hierarchy.prepare()).await
    }

    async fn precondition(&self, z: &Field<T, D>, r: &Field<T, D>) -> Result<()> {
        let Self { fields: WorkFields { product, .. }, hierarchy, .. } = self;
        [z, r].into_iter().try_for_each(|field| check_alike(&hierarchy.label, product, field))?;
        let has_zeros = (0..D).filter_map(|axis| z.edges(axis)).all(|edges| edges == [Edge::Fixed(0.0); 2]);
        let is_usable = has_zeros && !z.halo().as_flattened().contains(&0) && !std::rc::Rc::ptr_eq(&z.state, &r.state);
        self.alone(async {
            if hierarchy.is_singular.get().is_none() {
                Box::pin(hierarchy.prepare()).await?;
            }
            hierarchy.precondition(if is_usable { z } else { product }, r).await?;
            if is_usable { Ok(()) } else { z.copy_from(product).await }
        })
        .await
    }
}
