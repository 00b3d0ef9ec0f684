//! The limits that Linux's control groups put on this process, in their versions 1 and 2.

use std::path::{Path, PathBuf};

pub(super) struct ControlGroups {
    /// Where the groups are mounted.
    root: PathBuf,
    /// The text of `/proc/self/cgroup`, which is empty on other systems.
    memberships: String,
}

impl ControlGroups {
    pub fn of_this_process() -> Self {
        let memberships = cfg!(target_os = "linux").then(|| std::fs::read_to_string("/proc/self/cgroup").ok());
        Self { root: "/sys/fs/cgroup".into(), memberships: memberships.flatten().unwrap_or_default() }
    }

    /// Returns the lowest CPU quota, in whole cores.
    pub fn cores(&self) -> Option<usize> {
        let quotas = self.limits("cpu", &["cpu.cfs_quota_us", "cpu.cfs_period_us"], &["cpu.max"]);
        quotas.iter().filter_map(|numbers| numbers.first()?.checked_div(*numbers.get(1)?)).min().map(|it| it as usize)
    }

    /// Returns the lowest limit on memory, in bytes.
    pub fn memory(&self) -> Option<u64> {
        self.limits("memory", &["memory.limit_in_bytes"], &["memory.max"]).into_iter().flatten().min()
    }

    /// Returns the numbers in a controller's files of version 1 or 2, for each of this process's groups and their
    /// ancestors that has a limit. A container sees its own group as the root, whatever that is called outside.
    fn limits(&self, controller: &str, first_version: &[&str], second_version: &[&str]) -> Vec<Vec<u64>> {
        let mut limits = Vec::new();
        for (controllers, group) in self.memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
        {
            let (root, files) = match controllers {
                "" => (self.root.clone(), second_version),
                _ if controllers.split(',').any(|name| name == controller) => {
                    (self.root.join(controller), first_version)
                }
                _ => continue,
            };
            limits.extend(Path::new(group.trim_start_matches('/')).ancestors().filter_map(|group| {
                let texts = files.iter().map(|file| std::fs::read_to_string(root.join(group).join(file)).ok());
                texts.collect::<Option<String>>()?.split_whitespace().map(|number| number.parse().ok()).collect()
            }));
        }
        limits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(memberships: &str, files: &[(&str, &str)]) -> (Option<usize>, Option<u64>) {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        let groups = ControlGroups { root: root.path().into(), memberships: memberships.into() };
        (groups.cores(), groups.memory())
    }

    #[test]
    fn the_limit_of_a_batch_job_is_found_above_its_task_and_that_of_a_container_at_the_root() {
        let job = [
            ("slurm/job_7/memory.max", "4000"),
            ("slurm/job_7/task_0/memory.max", "max"),
            ("slurm/cpu.max", "max 100"),
        ];
        assert_eq!(limits("0::/slurm/job_7/task_0", &job), (None, Some(4000)));
        assert_eq!(limits("0::/", &[("memory.max", "900"), ("cpu.max", "250 100")]), (Some(2), Some(900)));
        let first_version = [
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/job/memory.limit_in_bytes", "700"),
            ("cpu/cpu.cfs_quota_us", "300"),
            ("cpu/cpu.cfs_period_us", "100"),
        ];
        assert_eq!(limits("4:memory:/job/step\n2:cpu,cpuacct:/docker/a\n0::/", &first_version), (Some(3), Some(700)));
    }
}
