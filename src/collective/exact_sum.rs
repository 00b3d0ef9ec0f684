//! Adds floats with no rounding, in a fixed-point number wide enough for any of them.

use serde::{Deserialize, Serialize};

/// A finite f64 is an integer multiple of 2^-1074, and that integer is below 2^2098. The remaining bits leave room for
/// 2^64 terms.
const LIMBS: usize = 69;
const LIMB_BITS: usize = 32;
const FRACTION_BITS: usize = 52;

/// Each term adds less than 2^32 to a limb, so this many cannot overflow one.
const TERMS_BETWEEN_CARRIES: usize = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ExactSum {
    /// The least significant limb comes first. After `carry` all but the last are in `0..2^32`, and the last has the
    /// sign.
    limbs: Vec<i64>,
    /// The sum of the infinities and NaNs.
    unbounded: f64,
}

impl Default for ExactSum {
    fn default() -> Self {
        Self { limbs: vec![0; LIMBS], unbounded: 0.0 }
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        for (count, term) in terms.into_iter().enumerate() {
            sum.add(term);
            if count % TERMS_BETWEEN_CARRIES == TERMS_BETWEEN_CARRIES - 1 {
                sum.carry();
            }
        }
        sum.carry();
        sum
    }
}

impl ExactSum {
    /// The size of the form that [`Self::from_words`] reads.
    pub const WORDS: usize = LIMBS + 1;

    /// Reads the limbs after a carry, followed by the sum of the infinities and NaNs.
    pub fn from_words(words: &[u64]) -> Self {
        Self { limbs: bytemuck::cast_slice(&words[..LIMBS]).to_vec(), unbounded: f64::from_bits(words[LIMBS]) }
    }

    /// Call [`Self::carry`] after at most 2^30 terms, and before merging or rounding.
    #[inline]
    pub fn add(&mut self, term: f64) {
        if !term.is_finite() {
            self.unbounded += term;
            return;
        }
        let bits = term.abs().to_bits();
        // Subnormals share the scale of the smallest normals, and lack the leading one.
        let scale = ((bits >> FRACTION_BITS) as usize).saturating_sub(1);
        let digits = u128::from(bits - ((scale as u64) << FRACTION_BITS)) << (scale % LIMB_BITS);
        let sign = if term < 0.0 { -1 } else { 1 };
        for (index, limb) in self.limbs[scale / LIMB_BITS..][..3].iter_mut().enumerate() {
            *limb += sign * i64::from((digits >> (index * LIMB_BITS)) as u32);
        }
    }

    pub fn carry(&mut self) {
        for index in 0..LIMBS - 1 {
            self.limbs[index + 1] += self.limbs[index] >> LIMB_BITS;
            self.limbs[index] &= i64::from(u32::MAX);
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.limbs.iter_mut().zip(other.limbs).for_each(|(limb, other)| *limb += other);
        self.unbounded += other.unbounded;
        self.carry();
        self
    }

    /// Rounds to the nearest float, with ties to even.
    pub fn round(self) -> f64 {
        self.round_with(|digits, is_half, has_more| digits + u64::from(is_half && (has_more || digits & 1 == 1)))
    }

    /// Rounds to an odd `f64` first, which makes the second rounding as good as a single one.
    pub fn round_to_f32(self) -> f32 {
        self.round_with(|digits, is_half, has_more| digits | u64::from(is_half || has_more)) as f32
    }

    /// `rounded` gets the leading 53 bits, the bit after them, and whether any later bit is set.
    fn round_with(mut self, rounded: fn(u64, bool, bool) -> u64) -> f64 {
        if self.unbounded != 0.0 {
            return if self.unbounded.is_nan() { f64::NAN } else { self.unbounded };
        }
        let negative = self.limbs[LIMBS - 1] < 0;
        if negative {
            self.limbs.iter_mut().for_each(|limb| *limb = -*limb);
            self.carry();
        }
        let bit = |index: usize| (self.limbs[index / LIMB_BITS] >> (index % LIMB_BITS)) as u64 & 1;
        let Some(top) = self.limbs.iter().rposition(|&limb| limb != 0) else { return 0.0 };
        let scale = (top * LIMB_BITS + self.limbs[top].ilog2() as usize).saturating_sub(FRACTION_BITS);
        let digits = (0..=FRACTION_BITS).fold(0, |digits, index| digits | bit(scale + index) << index);
        let bottom = self.limbs.iter().position(|&limb| limb != 0).unwrap_or(top);
        let has_more = bottom * LIMB_BITS + self.limbs[bottom].trailing_zeros() as usize + 1 < scale;
        let digits = rounded(digits, scale > 0 && bit(scale - 1) == 1, has_more);
        // The leading one, and a carry out of the digits, each add one to the exponent, as they should.
        let bits = ((scale as u64) << FRACTION_BITS) + digits;
        let magnitude = f64::from_bits(bits.min(f64::INFINITY.to_bits()));
        if negative { -magnitude } else { magnitude }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sum(terms: &[f64]) -> f64 {
        terms.iter().copied().collect::<ExactSum>().round()
    }

    #[test]
    fn edge_cases_round_as_ieee_does() {
        let half_ulp = f64::EPSILON / 2.0;
        assert_eq!(sum(&[]).to_bits(), 0);
        assert_eq!(sum(&[1e16, 1.0, -1e16]), 1.0);
        assert_eq!(sum(&[1.0, half_ulp]), 1.0);
        assert_eq!(sum(&[1.0, half_ulp, 5e-324]), 1.0 + f64::EPSILON);
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]), f64::MAX);
        assert_eq!(sum(&[-f64::MAX, -f64::MAX]), f64::NEG_INFINITY);
        assert_eq!(sum(&[f64::INFINITY, 1.0]), f64::INFINITY);
        assert!(sum(&[f64::INFINITY, f64::NEG_INFINITY]).is_nan());
    }

    fn finite() -> impl Strategy<Value = f64> {
        use prop::num::f64::{NEGATIVE, NORMAL, POSITIVE, SUBNORMAL};
        POSITIVE | NEGATIVE | NORMAL | SUBNORMAL
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn two_terms_agree_with_the_hardware(a in finite(), ratio in -4.0..4.0_f64, shift in 0..60) {
            let b = a * ratio / 2_f64.powi(shift);
            prop_assert_eq!(sum(&[a, b]), a + b);
        }

        #[test]
        fn whole_numbers_agree_with_integers_however_they_are_split(
            terms in prop::collection::vec((any::<i32>(), 0..80_u32), 0..40),
            noise in prop::collection::vec(finite(), 0..10),
            cut in any::<prop::sample::Index>(),
        ) {
            let whole: Vec<i128> = terms.iter().map(|&(digits, shift)| i128::from(digits) << shift).collect();
            let negated = noise.iter().map(|term| -term);
            let all: Vec<f64> =
                noise.iter().copied().chain(whole.iter().map(|&term| term as f64)).chain(negated).collect();
            let (left, right) = all.split_at(cut.index(all.len() + 1));
            let merged = ExactSum::merge(right.iter().copied().collect(), left.iter().copied().collect());
            prop_assert_eq!(merged.round(), whole.iter().sum::<i128>() as f64);
        }
    }
}
