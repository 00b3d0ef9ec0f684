//! Tells from the environment whether `mpirun` or `srun` started this process.

use super::settings::Environment;
use crate::base::fingerprint;

/// A process that has joined an MPI job sets this variable to its id and the fingerprint of its [`IDENTITY`].
const JOINED: &str = "RANKTOR_JOINED";

/// A launcher identifies each process by these variables. A program that a rank starts inherits them unchanged, and
/// would die in `MPI_Init` for claiming the same identity.
const IDENTITY: [&str; 8] = [
    "PMIX_NAMESPACE",
    "PMIX_RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMI_FD",
    "PMI_PORT",
    "SLURM_STEP_ID",
    "SLURM_PROCID",
];

#[derive(derive_more::Display)]
#[display("a launcher ({variable}={value})")]
pub(super) struct Launcher {
    variable: &'static str,
    value: String,
    /// How many processes the launcher started, if it says.
    pub size: Option<usize>,
}

impl Launcher {
    /// Returns the variable and the value that this process sets when it has joined its job.
    pub fn claim(environment: Environment, process: u32) -> (&'static str, String) {
        (JOINED, format!("{process}:{:x}", fingerprint(IDENTITY.map(environment))))
    }

    /// Returns whether this process has merely inherited the launcher's variables from a rank that started it.
    pub fn is_inherited(environment: Environment, process: u32) -> bool {
        let Some(claim) = environment(JOINED) else { return false };
        let claimant = claim.split(':').next().and_then(|id| id.parse().ok());
        claimant.is_some_and(|id| id != process && claim == Self::claim(environment, id).1)
    }

    pub fn detect(environment: Environment) -> Option<Self> {
        let found = |variable, size: fn(&str) -> Option<usize>| {
            environment(variable).map(|value| Self { variable, size: size(&value), value })
        };
        let counted = |variable| found(variable, |value| value.parse().ok());
        // A Slurm step of one task is how people get a shell on a compute node, and there they want threads as ranks.
        // Slurm's own PMI and PMIx set their variables even so. Only an `mpirun` within the step sets one of these.
        let is_under_mpirun = ["OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_SIZE"].map(environment);
        let is_single = |variable| counted(variable).map(|launcher| launcher.size == Some(1));
        if is_single("SLURM_STEP_NUM_TASKS") == Some(true)
            && is_single("PMI_SIZE") != Some(false)
            && is_under_mpirun == [None, None, None]
        {
            return None;
        }
        let sized = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
        sized.into_iter().find_map(counted).or_else(|| found("PMIX_RANK", |_| None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(name: &str, value: &str) -> Option<Option<usize>> {
        Launcher::detect(&|asked| (asked == name).then(|| value.to_owned())).map(|launcher| launcher.size)
    }

    #[test]
    fn a_child_of_a_rank_is_told_from_a_rank_of_a_job_that_a_rank_has_launched() {
        let environment = |job: &'static str, claim: Option<String>| {
            move |name: &str| {
                if name == JOINED { claim.clone() } else { (name == "PMIX_NAMESPACE").then(|| job.to_owned()) }
            }
        };
        let claim = Some(Launcher::claim(&environment("first", None), 7).1);
        assert!(Launcher::is_inherited(&environment("first", claim.clone()), 8));
        assert!(!Launcher::is_inherited(&environment("first", claim.clone()), 7));
        assert!(!Launcher::is_inherited(&environment("second", claim), 8));
    }

    #[test]
    fn launchers_are_told_from_shells_in_an_allocation() {
        assert_eq!(detect("OMPI_COMM_WORLD_SIZE", "1"), Some(Some(1)));
        assert_eq!(detect("PMI_SIZE", "4"), Some(Some(4)));
        assert_eq!(detect("SLURM_STEP_NUM_TASKS", "8"), Some(Some(8)));
        assert_eq!(detect("PMIX_RANK", "3"), Some(None));
        assert_eq!(detect("SLURM_STEP_NUM_TASKS", "1"), None);
        assert_eq!(detect("SLURM_NTASKS", "8"), None);
        let in_one_task = |name: &'static str, value: &'static str| {
            let variables = [("SLURM_STEP_NUM_TASKS", "1"), ("PMIX_RANK", "0"), (name, value)];
            let find =
                |asked: &str| variables.iter().find(|(name, _)| *name == asked).map(|(_, value)| value.to_string());
            Launcher::detect(&find).map(|launcher| launcher.size)
        };
        assert_eq!(in_one_task("PMI_SIZE", "1"), None);
        assert_eq!(in_one_task("PMI_SIZE", "4"), Some(Some(4)));
        assert_eq!(in_one_task("OMPI_COMM_WORLD_SIZE", "1"), Some(Some(1)));
    }
}
