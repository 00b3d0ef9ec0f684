//! Loads, stores and the four basic operations on floats, in explicit vectors.
//!
//! Left to find vectors in a large kernel by itself, the compiler swaps the operands of additions in single lanes, and
//! then shuffles them back. These functions pin each lane to its place, and leave it only small steps between them.
//!
//! `B` is 32 only in the loop for AVX2 and 64 only in that for AVX-512, so the processor has those instructions.

use std::arch::x86_64::*;
use std::mem::transmute_copy;

use super::vector::{Vector, vector};
use crate::actors::kernel::{Binary, Number};

/// Calls a macro with the register type for `N` lanes of `T`, the indices of the registers needed, and their
/// intrinsics.
macro_rules! in_registers {
    ($then:ident, else $otherwise:expr) => {
        match const { (size_of::<T>(), N, B) } {
            (4, 4, _) => $then!(__m128, [0], _mm_add_ps, _mm_sub_ps, _mm_mul_ps, _mm_div_ps),
            (8, 4, 16) => $then!(__m128d, [0, 1], _mm_add_pd, _mm_sub_pd, _mm_mul_pd, _mm_div_pd),
            (4, 8, 32) => $then!(__m256, [0], _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_div_ps),
            (8, 4, 32) => $then!(__m256d, [0], _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_div_pd),
            (8, 8, 32) => $then!(__m256d, [0, 1], _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_div_pd),
            (4, 16, 64) => $then!(__m512, [0], _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_div_ps),
            (8, 16, 64) => $then!(__m512d, [0, 1], _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_div_pd),
            _ => $otherwise,
        }
    };
}

/// Copies the lanes as whole registers. Returns `false`, and copies nothing, if no register type fits them.
///
/// # Safety
///
/// The lanes may be read at `from`, and written at `to`.
#[inline(always)]
pub(crate) unsafe fn copy_registers<T, const N: usize, const B: usize>(from: *const T, to: *mut T) -> bool {
    macro_rules! copy_registers {
        ($register:ty, [$($number:literal),+], $($operation:ident),+) => {{
            #[repr(C, packed)]
            struct Unaligned($register);
            $((*to.cast::<Unaligned>().add($number)).0 = (*from.cast::<Unaligned>().add($number)).0;)+
            true
        }};
    }
    // SAFETY: the caller's promise, and the registers are as large as the lanes.
    unsafe { in_registers!(copy_registers, else false) }
}

/// Adds, subtracts, multiplies or divides floats. Returns `None` for any other operation or type.
#[inline(always)]
pub(super) fn arithmetic<T: Number, const N: usize, const B: usize>(
    operation: Binary,
    a: Vector<T, N>,
    b: Vector<T, N>,
) -> Option<Vector<T, N>> {
    if T::KIND != 'f' || !matches!(operation, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div) {
        return None;
    }
    macro_rules! compute {
        ($register:ty, [$($number:literal),+], $add:ident, $sub:ident, $mul:ident, $div:ident) => {{
            let [a, b]: [[$register; [$($number),+].len()]; 2] = [transmute_copy(&a.packed()), transmute_copy(&b.packed())];
            transmute_copy::<_, [T; N]>(&[$(match operation {
                Binary::Add => $add(a[$number], b[$number]),
                Binary::Sub => $sub(a[$number], b[$number]),
                Binary::Mul => $mul(a[$number], b[$number]),
                _ => $div(a[$number], b[$number]),
            }),+])
        }};
    }
    // SAFETY: the registers are as large as the lanes, and the processor has them.
    let result = unsafe { in_registers!(compute, else return None) };
    Some(vector!(T::ZERO, lane => result[lane]))
}
