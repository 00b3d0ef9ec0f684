//! Where a rank stands among those of its host.

use crate::base::{Rank, fingerprint};

#[derive(Clone, Copy)]
pub(crate) struct HostPosition {
    /// The lowest rank of the host.
    pub first: Rank,
    /// How many ranks of the host see the same GPUs as this one, itself included.
    pub sharers: usize,
    /// Its number among all ranks of the host.
    pub number: usize,
}

/// Equal for two processes of a host if they see the same GPUs. A launcher may show each rank its own.
#[cfg(feature = "mpi")]
pub(super) fn view_of_gpus(rank: Rank) -> u64 {
    let variable = |name| std::env::var(name).ok();
    // Slurm may then hide the others, so that every rank's is number 0.
    let has_its_own = variable("SLURM_GPUS_PER_TASK").is_some()
        || variable("SLURM_TRES_PER_TASK").is_some_and(|resources| resources.contains("gpu"));
    fingerprint((variable("CUDA_VISIBLE_DEVICES"), has_its_own.then_some(rank)))
}
