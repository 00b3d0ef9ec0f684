//! The machine that a rank runs on.

use std::num::NonZero;

use serde::{Deserialize, Serialize};
use sysinfo::System;

/// The machine or container that a rank runs on, and what its ranks share. See [`World::host`](crate::World::host).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Host {
    /// Its host name.
    pub name: String,
    /// How many ranks of this job it runs.
    pub ranks: usize,
    /// How many cores those ranks may use between them, by affinity and the container's quota.
    pub cores: usize,
    /// Its memory in bytes, or the container's limit if that is lower.
    pub memory: u64,
}

impl Host {
    /// This machine as this process sees it, with one rank on each core.
    pub(crate) fn detect() -> Self {
        let mut system = System::new();
        system.refresh_memory();
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            name: System::host_name().unwrap_or_default(),
            ranks: cores,
            cores,
            memory: system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory),
        }
    }
}
