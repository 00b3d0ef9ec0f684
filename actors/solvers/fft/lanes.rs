//! Numbers for rustfft that have one lane for each of several lines.
//!
//! rustfft's own vector code chooses its algorithms by the processor, so its bits differ between machines. With these
//! types it runs its portable code, on a whole vector register at once.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use rustfft::num_traits::{FromPrimitive, Num, One, Signed, Zero};

/// Every operation is written out for each lane. rustfft's butterflies have thousands, and a loop in each would take
/// minutes to compile.
macro_rules! line_lanes {
    ($name:ident($float:ty; $count:literal): $($lane:literal)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        pub(super) struct $name([$float; $count]);

        line_lanes!($name, Add, add, +, $($lane)+);
        line_lanes!($name, Sub, sub, -, $($lane)+);
        line_lanes!($name, Mul, mul, *, $($lane)+);
        line_lanes!($name, Div, div, /, $($lane)+);
        line_lanes!($name, Rem, rem, %, $($lane)+);

        impl Neg for $name {
            type Output = Self;

            #[inline]
            fn neg(self) -> Self {
                Self([$(-self.0[$lane]),+])
            }
        }

        impl Zero for $name {
            #[inline]
            fn zero() -> Self {
                Self([0.0; $count])
            }

            fn is_zero(&self) -> bool {
                *self == Self::zero()
            }
        }

        impl One for $name {
            fn one() -> Self {
                Self([1.0; $count])
            }
        }

        impl Num for $name {
            type FromStrRadixErr = <$float as Num>::FromStrRadixErr;

            fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
                <$float>::from_str_radix(text, radix).map(|number| Self([number; $count]))
            }
        }

        impl Signed for $name {
            fn abs(&self) -> Self {
                Self(self.0.map(<$float>::abs))
            }

            fn abs_sub(&self, other: &Self) -> Self {
                Self((*self - *other).0.map(|difference| difference.max(0.0)))
            }

            fn signum(&self) -> Self {
                Self(self.0.map(<$float>::signum))
            }

            fn is_positive(&self) -> bool {
                self.0.iter().all(|&lane| lane > 0.0)
            }

            fn is_negative(&self) -> bool {
                self.0.iter().all(|&lane| lane < 0.0)
            }
        }

        impl FromPrimitive for $name {
            fn from_i64(number: i64) -> Option<Self> {
                Self::from_f64(number as f64)
            }

            fn from_u64(number: u64) -> Option<Self> {
                Self::from_f64(number as f64)
            }

            #[inline]
            fn from_f64(number: f64) -> Option<Self> {
                Some(Self([number as $float; $count]))
            }
        }
    };
    ($name:ident, $operator:ident, $method:ident, $symbol:tt, $($lane:literal)+) => {
        impl $operator for $name {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                Self([$(self.0[$lane] $symbol other.0[$lane]),+])
            }
        }
    };
}

line_lanes!(TwoDoubles(f64; 2): 0 1);
line_lanes!(FourSingles(f32; 4): 0 1 2 3);
