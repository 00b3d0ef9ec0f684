//! A kernel's values on the host.

use crate::actors::kernel::Number;

#[derive(Clone, Copy)]
pub struct Vector<T, const N: usize>(pub [PaddedLane<T>; N]);

impl<T: Copy, const N: usize> Vector<T, N> {
    #[inline(always)]
    pub fn at(&self, lane: usize) -> T {
        self.0[lane].0
    }
}

/// A lane padded to 8 bytes. The compiler would treat an array of bytes as one integer, and vectorise that badly.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct PaddedLane<T>(pub T);

/// A [`Vector`] from an expression for each lane. The closures of `array::from_fn` are not always inlined.
macro_rules! vector {
    ($blank:expr, $lane:ident => $value:expr) => {{
        use $crate::actors::device::backend::native::vector::{PaddedLane, Vector};
        let mut vector = Vector([PaddedLane($blank); N]);
        let mut $lane = 0;
        while $lane < N {
            vector.0[$lane].0 = $value;
            $lane += 1;
        }
        vector
    }};
}
pub(super) use vector;

impl<T: Number, const N: usize> Vector<T, N> {
    /// Returns the lanes without their padding.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(crate) fn packed(self) -> [T; N] {
        let mut packed = [T::ZERO; N];
        vector!(T::ZERO, lane => std::mem::replace(&mut packed[lane], self.at(lane)));
        packed
    }
}
