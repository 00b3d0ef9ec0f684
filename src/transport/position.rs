//! A rank's position among the ranks of its host.

use crate::base::Rank;

#[derive(Clone, Copy)]
pub(crate) struct HostPosition {
    /// The lowest rank of the host.
    pub first: Rank,
    /// How many ranks of the host see the same GPUs as this one, itself included.
    pub sharers: usize,
    /// This rank's index among all ranks of the host.
    pub number: usize,
}

/// Returns a value that is equal for two processes of a host if they see the same GPUs. A launcher may show each rank
/// only its own.
#[cfg(feature = "mpi")]
pub(super) fn view_of_gpus(rank: Rank) -> u64 {
    let variable = |name| std::env::var(name).ok();
    // With GPUs per task, Slurm may hide the other GPUs, so that every rank sees its own as number 0.
    let has_its_own = variable("SLURM_GPUS_PER_TASK").is_some()
        || variable("SLURM_TRES_PER_TASK").is_some_and(|resources| resources.contains("gpu"));
    crate::base::fingerprint((variable("CUDA_VISIBLE_DEVICES"), has_its_own.then_some(rank)))
}
