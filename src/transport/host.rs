//! The machine that a rank runs on, and the rank's position among the ranks there.

use std::num::NonZero;

use serde::{Deserialize, Serialize};
use sysinfo::System;

use super::cgroups::ControlGroups;
use crate::base::Rank;

/// The machine or container that a rank runs on, and what its ranks share. See [`World::host`](crate::World::host).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Host {
    /// The host name.
    pub name: String,
    /// How many ranks of this job run on the host.
    pub ranks: usize,
    /// How many cores those ranks may use between them, by affinity and the container's quota.
    pub cores: usize,
    /// How many whole cores the container's quota is worth, if it has one.
    pub quota: Option<usize>,
    /// The host's memory in bytes, or the limit of the container or the batch job if that is lower.
    pub memory: u64,
}

impl Host {
    /// Describes this machine as this process sees it, assuming one rank on each core.
    pub(crate) fn detect() -> Self {
        let mut system = System::new();
        system.refresh_memory();
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let groups = ControlGroups::of_this_process();
        Self {
            name: System::host_name().unwrap_or_default(),
            ranks: cores,
            cores,
            quota: groups.cores(),
            memory: groups.memory().unwrap_or(u64::MAX).min(system.total_memory()),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct HostPosition {
    /// The lowest rank of the host.
    pub first: Rank,
    /// How many ranks of the host see the same GPUs as this one, itself included.
    pub sharers: usize,
    /// This rank's index among all ranks of the host.
    pub number: usize,
}
