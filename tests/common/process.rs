//! Other processes, with a time limit.

use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

/// `timeout` asks before it kills, which lets `mpirun` take its ranks along.
pub fn limited(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", &super::TIME_LIMIT.as_secs().to_string()]).arg(program);
    command.env("OMPI_MCA_orte_top_session_dir", unused_folder());
    command
}

/// Open MPI 4 makes its folder at a job's start and removes it at the end. By default all jobs of a user have the same
/// one, so a job can fail to start while another starts or ends.
fn unused_folder() -> PathBuf {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let number = COUNT.fetch_add(1, Ordering::Relaxed);
    std::env::temp_dir().join(format!("ranktor-mpi-{}-{number}", std::process::id()))
}

/// With 1 GB of memory.
pub fn capped(program: impl AsRef<OsStr>) -> Command {
    let mut command = limited("prlimit");
    command.arg("--data=1000000000").arg(program);
    command
}

/// Open MPI is kept on this machine, and another MPI ignores these settings.
pub fn launcher() -> Command {
    let mut command = limited("mpirun");
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    command.envs([("OMPI_MCA_btl", "self,vader"), ("OMPI_MCA_oob_tcp_if_include", "lo")]);
    // Probing for network adapters and loading hwloc's plugins would double the time that a job takes to start.
    command.envs([("OMPI_MCA_pml", "ob1"), ("HWLOC_PLUGINS_PATH", "/dev/null")]);
    // Otherwise a failed job lingers for a second or two, between signals that its ranks do not catch.
    command.env("OMPI_MCA_odls_base_sigkill_timeout", "0");
    command.envs([
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ]);
    command
}

pub fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = launcher();
    command.args(["-n", &ranks.to_string()]).arg(program);
    command
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.env("RUST_BACKTRACE", "0").stdin(Stdio::null()).output().expect("`timeout` is installed");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Finished { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
