//! The vendor of the processor, for sizes whose best values differ between vendors.

pub(crate) fn is_amd() -> bool {
    cfg_select! {
        // The vendor string of AMD's processors is "AuthenticAMD".
        target_arch = "x86_64" => { std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth" }
        _ => { false }
    }
}
