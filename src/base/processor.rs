//! The vendor of the processor, for sizes whose best values differ between vendors.

use std::sync::LazyLock;

pub(crate) fn is_amd() -> bool {
    // In a virtual machine, CPUID traps to the hypervisor.
    static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
        cfg_select! {
            // The vendor string of AMD's processors is "AuthenticAMD".
            target_arch = "x86_64" => { std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth" }
            _ => { false }
        }
    });
    *IS_AMD
}
