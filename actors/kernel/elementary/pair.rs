//! Double-double arithmetic: a number as the unevaluated sum of two floats, with about 100 significant bits.

use crate::actors::kernel::value::{Lanes, Value};

pub(super) type Double<L> = Value<f64, L>;

#[derive_where::derive_where(Clone, Copy)]
pub(super) struct Pair<L: Lanes> {
    pub high: Double<L>,
    pub low: Double<L>,
}

impl<L: Lanes> Pair<L> {
    #[inline(always)]
    pub fn new(high: impl Into<Double<L>>, low: impl Into<Double<L>>) -> Self {
        Self { high: high.into(), low: low.into() }
    }

    /// Adds two floats exactly, by Knuth's two-sum.
    #[inline(always)]
    pub fn of_sum(a: Double<L>, b: Double<L>) -> Self {
        let high = a + b;
        let taken = high - a;
        Self { high, low: (a - (high - taken)) + (b - taken) }
    }

    /// Multiplies two floats exactly.
    #[inline(always)]
    pub fn of_product(a: Double<L>, b: Double<L>) -> Self {
        let high = a * b;
        Self { high, low: a.mul_add(b, -high) }
    }

    /// Makes the low part smaller than the last bit of the high one. It must not be larger than the high part.
    #[inline(always)]
    pub fn normalised(self) -> Self {
        let high = self.rounded();
        Self { high, low: self.low - (high - self.high) }
    }

    #[inline(always)]
    pub fn rounded(self) -> Double<L> {
        self.high + self.low
    }

    /// Multiplies both parts by a factor for which that is exact, such as a sign.
    #[inline(always)]
    pub fn scaled(self, factor: Double<L>) -> Self {
        Self { high: self.high * factor, low: self.low * factor }
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        let sum = Self::of_sum(self.high, other.high);
        Self { low: sum.low + (self.low + other.low), ..sum }
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        let product = Self::of_product(self.high, other.high);
        Self { low: self.high.mul_add(other.low, self.low.mul_add(other.high, product.low)), ..product }
    }

    /// The divisor has to be normalised.
    #[inline(always)]
    pub fn over(self, divisor: Self) -> Self {
        let high = self.high / divisor.high;
        let rest = (-high).mul_add(divisor.low, (-high).mul_add(divisor.high, self.high) + self.low);
        Self { high, low: rest / divisor.high }
    }
}
