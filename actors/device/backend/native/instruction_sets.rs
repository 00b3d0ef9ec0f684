//! Chooses among the loops that a kernel is compiled to, and compiles a function for the instructions of each.

use crate::rank::Simd;

/// One of the loops that a kernel is compiled to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LoopKind {
    pub(super) simd: Simd,
    pub lanes: usize,
}

impl LoopKind {
    pub const BASELINE: Self = Self { simd: Simd::Baseline, lanes: 4 };

    /// Returns the loop for a kernel over rows. A list's groups have as many rows as it has lanes, and larger groups
    /// list more pairs that are too far apart, so it has eight lanes only if one register holds them.
    pub fn for_rows(simd: Simd) -> Self {
        Self::choose(simd, true)[1]
    }

    /// Returns the instructions that the back end's own loops may use under this setting.
    pub fn level(simd: Simd) -> fearless_simd::Level {
        let best = fearless_simd::Level::new();
        match simd {
            Simd::Baseline => fearless_simd::Level::baseline(),
            #[cfg(target_arch = "x86_64")]
            Simd::Avx2 => best.as_avx2().map_or(best, fearless_simd::Level::Avx2),
            _ => best,
        }
    }

    /// Returns the loops of four lanes and of the most lanes that are worthwhile, for an instruction set. `is_crowded`
    /// says that the kernel has too many values at once for two registers each.
    ///
    /// A debug build has only the baseline. It would gain little from the others, and take much longer to compile.
    pub fn choose(simd: Simd, is_crowded: bool) -> [Self; 2] {
        let level = fearless_simd::Level::new();
        let most = if is_crowded { 4 } else { 8 };
        let kinds = match (simd, level) {
            _ if cfg!(debug_assertions) => return [Self::BASELINE; 2],
            #[cfg(target_arch = "x86_64")]
            (Simd::Avx512, _) if level.as_avx512().is_some() => [(Simd::Avx2, 4), (Simd::Avx512, 8)],
            #[cfg(target_arch = "x86_64")]
            (Simd::Avx512 | Simd::Avx2, _) if level.as_avx2().is_some() => [(Simd::Avx2, 4), (Simd::Avx2, most)],
            (Simd::Neon, _) if cfg!(target_arch = "aarch64") && !is_crowded => [(Simd::Baseline, 4), (simd, most)],
            _ => return [Self::BASELINE; 2],
        };
        kinds.map(|(simd, lanes)| Self { simd, lanes })
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) type Baseline = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
pub(super) type Baseline = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) type Baseline = fearless_simd::Fallback;

/// Calls a macro that defines a function, once for each instruction set that has a loop of four lanes or its widest.
macro_rules! for_each_instruction_set {
    ($define:ident) => {
        $define!(fn with_baseline for registers::Four<Baseline>);
        #[cfg(all(target_arch = "aarch64", not(debug_assertions)))]
        $define!(fn with_neon for registers::Eight<Baseline>);
        for_avx2!($define, with_four_of_avx2, Four);
        #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
        $define! {
            #[target_feature(enable = "avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma,avx512vbmi,avx512vbmi2")]
            #[target_feature(enable = "avx512vl,avx512vnni,avx512vpopcntdq,adx,aes,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt")]
            #[target_feature(enable = "movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves")]
            fn with_avx512 for registers::Eight<fearless_simd::Avx512>
        }
    };
}
pub(super) use for_each_instruction_set;

/// The lists of features here and above are those of fearless_simd's levels.
macro_rules! for_avx2 {
    ($define:ident, $name:ident, $lanes:ident) => {
        #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
        $define! {
            #[target_feature(enable = "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")]
            fn $name for registers::$lanes<fearless_simd::Avx2>
        }
    };
}
pub(super) use for_avx2;

#[inline(always)]
pub(crate) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, for any address, and every such processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}
