//! The command line of `ranktor run`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};

pub const MOST_RANKS: u64 = 1 << 22;

#[derive(Args)]
pub struct RunFlags {
    /// How many ranks to start, also more than there are cores [default: what the launcher has room for]
    #[arg(short = 'n', value_name = "N", value_parser = value_parser!(u64).range(1..=MOST_RANKS))]
    pub count: Option<u64>,
    /// Take the number of ranks from this file while it has one. When that changes, the job saves and starts again
    #[arg(long, value_name = "FILE")]
    pub ranks_file: Option<PathBuf>,
    /// How often to start the job again after a loss
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub restarts: u32,
    /// Run on these hosts through ssh, and after a loss on those that answer. A host is ADDRESS, or NAME=ADDRESS
    #[arg(long, value_name = "HOST,..", value_delimiter = ',')]
    pub hosts: Vec<String>,
    /// The most ranks on each of --hosts [default: N shared evenly, or 1]
    #[arg(long, value_name = "N", requires = "hosts", value_parser = value_parser!(u64).range(1..=MOST_RANKS))]
    pub slots: Option<u64>,
    /// Seconds within which a host that has gone silent ends the job
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u32).range(6..))]
    pub host_timeout: u32,
    /// What starts the ranks [default: mpirun if it has ULFM, srun inside a Slurm allocation, mpirun, or else threads]
    #[arg(long, value_enum, ignore_case = true)]
    pub launcher: Option<LauncherName>,
    /// Pass this argument to the launcher, as in -o--bind-to -onone
    #[arg(short = 'o', long = "launcher-option", value_name = "ARGUMENT", allow_hyphen_values = true)]
    pub launcher_options: Vec<OsString>,
    /// Leave MPI's fault tolerance off. It needs Open MPI's ob1, which is slower than UCX on some networks
    #[arg(long)]
    pub no_ulfm: bool,
    // These two hide the flags that the other commands share, which `main` refuses here.
    #[arg(long, hide = true)]
    ranks: Option<usize>,
    #[arg(long, hide = true)]
    json: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub program: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LauncherName {
    Mpirun,
    Srun,
    Threads,
}
