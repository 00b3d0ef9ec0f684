//! The processor's vector instructions.

/// An instruction set for the loops of kernels. All sets produce bit-identical results.
///
/// In a build with debug assertions, kernels use the baseline whatever is chosen.
///
/// `Display` writes the value of `RANKTOR_SIMD` that selects this instruction set.
#[derive(Clone, Copy, Debug, derive_more::Display, PartialEq, Eq)]
#[display("{}", format!("{self:?}").to_lowercase())]
#[non_exhaustive]
pub enum Simd {
    /// The instructions that the program was compiled for: SSE2 on x86-64, unless build flags enable more.
    Baseline,
    /// AVX2 with FMA, on x86-64.
    Avx2,
    /// AVX-512 (F, BW, DQ and VL), on x86-64. Kernels use it from Ice Lake and Zen 4 on, and AVX2 on older processors.
    Avx512,
    /// NEON, on 64-bit Arm.
    Neon,
}

impl Simd {
    pub(crate) const ALL: [Self; 4] = [Self::Baseline, Self::Avx2, Self::Avx512, Self::Neon];

    /// Returns the instruction sets that this processor supports. The last is the widest, and the default.
    pub fn supported() -> Vec<Self> {
        Self::ALL.into_iter().filter(|simd| simd.is_supported()).collect()
    }

    pub(crate) fn is_supported(self) -> bool {
        match self {
            Self::Baseline => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl")
            }
            #[cfg(target_arch = "aarch64")]
            Self::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            _ => false,
        }
    }
}
