//! Folds the terms that a kernel's loop has stored for a reduction. Each term is an `f64`, an `i64` or a `u64`.
//!
//! A sum of floats is made exact by the extraction of Rump, Ogita and Oishi. Adding a term to a power of two that is
//! far larger than any term rounds the term to a fixed grid, on which further additions are exact. What the rounding
//! has left goes to a finer grid in the same way. Two grids hold terms within a factor of 2^29 of the largest.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, Simd, dispatch, prelude::*};

use crate::actors::device::backend::native::{TERMS, prefetch};
use crate::actors::kernel::{Binary, Fold, Number, Partial, word_of};
use crate::collective::ExactSum;

/// The terms are padded to a multiple of this, which four vectors of any instruction set divide.
const GROUP: usize = 32;
/// A grid's power of two is this many times the largest term, so all terms together cannot change its exponent.
const HEADROOM: f64 = (4 * TERMS) as f64;
/// What is left after this many extractions is added term by term.
const EXTRACTIONS: usize = 3;

/// Where an operand's next cells probably are, and the size of each. An exact sum prefetches them while it computes.
pub(super) type Upcoming = (*const u8, usize);

/// Returns the term that does not change a minimum or a maximum.
pub(super) fn neutral_term(fold: &Fold) -> u64 {
    let [lowest, highest] = match fold.of.kind {
        'f' => [f64::NEG_INFINITY, f64::INFINITY].map(word_of),
        'i' => [i64::MIN, i64::MAX].map(word_of),
        _ => [0, u64::MAX],
    };
    if fold.operation == Binary::Least { highest } else { lowest }
}

/// Folds the first `count` terms into a partial result. The slice has [`TERMS`] words, and is overwritten.
pub(super) fn fold_terms(fold: &Fold, partial: &mut Partial, terms: &mut [u64], count: usize, upcoming: &[Upcoming]) {
    let terms = &mut terms[..count.next_multiple_of(GROUP)];
    let padding = if fold.operation == Binary::Add { 0 } else { terms[0] };
    terms[count..].fill(padding);
    match partial {
        Partial::Exact(sum) => dispatch!(Level::new(), simd => add_exactly(simd, sum, cast_slice_mut(terms), upcoming)),
        Partial::Word(word) => {
            let folded = dispatch!(Level::new(), simd => match (fold.of.kind, fold.of.size) {
                ('f', 4) => word_of(extreme(simd, fold.operation, cast_slice(terms)) as f32),
                ('f', _) => word_of(extreme(simd, fold.operation, cast_slice(terms))),
                ('i', _) => word_of(fold_integers::<i64>(fold.operation, cast_slice(terms))),
                _ => fold_integers::<u64>(fold.operation, terms),
            });
            *word = fold.combine(*word, folded);
        }
    }
}

#[inline(always)]
fn fold_integers<T: Number>(operation: Binary, terms: &[T]) -> T {
    match operation {
        Binary::Least => terms.iter().fold(T::HIGHEST, |a, &b| T::binary(Binary::Least, a, b)),
        Binary::Greatest => terms.iter().fold(T::LOWEST, |a, &b| T::binary(Binary::Greatest, a, b)),
        _ => terms.iter().fold(T::ZERO, |a, &b| T::binary(Binary::Add, a, b)),
    }
}

/// Returns the least or the greatest term.
#[inline(always)]
fn extreme<S: Simd>(simd: S, operation: Binary, terms: &[f64]) -> f64 {
    let sign = if operation == Binary::Least { 1.0 } else { -1.0 };
    let mut least = [S::f64s::splat(simd, f64::INFINITY); 4];
    // The sign bit of this shows whether any term is negative, which tells -0 from 0.
    let mut joined = S::u64s::splat(simd, 0);
    let mut is_nan = S::mask64s::splat(simd, false);
    for group in terms.chunks_exact(4 * S::f64s::LEN) {
        for (least, terms) in least.iter_mut().zip(group.chunks_exact(S::f64s::LEN)) {
            let terms = S::f64s::from_slice(simd, terms) * sign;
            *least = least.min(terms);
            joined |= terms.bitcast::<S::u64s>();
            is_nan |= terms.is_nan();
        }
    }
    let least = least[0].min(least[1]).min(least[2].min(least[3])).reduce_min();
    let is_negative = joined.as_slice().iter().any(|bits| bits >> 63 == 1);
    if is_nan.any_true() { f64::NAN } else { sign * least.copysign(if is_negative { -1.0 } else { 1.0 }) }
}

#[inline(always)]
fn add_exactly<S: Simd>(simd: S, sum: &mut ExactSum, terms: &mut [f64], upcoming: &[Upcoming]) {
    for extraction in 0..EXTRACTIONS {
        let largest = largest_magnitude(simd, terms);
        // A NaN may hide from that search. The extraction then leaves it among the terms.
        if largest.is_nan() || largest >= f64::MAX / (4.0 * HEADROOM) {
            break;
        }
        let binade = f64::from_bits(largest.max(1e-250).to_bits() & f64::INFINITY.to_bits());
        let coarse = 1.5 * 2.0 * binade * HEADROOM;
        let starts = [coarse, coarse * (f64::EPSILON / 2.0 * HEADROOM)];
        let (totals, is_done) = extract(simd, terms, starts, if extraction == 0 { upcoming } else { &[] });
        totals.into_iter().for_each(|total| sum.add(total));
        if is_done {
            return;
        }
    }
    terms.iter().filter(|&&term| term != 0.0).for_each(|&term| sum.add(term));
}

#[inline(always)]
fn largest_magnitude<S: Simd>(simd: S, terms: &[f64]) -> f64 {
    let mut largest = [S::f64s::splat(simd, 0.0); 4];
    for group in terms.chunks_exact(4 * S::f64s::LEN) {
        for (largest, terms) in largest.iter_mut().zip(group.chunks_exact(S::f64s::LEN)) {
            *largest = largest.max(S::f64s::from_slice(simd, terms).abs());
        }
    }
    largest[0].max(largest[1]).max(largest[2].max(largest[3])).reduce_max()
}

/// Moves the parts of the terms that lie on two grids into two exact totals, and leaves the rests in the terms. Also
/// returns whether all rests are zero.
#[inline(always)]
fn extract<S: Simd>(simd: S, terms: &mut [f64], starts: [f64; 2], upcoming: &[Upcoming]) -> ([f64; 2], bool) {
    let mut sums = [[S::f64s::splat(simd, starts[0]), S::f64s::splat(simd, starts[1])]; 4];
    let mut joined = S::u64s::splat(simd, 0);
    // A product with -1 is exact. Hidden from the compiler, it lets the multipliers share the work with the adders.
    let minus_one = S::f64s::splat(simd, std::hint::black_box(-1.0));
    for (number, group) in terms.chunks_exact_mut(4 * S::f64s::LEN).enumerate() {
        for &(start, size) in upcoming {
            (0..group.len())
                .step_by(8)
                .for_each(|term| prefetch(start.wrapping_add((number * group.len() + term) * size)));
        }
        for (sums, terms) in sums.iter_mut().zip(group.chunks_exact_mut(S::f64s::LEN)) {
            let mut rest = S::f64s::from_slice(simd, terms);
            for sum in sums {
                let before = *sum;
                *sum += rest;
                rest = (*sum - before).mul_add(minus_one, rest);
            }
            joined |= rest.bitcast::<S::u64s>();
            rest.store_slice(terms);
        }
    }
    let mut totals = [0.0; 2];
    for sums in sums {
        totals[0] += (sums[0] - starts[0]).reduce_sum();
        totals[1] += (sums[1] - starts[1]).reduce_sum();
    }
    (totals, joined.as_slice().iter().all(|bits| bits << 1 == 0))
}
