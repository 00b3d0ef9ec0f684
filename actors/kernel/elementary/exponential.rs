//! The exponential, the logarithm, and the functions that are made of them.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::pair::{Double, Pair};
use super::series::{over_factorials, over_odd_numbers, polynomial};
use crate::actors::kernel::value::Lanes;

/// The error of [`LN_2`].
const LN_2_LOW: f64 = 2.3190468138462996e-17;
/// Adding this rounds a small float to a whole number, and leaves that number in the low bits of the sum.
pub(super) const ROUNDER: f64 = (3_u64 << 51) as f64;
/// Beyond this argument the exponential is infinite or zero.
const SATURATED: f64 = 750.0;

/// Returns `n` and `r` such that `x = n ln 2 + r`, with a whole `n` and `|r|` at most about `ln 2 / 2`.
#[inline(always)]
fn reduced<L: Lanes>(x: Double<L>) -> (Double<L>, Pair<L>) {
    let n = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    (n, Pair::new(n.mul_add(-LN_2, x), n * -LN_2_LOW))
}

/// Returns `(exp(r) - 1 - r) / r^2` for a [`reduced`] argument.
#[inline(always)]
fn exp_series<L: Lanes>(r: Double<L>) -> Double<L> {
    polynomial(r, const { over_factorials::<12>(2, 1, 1.0) })
}

/// Returns `2^n`, where `shifted` is `n` plus [`ROUNDER`], and `n` is the exponent of a normal float.
#[inline(always)]
fn power_of_two<L: Lanes>(shifted: Double<L>) -> Double<L> {
    ((shifted.reinterpret::<u64>() + 1023) << 52).reinterpret()
}

#[inline(always)]
fn exp_of_small<L: Lanes>(r: Double<L>) -> Double<L> {
    (r * r).mul_add(exp_series(r), r) + 1.0
}

/// Returns `2^n exp(r)`. The power is applied in two halves, since it may be no float itself.
#[inline(always)]
fn exp_of_reduced<L: Lanes>(n: Double<L>, r: Double<L>) -> Double<L> {
    let half = n.mul_add(0.5, ROUNDER);
    let rest = (n - (half - ROUNDER)) + ROUNDER;
    exp_of_small(r) * power_of_two(half) * power_of_two(rest)
}

/// Where the result is a normal float, `n` is simply added to its exponent.
#[inline(always)]
pub(super) fn exp<L: Lanes>(x: Double<L>) -> Double<L> {
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let small = exp_of_small(n.mul_add(-LN_2_LOW, n.mul_add(-LN_2, x)));
    (!x.abs().lt(700.0)).select_with(
        #[inline(always)]
        || {
            let (n, r) = reduced(x.clamp(-SATURATED, SATURATED));
            exp_of_reduced(n, r.rounded())
        },
        (small.reinterpret::<u64>() + (shifted.reinterpret::<u64>() << 52)).reinterpret::<f64>(),
    )
}

/// Returns `k` and `m` such that `x = m 2^k`, with a whole `k` and `m` between the square roots of 1/2 and 2. `x` has
/// to be positive and finite.
#[inline(always)]
fn split<L: Lanes>(x: Double<L>) -> (Double<L>, Double<L>) {
    const LOWEST: u64 = FRAC_1_SQRT_2.to_bits();
    let is_subnormal = x.lt(f64::MIN_POSITIVE);
    let normal = is_subnormal.select(x * (1_u64 << 54) as f64, x);
    let bits = normal.reinterpret::<u64>() + (1_f64.to_bits() - LOWEST);
    let exponent = ((bits >> 52) | ROUNDER.to_bits()).reinterpret::<f64>();
    let bias = is_subnormal.select::<f64>(ROUNDER + 1023.0 + 54.0, ROUNDER + 1023.0);
    (exponent - bias, ((bits & ((1 << 52) - 1)) + LOWEST).reinterpret())
}

/// Returns the logarithm of zero, of infinity or of a NaN.
#[inline(always)]
fn ln_of_extreme<L: Lanes>(x: Double<L>) -> Double<L> {
    x.eq(0.0).select(f64::NEG_INFINITY, x)
}

/// With `f = m - 1` and `s = f / (2 + f)`, `ln m = 2 artanh s`. The sum is arranged so that its largest term is `f`,
/// which is exact.
#[inline(always)]
pub(super) fn ln<L: Lanes>(x: Double<L>) -> Double<L> {
    let (k, m) = split(x);
    let f = m - 1.0;
    let s = f / (2.0 + f);
    let half_square = 0.5 * f * f;
    let series = (s * s).mul_add(polynomial(s * s, const { over_odd_numbers::<10>(2.0, 3, 1.0) }), half_square);
    let ln = k.mul_add(LN_2, f - (half_square - s.mul_add(series, k * LN_2_LOW)));
    (x.gt(0.0) & x.lt(f64::INFINITY)).select(ln, x.lt(0.0).select(f64::NAN, ln_of_extreme(x)))
}

/// Returns the logarithm to about 64 bits, which a power needs because its exponent magnifies the error.
#[inline(always)]
fn precise_ln<L: Lanes>(x: Double<L>) -> Pair<L> {
    let (k, m) = split(x);
    let s = Pair::new(m - 1.0, 0.0).over(Pair::of_sum(m, 1.0.into()));
    let square = s.times(s);
    let series = polynomial(square.high, const { over_odd_numbers::<11>(2.0, 5, 1.0) });
    let two_thirds = Pair::new(2.0 / 3.0, square.high.mul_add(series, f64::EPSILON / 6.0)).normalised();
    let ln_m = s.scaled(2.0.into()).plus(square.times(s).times(two_thirds));
    Pair::new(k, 0.0).times(Pair::new(LN_2, LN_2_LOW)).plus(ln_m).normalised()
}

/// The special cases are those of C's `pow`.
#[inline(always)]
pub(super) fn pow<L: Lanes>(x: Double<L>, y: Double<L>) -> Double<L> {
    let base = x.abs();
    let is_ordinary = base.gt(0.0) & base.lt(f64::INFINITY);
    let product = precise_ln(base).times(Pair::new(y, 0.0));
    let high = is_ordinary.select(product.high, y * ln_of_extreme(base));
    let (n, r) = reduced(high.clamp(-SATURATED, SATURATED));
    let power = exp_of_reduced(n, r.high + (r.low + high.abs().lt(SATURATED).select(product.low, 0.0)));
    let magnitude = (base.eq(1.0) | y.eq(0.0)).select(1.0, power);
    let is_whole = y.floor().eq(y);
    let is_odd = is_whole & (0.5 * y).floor().ne(0.5 * y);
    (is_ordinary & x.lt(0.0) & !is_whole).select(f64::NAN, is_odd.select(magnitude.with_sign_of(x), magnitude))
}

/// `tanh x = e / (e + 2)`, where `e = exp(2x) - 1`. From 20 on the result is 1.
#[inline(always)]
pub(super) fn tanh<L: Lanes>(x: Double<L>) -> Double<L> {
    let (n, Pair { high: r, low }) = reduced(2.0 * x.abs().min(20.0));
    let series = r * r * exp_series(r);
    let scale = power_of_two(n + ROUNDER);
    let leading = Pair::of_sum(scale - 1.0, scale * r);
    let e = Pair { low: scale.mul_add(low.mul_add(1.0 + r + series, series), leading.low), ..leading }.normalised();
    e.over(e.plus(Pair::new(2.0, 0.0))).rounded().with_sign_of(x)
}
