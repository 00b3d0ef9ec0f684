//! Tells from the environment whether `mpirun` or `srun` started this process.

use std::fmt;

use super::settings::Environment;

pub(super) struct Launcher {
    variable: &'static str,
    value: String,
    /// How many processes it started, if it says.
    pub size: Option<usize>,
}

impl Launcher {
    pub fn detect(environment: Environment) -> Option<Self> {
        let found = |variable, size: fn(&str) -> Option<usize>| {
            environment(variable).map(|value| Self { variable, size: size(&value), value })
        };
        let counted = |variable| found(variable, |value| value.parse().ok());
        let by_mpirun = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"].into_iter().find_map(counted);
        // A step of one task is how people get a shell on a node, where threads are what they want.
        let by_srun = || counted("SLURM_STEP_NUM_TASKS").filter(|launcher| launcher.size != Some(1));
        by_mpirun.or_else(by_srun).or_else(|| found("PMIX_RANK", |_| None))
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a launcher ({}={})", self.variable, self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(name: &str, value: &str) -> Option<Option<usize>> {
        Launcher::detect(&|asked| (asked == name).then(|| value.to_owned())).map(|launcher| launcher.size)
    }

    #[test]
    fn launchers_are_told_from_shells_in_an_allocation() {
        assert_eq!(detect("OMPI_COMM_WORLD_SIZE", "1"), Some(Some(1)));
        assert_eq!(detect("PMI_SIZE", "4"), Some(Some(4)));
        assert_eq!(detect("SLURM_STEP_NUM_TASKS", "8"), Some(Some(8)));
        assert_eq!(detect("PMIX_RANK", "3"), Some(None));
        assert_eq!(detect("SLURM_STEP_NUM_TASKS", "1"), None);
        assert_eq!(detect("SLURM_NTASKS", "8"), None);
    }
}
