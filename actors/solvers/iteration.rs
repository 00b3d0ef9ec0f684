//! Preconditioned conjugate gradients, on fields whose boundary values are zero.
//!
//! The right-hand side is first scaled by a power of two, so that no square overflows or underflows. The residual of
//! the recurrence drifts away from the true one, so the iteration ends only on the true one, and otherwise starts again
//! from it.

use super::operator::{Preconditioner, System, real};
use super::stopping::{Convergence, Stopping, epsilon};
use super::vector_kernels::{Advance, Assign, Largest, Product, Residual, Scale, Total, UpdateDirection};
use crate::actors::grid::{Field, Steps};
use crate::actors::kernel::{Arithmetic, Float, Kernel, Reduction};
use crate::base::{Error, Result, ensure, error};

/// A first guess whose residual is this many times the right-hand side would cost digits, so zero replaces it.
const WORST_GUESS: f64 = 1e4;

/// The fields of a solver. The caller sets `rhs` and the first guess in `solution`.
pub(super) struct WorkFields<T, const D: usize> {
    pub rhs: Field<T, D>,
    pub solution: Field<T, D>,
    pub residual: Field<T, D>,
    pub direction: Field<T, D>,
    /// The preconditioned residual, and later in each iteration the operator times the direction.
    pub product: Field<T, D>,
}

impl<T, const D: usize> WorkFields<T, D> {
    pub fn new(build: impl Fn(&str) -> Result<Field<T, D>>) -> Result<Self> {
        Ok(Self {
            rhs: build("right-hand side")?,
            solution: build("solution")?,
            residual: build("residual")?,
            direction: build("direction")?,
            product: build("product")?,
        })
    }
}

/// One solve.
pub(super) struct Iteration<'a, T, S, P, const D: usize> {
    /// Names the solver and its unknown in errors.
    pub label: String,
    pub fields: &'a WorkFields<T, D>,
    pub system: &'a S,
    pub preconditioner: Option<&'a P>,
    pub stopping: &'a Stopping,
    /// The limit on the iterations, unless the user has set one.
    pub most: usize,
    /// Whether the operator gives zero for a constant.
    pub is_singular: bool,
}

/// The norms that a solve compares with, and its progress.
struct Progress {
    rhs: f64,
    /// The norm of the mean that was taken out of a singular problem's right-hand side.
    removed: f64,
    goal: f64,
    report: Convergence,
}

impl Progress {
    /// Takes the square of the residual's norm, and returns whether that meets the goal.
    fn reach(&mut self, square: f64) -> bool {
        let norm = (square + self.removed * self.removed).sqrt();
        self.report.residual = norm / self.rhs;
        norm <= self.goal
    }
}

impl<T: Float, S: System<T, D>, P: Preconditioner<T, D>, const D: usize> Iteration<'_, T, S, P, D> {
    fn apply<'k, K: Kernel<D>>(&self, kernel: &'k K) -> Steps<'k, K, D> {
        self.system.fresh().iter().fold(self.fields.rhs.grid().apply(kernel), Steps::fresh)
    }

    /// Sets the unknowns of `x` to the solution. After an error, `x` is unchanged.
    pub async fn solve(&self, x: &Field<T, D>) -> Result<Convergence> {
        let WorkFields { rhs, solution, .. } = self.fields;
        let label = &self.label;
        let fields = [rhs.clone(), solution.clone()];
        let search = Largest { fields: fields.clone(), largest: Default::default() };
        self.apply(&search).await?;
        let [largest, guess] = search.largest.map(|largest| largest.get().convert::<f64>());
        ensure!(guess.is_finite(), NotFinite, "{label}: the first guess holds a NaN or an infinity");
        let holders = "the right-hand side, a boundary value or the operator";
        ensure!(largest.is_finite(), NotFinite, "{label}: {holders} holds a NaN or an infinity");
        if largest == 0.0 {
            self.assign(x, rhs, 0.0, 1.0).await?;
            return Ok(Convergence { iterations: 0, residual: 0.0 });
        }
        let widest = if size_of::<T>() == 4 { 120 } else { 1000 };
        let exponent = ((largest.to_bits() >> 52) as i64 - 1023).clamp(-widest, widest);
        let unit = f64::from_bits(((exponent + 1023) as u64) << 52);
        let scale = Scale { fields, factor: real(1.0 / unit), square: Reduction::new() };
        self.apply(&scale).await?;
        let norm = scale.square.get().sqrt();
        let goal = (self.stopping.tolerance * norm).max(self.stopping.absolute_tolerance / unit);
        let mut progress =
            Progress { rhs: norm, removed: 0.0, goal, report: Convergence { iterations: 0, residual: 1.0 } };
        if self.is_singular {
            self.remove_mean(&mut progress, unit).await?;
            // The operator does not see a constant in the guess, which would cost digits all the same. The second
            // round takes out what the rounding of a large mean has left.
            for _ in 0..2 {
                self.assign(solution, solution, self.mean(solution).await?.0, 1.0).await?;
            }
        }
        let largest = self.converge(&mut progress).await?;
        let fits = real::<T>(2.0 * largest * unit).convert::<f64>().is_finite();
        ensure!(fits, NotFinite, "{label}: the solution is too large for its type; scale the right-hand side down");
        let mean = if self.is_singular { self.mean(solution).await?.0 } else { 0.0 };
        self.assign(x, solution, mean, unit).await?;
        Ok(progress.report)
    }

    async fn assign(&self, to: &Field<T, D>, from: &Field<T, D>, offset: f64, factor: f64) -> Result<()> {
        let system = self.system.clone();
        self.apply(&Assign { system, from: from.clone(), to: to.clone(), offset: real(offset), factor: real(factor) })
            .await
    }

    /// Returns the mean over the unknowns, and their number.
    async fn mean(&self, field: &Field<T, D>) -> Result<(f64, f64)> {
        let total =
            Total { system: self.system.clone(), field: field.clone(), sum: Reduction::new(), count: Reduction::new() };
        self.apply(&total).await?;
        let count = total.count.get().max(1) as f64;
        Ok((total.sum.get() / count, count))
    }

    async fn remove_mean(&self, progress: &mut Progress, unit: f64) -> Result<()> {
        let rhs = &self.fields.rhs;
        let (mean, count) = self.mean(rhs).await?;
        progress.removed = mean.abs() * count.sqrt();
        ensure!(
            progress.removed <= (0.5 * progress.goal).max(epsilon::<T>() * progress.rhs),
            Incompatible,
            "{}: the right-hand side is incompatible; no boundary fixes the solution's value, so the right-hand side and \
             the flux through the walls must sum to zero, but their mean is {:e}; subtract it",
            self.label,
            mean * unit
        );
        self.assign(rhs, rhs, mean, 1.0).await
    }

    /// Iterates until the true residual meets the goal. Returns the largest magnitude in the solution.
    async fn converge(&self, progress: &mut Progress) -> Result<f64> {
        let WorkFields { rhs, solution, residual, .. } = self.fields;
        let kernel = Residual {
            system: self.system.clone(),
            rhs: rhs.clone(),
            solution: solution.clone(),
            residual: residual.clone(),
            square: Reduction::new(),
            largest: Reduction::new(),
        };
        self.apply(&kernel).await?;
        if kernel.square.get().is_nan() || kernel.square.get().sqrt() > WORST_GUESS * progress.rhs {
            solution.clear().await?;
            self.apply(&kernel).await?;
        }
        let mut before = f64::INFINITY;
        loop {
            let square = self.finite(kernel.square.get())?;
            if progress.reach(square) {
                return Ok(kernel.largest.get().convert());
            }
            if square >= 0.5 * before {
                return Err(
                    self.not_converged(progress, "rounding keeps the residual from falling; raise the tolerance")
                );
            }
            before = square;
            self.descend(progress, square).await?;
            self.apply(&kernel).await?;
        }
    }

    /// Iterates from a residual with this square of its norm, until the recurrence meets the goal or has no digits
    /// left.
    async fn descend(&self, progress: &mut Progress, mut square: f64) -> Result<()> {
        let WorkFields { solution, residual, direction, product, .. } = self.fields;
        let step = if self.preconditioner.is_some() { product } else { residual };
        let mut update = UpdateDirection { step: step.clone(), direction: direction.clone(), beta: T::ZERO };
        let system = self.system.clone();
        let multiply =
            Product { system, direction: direction.clone(), product: product.clone(), curvature: Reduction::new() };
        let state = [solution.clone(), residual.clone()];
        let mut advance =
            Advance { state, change: [direction.clone(), product.clone()], alpha: T::ZERO, square: Reduction::new() };
        let noise = square * epsilon::<T>() * epsilon::<T>();
        // The square grows by the condition number at most, unless the system has no solution.
        let diverged = square / epsilon::<T>();
        let mut previous = None;
        loop {
            if progress.report.iterations >= self.stopping.max_iterations.unwrap_or(self.most) {
                return Err(self.not_converged(progress, "raise `max_iterations` or the tolerance"));
            }
            let mut alignment = square;
            if let Some(preconditioner) = self.preconditioner {
                preconditioner.precondition(step, residual).await?;
                alignment = self.finite(Arithmetic::convert(residual.dot(step).await?))?;
            }
            match previous.replace(alignment) {
                Some(previous) => {
                    update.beta = real(alignment / previous);
                    self.apply(&update).await?;
                }
                None => direction.copy_from(step).await?,
            }
            self.apply(&multiply).await?;
            let curvature = self.finite(multiply.curvature.get())?;
            if alignment <= 0.0 || curvature <= 0.0 || square > diverged {
                let cause = "the operator or the preconditioner is not positive definite, or a region that is cut off from \
                             the rest has a right-hand side whose sum is not zero";
                return Err(self.not_converged(progress, cause));
            }
            advance.alpha = real(alignment / curvature);
            self.apply(&advance).await?;
            square = self.finite(advance.square.get())?;
            progress.report.iterations += 1;
            let has_arrived = progress.reach(square);
            self.stopping.watch.iter().for_each(|watch| watch(progress.report));
            if has_arrived || square <= noise {
                return Ok(());
            }
        }
    }

    fn finite(&self, number: f64) -> Result<f64> {
        let label = &self.label;
        ensure!(
            number.is_finite(),
            NotFinite,
            "{label}: the operator or the preconditioner gives a NaN or an infinity"
        );
        Ok(number)
    }

    fn not_converged(&self, progress: &Progress, cause: &str) -> Error {
        let Convergence { iterations, residual } = progress.report;
        let state = format_args!("the residual is {residual:.1e}, and should be {:.1e}", progress.goal / progress.rhs);
        error!(NotConverged, "{}: no convergence after {iterations} iterations, {state}; {cause}", self.label)
    }
}
