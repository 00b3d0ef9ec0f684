//! The coefficients of Taylor series, and their evaluation.

use super::pair::Double;
use crate::actors::kernel::value::{Lanes, Value};

/// Returns `sign^i / (first + i * step)!` for each index `i`.
pub(super) const fn over_factorials<const N: usize>(first: usize, step: usize, sign: f64) -> [f64; N] {
    let mut coefficients = [0.0; N];
    let mut numerator = 1.0;
    let mut factorial = 1.0;
    let mut factor = 1;
    while factor <= first + (N - 1) * step {
        factorial *= factor as f64;
        if factor >= first && (factor - first).is_multiple_of(step) {
            coefficients[(factor - first) / step] = numerator / factorial;
            numerator *= sign;
        }
        factor += 1;
    }
    coefficients
}

/// Returns `numerator * sign^i / (first + 2 * i)` for each index `i`.
pub(super) const fn over_odd_numbers<const N: usize>(mut numerator: f64, first: usize, sign: f64) -> [f64; N] {
    let mut coefficients = [0.0; N];
    let mut index = 0;
    while index < N {
        coefficients[index] = numerator / (first + 2 * index) as f64;
        numerator *= sign;
        index += 1;
    }
    coefficients
}

/// Evaluates a polynomial whose constant term comes first. Groups of four terms are independent, as in Estrin's scheme,
/// which shortens the chain of operations that wait for each other.
#[inline(always)]
pub(super) fn polynomial<L: Lanes, const N: usize>(x: Double<L>, coefficients: [f64; N]) -> Double<L> {
    let square = x * x;
    const { assert!(0 < N && N <= 24) };
    let mut sum = x;
    crate::unrolled!(first in [20, 16, 12, 8, 4, 0] {
        if first < N {
            let mut group = linear(x, &coefficients[first..]);
            if first + 2 < N {
                group = linear(x, &coefficients[first + 2..]).mul_add(square, group);
            }
            sum = if first + 4 < N { (square * square).mul_add(sum, group) } else { group };
        }
    });
    sum
}

/// Evaluates the first two terms.
#[inline(always)]
fn linear<L: Lanes>(x: Double<L>, coefficients: &[f64]) -> Double<L> {
    if let [constant, slope, ..] = *coefficients { x.mul_add(slope, constant) } else { Value::from(coefficients[0]) }
}
