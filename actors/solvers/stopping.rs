//! When an iterative solver stops, and what it reports.

use std::rc::Rc;

use crate::actors::kernel::Float;
use crate::base::{Result, ensure};

/// How far a solver has come. Every rank gets the same figures.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Convergence {
    /// The number of iterations. With multigrid, each has one V-cycle.
    pub iterations: usize,
    /// The Euclidean norm of the residual, divided by that of the right-hand side. The right-hand side includes what
    /// the boundary values contribute.
    pub residual: f64,
}

#[derive(Clone)]
pub(super) struct Stopping {
    pub tolerance: f64,
    pub absolute_tolerance: f64,
    pub max_iterations: Option<usize>,
    pub watch: Option<Rc<dyn Fn(Convergence)>>,
}

pub(super) fn epsilon<T: Float>() -> f64 {
    if size_of::<T>() == 4 { f32::EPSILON.into() } else { f64::EPSILON }
}

impl Stopping {
    pub fn new<T: Float>() -> Self {
        let tolerance = if size_of::<T>() == 4 { 1e-4 } else { 1e-8 };
        Self { tolerance, absolute_tolerance: 0.0, max_iterations: None, watch: None }
    }

    pub fn check(&self, label: &str) -> Result<()> {
        for tolerance in [self.tolerance, self.absolute_tolerance] {
            let is_valid = tolerance >= 0.0 && tolerance.is_finite();
            ensure!(is_valid, Invalid, "{label}: a tolerance of {tolerance} is not a finite number of 0 or more");
        }
        Ok(())
    }
}

/// Defines the methods that set a builder's `stopping`.
macro_rules! stopping_options {
    ($most:literal) => {
        /// Stops once the [residual](crate::Convergence::residual) is at most this. The default is 1e-8 for `f64`, and
        /// 1e-4 for `f32`.
        pub fn tolerance(mut self, relative: f64) -> Self {
            self.stopping.tolerance = relative;
            self
        }

        /// Also stops once the Euclidean norm of the residual itself is at most this; 0 by default.
        pub fn absolute_tolerance(mut self, norm: f64) -> Self {
            self.stopping.absolute_tolerance = norm;
            self
        }

        #[doc = concat!("Fails after this many iterations. The default is ", $most, ".")]
        pub fn max_iterations(mut self, count: usize) -> Self {
            self.stopping.max_iterations = Some(count);
            self
        }

        /// Calls a function after each iteration.
        pub fn watch(mut self, progress: impl Fn(crate::actors::solvers::stopping::Convergence) + 'static) -> Self {
            self.stopping.watch = Some(std::rc::Rc::new(progress));
            self
        }
    };
}
pub(super) use stopping_options;
