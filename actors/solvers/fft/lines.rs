//! Transforms a tile of lines that lie in the cache.
//!
//! A tile is a sequence of *groups*, each with as many lines as a vector has lanes. Each element of a group has the
//! real parts of its lines, and then their imaginary parts unless the lines are real.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::num_traits::Zero;
use rustfft::{FftDirection, FftNum, FftPlannerScalar};

use super::lanes::{FourSingles, TwoDoubles};
use crate::actors::kernel::Float;

/// The bytes of a vector, which SSE2 and NEON both have.
pub(super) const VECTOR_BYTES: usize = 16;

/// The transform along one axis, in one direction.
pub(super) trait LineTransform<T> {
    /// Transforms one group. Both slices have the group's exact length, and `from` is overwritten.
    fn run(&mut self, from: &mut [T], to: &mut [T]);
}

enum Plan<L> {
    Complex(Arc<dyn rustfft::Fft<L>>),
    FromReal(Arc<dyn RealToComplex<L>>),
    ToReal(Arc<dyn ComplexToReal<L>>),
}

struct Lines<L> {
    plan: Plan<L>,
    scratch: Vec<Complex<L>>,
}

pub(super) fn line_transform<T: Float>(
    length: usize,
    is_real: bool,
    direction: FftDirection,
) -> Box<dyn LineTransform<T>> {
    if const { size_of::<T>() == 8 } {
        Box::new(Lines::<TwoDoubles>::new(length, is_real, direction))
    } else {
        Box::new(Lines::<FourSingles>::new(length, is_real, direction))
    }
}

impl<L: FftNum> Lines<L> {
    fn new(length: usize, is_real: bool, direction: FftDirection) -> Self {
        let plan = match (is_real, direction) {
            (false, _) => Plan::Complex(FftPlannerScalar::new().plan_fft(length, direction)),
            (true, FftDirection::Forward) => Plan::FromReal(RealFftPlanner::new().plan_fft_forward(length)),
            (true, FftDirection::Inverse) => Plan::ToReal(RealFftPlanner::new().plan_fft_inverse(length)),
        };
        let scratch = match &plan {
            Plan::Complex(plan) => vec![Complex::zero(); plan.get_outofplace_scratch_len()],
            Plan::FromReal(plan) => plan.make_scratch_vec(),
            Plan::ToReal(plan) => plan.make_scratch_vec(),
        };
        Self { plan, scratch }
    }
}

impl<T: Float, L: FftNum + Pod> LineTransform<T> for Lines<L> {
    fn run(&mut self, from: &mut [T], to: &mut [T]) {
        let outcome = match &self.plan {
            Plan::Complex(plan) => {
                return plan.process_outofplace_with_scratch(
                    cast_slice_mut(from),
                    cast_slice_mut(to),
                    &mut self.scratch,
                );
            }
            Plan::FromReal(plan) => {
                plan.process_with_scratch(cast_slice_mut(from), cast_slice_mut(to), &mut self.scratch)
            }
            Plan::ToReal(plan) => {
                // Like numpy, this ignores the imaginary parts that a real line's spectrum cannot have.
                let spectrum: &mut [Complex<L>] = cast_slice_mut(from);
                spectrum[0].im.set_zero();
                if plan.len().is_multiple_of(2) {
                    spectrum[plan.len() / 2].im.set_zero();
                }
                plan.process_with_scratch(spectrum, cast_slice_mut(to), &mut self.scratch)
            }
        };
        outcome.expect("the lines have the plan's lengths");
    }
}
