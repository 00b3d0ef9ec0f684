//! The machine that a rank runs on, and the rank's position among the ranks there.

use std::num::NonZero;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sysinfo::System;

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
    /// The host's memory in bytes, or the container's limit if that is lower.
    pub memory: u64,
}

impl Host {
    /// Describes this machine as this process sees it, assuming one rank on each core.
    pub(crate) fn detect() -> Self {
        let mut system = System::new();
        system.refresh_memory();
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            name: System::host_name().unwrap_or_default(),
            ranks: cores,
            cores,
            quota: quota(),
            memory: system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory),
        }
    }
}

/// Returns the lowest CPU quota, in whole cores, of this process's cgroup and its ancestors. Both cgroup v1 and v2 are
/// read.
fn quota() -> Option<usize> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let quotas = groups.flat_map(|(controllers, group)| {
        let (root, files): (_, &[_]) = match controllers {
            "" => ("/sys/fs/cgroup", &["cpu.max"]),
            _ if controllers.split(',').any(|name| name == "cpu") => {
                ("/sys/fs/cgroup/cpu", &["cpu.cfs_quota_us", "cpu.cfs_period_us"])
            }
            _ => ("", &[]),
        };
        // A container sees its own group as the root, whatever that is called outside.
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(move |group| {
            let texts = files.iter().map(|file| std::fs::read_to_string(Path::new(root).join(group).join(file)).ok());
            let text = texts.collect::<Option<String>>()?;
            let mut numbers = text.split_whitespace().map(|number| number.parse::<usize>().ok());
            numbers.next()??.checked_div(numbers.next()??)
        })
    });
    quotas.min()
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
