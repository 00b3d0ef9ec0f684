//! Finds a launcher, and writes its command line.

use std::process::{Command, Stdio};

use itertools::Itertools;
use nix::sys::signal::Signal;
use ranktor::BoxError;

use super::flags::{LauncherName, RunFlags};
use super::say;

/// With ULFM, `mpirun` says nothing of a process that a signal kills. Before the job has started, it then succeeds or
/// waits for ever. So each rank runs under this script, which sends a notice. Like `mpirun`, it looks for the program
/// in the working folder too. Signals reach the program through its process group. A SIGTERM to the whole group is the
/// launcher's, and no loss.
const WATCHER: &str = r#"is_ended=
trap : USR1 USR2
trap is_ended=yes TERM
program=$(PATH=$PATH:. command -v -- "$0") || program=$0
"$program" "$@"
status=$?
case $is_ended$status in
    13[24569]) printf '\036ranktor died\n' >&2 ;;
    129 | 1[345]?) printf '\036ranktor killed\n' >&2 ;;
    *) exit $status ;;
esac
kill -s KILL $$"#;

/// Hydra reports a lost process on standard output, as if a rank had written it. So all that Hydra writes there goes to
/// standard error, and each rank swaps its two streams. Hydra writes what it takes for their standard error to
/// descriptor 3, which has to be a pipe, since Hydra opens it again by name.
const HYDRA: &str = r#"exec mpirun -errfile-pattern /dev/fd/3 "$@" 3>&1 >&2"#;
const SWAP_STREAMS: &str = r#"exec "$0" "$@" 3>&1 >&2 2>&3 3>&-"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Launcher {
    OpenMpi {
        has_ulfm: bool,
    },
    /// The `mpirun` of MPICH, and of the libraries that derive from it.
    Hydra,
    Srun,
    /// The program starts its ranks itself.
    Threads,
}

fn output_of(program: &str, argument: &str) -> Option<String> {
    let output = Command::new(program).arg(argument).stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into())
}

fn find_mpirun(wants_ulfm: bool) -> Option<Launcher> {
    let version = output_of("mpirun", "--version")?;
    let Some((_, number)) = ["(Open MPI) ", "(OpenRTE) "].iter().find_map(|name| version.split_once(name)) else {
        return Some(Launcher::Hydra);
    };
    let major = number.split('.').next().and_then(|major| major.parse::<u32>().ok());
    let is_built_in = || output_of("ompi_info", "--parsable").is_some_and(|text| text.contains("ft_mpi_support:yes"));
    Some(Launcher::OpenMpi { has_ulfm: wants_ulfm && major >= Some(5) && is_built_in() })
}

impl Launcher {
    pub fn find(flags: &RunFlags) -> Result<Self, BoxError> {
        let mpirun = || find_mpirun(!flags.no_ulfm);
        let has_hosts = !flags.hosts.is_empty();
        let is_in_allocation = std::env::var_os("SLURM_JOB_ID").is_some();
        match flags.launcher.or(has_hosts.then_some(LauncherName::Mpirun)) {
            Some(LauncherName::Mpirun) => Ok(mpirun().ok_or("there is no mpirun on the PATH")?),
            Some(_) if has_hosts => Err("--hosts needs mpirun as the launcher".into()),
            Some(LauncherName::Srun) => Ok(Self::Srun),
            Some(LauncherName::Threads) => Ok(Self::Threads),
            None => Ok(match mpirun() {
                Some(mpirun @ Self::OpenMpi { has_ulfm: true }) => mpirun,
                _ if is_in_allocation && output_of("srun", "--version").is_some() => Self::Srun,
                Some(mpirun) => mpirun,
                None => {
                    say("there is no mpirun on the PATH, so the ranks are threads of one process");
                    Self::Threads
                }
            }),
        }
    }

    /// Returns the signal that this launcher passes on to the ranks, without killing them afterwards.
    pub fn stop_signal(self) -> Signal {
        if self == Self::Hydra { Signal::SIGTERM } else { Signal::SIGUSR2 }
    }

    /// Returns the signals that make this launcher end its ranks and itself, whether or not they listen. Open MPI
    /// passes SIGALRM on, which ends the ranks before they can take its SIGTERM for a request to stop.
    pub fn end_signals(self) -> &'static [Signal] {
        match self {
            Self::OpenMpi { .. } => &[Signal::SIGALRM, Signal::SIGTERM],
            Self::Srun => &[Signal::SIGTERM],
            Self::Hydra | Self::Threads => &[Signal::SIGKILL],
        }
    }

    /// `slots` has each host's address and its number of ranks. `variables` are set for the ranks.
    pub fn command(
        self,
        flags: &RunFlags,
        ranks: Option<usize>,
        slots: &[(String, usize)],
        variables: &[&'static str],
    ) -> Result<Command, BoxError> {
        let hosts = (!slots.is_empty()).then(|| slots.iter().map(|(host, ranks)| format!("{host}:{ranks}")).join(","));
        let mut command = Command::new(match self {
            Self::OpenMpi { .. } => "mpirun".as_ref(),
            Self::Hydra => "sh".as_ref(),
            Self::Srun => "srun".as_ref(),
            Self::Threads => flags.program[0].as_os_str(),
        });
        command.envs(variables.iter().map(|name| (name, "on")));
        match self {
            Self::OpenMpi { has_ulfm } => {
                command.arg("--oversubscribe").args(hosts.iter().flat_map(|hosts| ["--host", hosts]));
                if has_ulfm {
                    command.args(["--with-ft", "ulfm", "--mca", "pml", "ob1"]);
                }
                // The other launchers pass all variables on to other hosts.
                let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
                let names = inherited.chain(variables.iter().map(ToString::to_string));
                for name in names.filter(|name| name.starts_with("RANKTOR_")).unique() {
                    command.args(["-x", &name]);
                }
            }
            Self::Hydra => {
                command.args(["-c", HYDRA, "sh"]).stdout(Stdio::piped());
                command.args(hosts.iter().flat_map(|hosts| ["-hosts", hosts]));
            }
            // Without a number of ranks, `--overcommit` would mean one for each node.
            Self::Srun => {
                command.arg("--kill-on-bad-exit=1").args(ranks.map(|_| "--overcommit"));
                // A step of one task would start a thread for each core.
                command.envs((ranks == Some(1)).then_some(("RANKTOR_RANKS", "1")));
            }
            Self::Threads if !flags.launcher_options.is_empty() => {
                return Err("threads take no --launcher-option".into());
            }
            Self::Threads => {
                command.envs(ranks.map(|ranks| ("RANKTOR_RANKS", ranks.to_string()))).args(&flags.program[1..]);
                return Ok(command);
            }
        }
        command.args(ranks.iter().flat_map(|ranks| ["-n".into(), ranks.to_string()]));
        command.args(&flags.launcher_options);
        match self {
            Self::OpenMpi { has_ulfm: true } => _ = command.args(["sh", "-c", WATCHER]),
            Self::Hydra => _ = command.args(["sh", "-c", SWAP_STREAMS]),
            _ => {}
        }
        if flags.program[0].as_encoded_bytes().starts_with(b"-") {
            return Err(
                format!("the launcher would take {:?} for an option; put ./ before it", flags.program[0]).into()
            );
        }
        if self != Self::Srun && flags.program.iter().any(|argument| argument == ":") {
            return Err("mpirun would take the argument `:` for the start of another program".into());
        }
        command.args(&flags.program);
        Ok(command)
    }
}
