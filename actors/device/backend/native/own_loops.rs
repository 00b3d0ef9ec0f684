//! Compiles a user's own loop for an instruction set.

use crate::rank::Simd;

impl Simd {
    /// Runs a loop of your own with this instruction set. Mark the closure, and what it calls, `#[inline(always)]`.
    ///
    /// ```
    /// ranktor::run(async |world| {
    ///     let mut numbers = vec![1.0_f32; 1000];
    ///     world.simd().run(#[inline(always)] || numbers.iter_mut().for_each(|number| *number *= 3.0));
    ///     assert_eq!(numbers[999], 3.0);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), ranktor::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If this processor [lacks the instruction set](Self::supported).
    #[inline]
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        assert!(self.is_supported(), "this processor has no {self}");
        match self {
            // SAFETY: the processor has them.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => unsafe { with_avx2(work) },
            // SAFETY: the processor has them.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => unsafe { with_avx512(work) },
            _ => work(),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
    work()
}
