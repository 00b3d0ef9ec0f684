//! The sine, the cosine, the tangent and the arc tangent.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, SQRT_2};

use super::exponential::ROUNDER;
use super::pair::{Double, Pair};
use super::series::{over_factorials, over_odd_numbers, polynomial};
use crate::actors::kernel::value::{Lanes, Value};

type Word<L> = Value<u64, L>;

/// The sum of these three is a right angle, to 160 bits.
const RIGHT_ANGLE: [f64; 3] = [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];

/// Angles from this on need more bits of pi than [`RIGHT_ANGLE`] has.
const LARGE: f64 = (1_u64 << 36) as f64;

/// The bits of `2 / pi`. The first word is its integer part.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 20] = [
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
];

const LOW_HALF: u64 = u32::MAX as u64;

/// An angle as a number of right angles, of which only the two low bits count, and a rest of at most half of one.
struct Reduced<L: Lanes> {
    quadrant: Word<L>,
    rest: Pair<L>,
}

/// Reduces an angle below [`LARGE`] by Cody and Waite's method.
#[inline(always)]
fn reduce_small<L: Lanes>(x: Double<L>) -> Reduced<L> {
    let shifted = x.mul_add(FRAC_2_PI, ROUNDER);
    let minus_n = ROUNDER - shifted;
    let first = Pair::new(minus_n.mul_add(RIGHT_ANGLE[0], x), minus_n * RIGHT_ANGLE[2]);
    let rest = first.plus(Pair::of_product(minus_n, RIGHT_ANGLE[1].into())).normalised();
    Reduced { quadrant: shifted.reinterpret(), rest }
}

/// Returns the high word of a product whose first factor has at most 63 bits.
#[inline(always)]
fn high_product<L: Lanes>(a: Word<L>, b: Word<L>) -> Word<L> {
    let middle = (a & LOW_HALF) * (b >> 32) + (((a & LOW_HALF) * (b & LOW_HALF)) >> 32);
    (a >> 32) * (b >> 32) + (middle >> 32) + (((a >> 32) * (b & LOW_HALF) + (middle & LOW_HALF)) >> 32)
}

/// Reduces a positive angle by Payne and Hanek's method: the significand is multiplied by those 192 bits of `2 / pi`
/// that decide the product modulo 4.
#[inline(always)]
fn reduce_large<L: Lanes>(x: Double<L>) -> Reduced<L> {
    let bits = x.reinterpret::<u64>();
    let significand = (bits & ((1 << 52) - 1)) | (1 << 52);
    let first_bit = (bits >> 52) - 1013;
    let mut words = [Value::from(0); 4];
    for (first_word, window) in TWO_OVER_PI.windows(4).enumerate() {
        let is_first = (first_bit >> 6).eq(first_word as u64);
        crate::unrolled!(i in [0, 1, 2, 3] { words[i] = is_first.select(window[i], words[i]) });
    }
    let shift = first_bit & 63;
    crate::unrolled!(i in [0, 1, 2] { words[i] = (words[i] << shift) | ((words[i + 1] >> 1) >> (63 - shift)) });

    // These two words are the number of right angles, with two bits before the point.
    let carried = high_product(significand, words[2]);
    let low = significand * words[1] + carried;
    let high = significand * words[0] + high_product(significand, words[1]) + low.lt(carried).select(1, 0);
    let quadrant = (high + (1 << 61)) >> 62;
    let high = high - (quadrant << 62);
    let upper = Pair::of_sum((high & !LOW_HALF).cast::<i64>().cast(), (high & LOW_HALF).cast());
    let lower = Pair::of_sum((low & !LOW_HALF).cast(), (low & LOW_HALF).cast());
    let fraction = upper.plus(lower.scaled((1.0 / (1_u128 << 64) as f64).into())).normalised();
    let unit = Pair::new(RIGHT_ANGLE[0], RIGHT_ANGLE[1]).scaled((1.0 / (1_u64 << 62) as f64).into());
    Reduced { quadrant, rest: fraction.times(unit).normalised() }
}

impl<L: Lanes> Reduced<L> {
    /// Returns the sine of the angle plus this many right angles.
    #[inline(always)]
    fn sine(&self, right_angles: u64) -> Pair<L> {
        let Pair { high: r, low } = self.rest;
        let square = Pair::of_product(r, r);
        let z = square.high;
        let leading = Pair::new(1.0, -0.5 * z).normalised();
        let odd_terms = polynomial(z, const { over_factorials::<8>(3, 2, -1.0) });
        let even_terms = polynomial(z, const { over_factorials::<7>(4, 2, -1.0) });
        let sine_tail = (-r * z).mul_add(odd_terms, low * leading.high);
        let cosine_tail = (z * z).mul_add(even_terms, leading.low - r.mul_add(low, 0.5 * square.low));
        let quadrant = self.quadrant + right_angles;
        let is_sine = (quadrant & 1).eq(0);
        let magnitude = Pair::new(is_sine.select(r, leading.high), is_sine.select(sine_tail, cosine_tail));
        magnitude.scaled((quadrant & 2).eq(0).select(1.0, -1.0))
    }

    #[inline(always)]
    fn tangent(&self) -> Double<L> {
        self.sine(0).over(self.sine(1).normalised()).rounded()
    }
}

/// Evaluates an expression for the reduced magnitude of an angle. An infinite angle gives a NaN.
macro_rules! of_magnitude {
    ($x:ident, $angle:ident => $value:expr) => {{
        let magnitude = $x.abs();
        let $angle = reduce_small(magnitude);
        magnitude.ge(LARGE).select_with(
            #[inline(always)]
            || {
                let $angle = reduce_large(magnitude);
                magnitude.lt(f64::INFINITY).select($value, f64::NAN)
            },
            $value,
        )
    }};
}

#[inline(always)]
pub(super) fn sin<L: Lanes>(x: Double<L>) -> Double<L> {
    of_magnitude!(x, angle => angle.sine(0).rounded()) * Value::from(1.0).with_sign_of(x)
}

#[inline(always)]
pub(super) fn cos<L: Lanes>(x: Double<L>) -> Double<L> {
    of_magnitude!(x, angle => angle.sine(1).rounded())
}

#[inline(always)]
pub(super) fn tan<L: Lanes>(x: Double<L>) -> Double<L> {
    of_magnitude!(x, angle => angle.tangent()) * Value::from(1.0).with_sign_of(x)
}

/// The result is a multiple of 45 degrees, plus or minus an angle of at most half that. The special cases are those of
/// C's `atan2`.
#[inline(always)]
pub(super) fn atan2<L: Lanes>(y: Double<L>, x: Double<L>) -> Double<L> {
    let short = y.abs().min(x.abs());
    let long = y.abs().max(x.abs());
    // The scale keeps the sum below from overflowing, and the remainder of the division from underflowing.
    let scale = long.gt(1e300).select(0.25, long.lt(1e-200).select::<f64>((1_u128 << 127) as f64, 1.0));
    let is_infinite = long.eq(f64::INFINITY);
    let short = is_infinite.select(short.eq(f64::INFINITY).select(1.0, 0.0), short * scale);
    let long = (is_infinite | long.eq(0.0)).select(1.0, long * scale);

    let is_near_diagonal = short.gt((SQRT_2 - 1.0) * long);
    let numerator = Pair::of_sum(short, is_near_diagonal.select(-long, 0.0));
    let t = numerator.over(Pair::of_sum(long, is_near_diagonal.select(short, 0.0)));
    let z = t.high * t.high;
    let series = polynomial(z, const { over_odd_numbers::<21>(-1.0, 3, -1.0) });
    let small = Pair { low: (t.high * z).mul_add(series, t.low * (1.0 - z)), ..t };

    let is_steep = y.abs().gt(x.abs());
    let is_left = x.reinterpret::<i64>().lt(0);
    let right_angles = is_near_diagonal.select::<f64>(0.5, 0.0);
    let right_angles = is_steep.select(1.0 - right_angles, right_angles);
    let right_angles = is_left.select(2.0 - right_angles, right_angles);
    let large = Pair::new(right_angles, 0.0).times(Pair::new(RIGHT_ANGLE[0], RIGHT_ANGLE[1]));
    let angle = large.plus(small.scaled((is_steep ^ is_left).select(-1.0, 1.0))).rounded();
    (x.is_nan() | y.is_nan()).select(f64::NAN, angle.with_sign_of(y))
}
