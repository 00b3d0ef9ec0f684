//! Runs the built programs in a folder of their own.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::common::process::{Finished, finish, limited, mpirun};
use crate::common::{alone, assert_says};

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Threads(usize),
    Mpi(usize),
    /// With no queues in shared memory.
    MpiAlone(usize),
    Sim(usize),
}

impl Layout {
    fn parts(self) -> (&'static str, usize) {
        match self {
            Self::Threads(ranks) => ("threads", ranks),
            Self::Mpi(ranks) | Self::MpiAlone(ranks) => ("mpi", ranks),
            Self::Sim(ranks) => ("sim", ranks),
        }
    }
}

pub const COMMAND: &str = env!("CARGO_BIN_EXE_ranktor");

pub fn examples() -> PathBuf {
    Path::new(COMMAND).with_file_name("examples")
}

/// These rank counts on threads, and under `mpirun` if the programs were built for it.
pub fn layouts(ranks: &[usize]) -> Vec<Layout> {
    let under_mpi =
        ranks.iter().filter(|_| cfg!(feature = "mpi")).flat_map(|&ranks| [Layout::Mpi(ranks), Layout::MpiAlone(ranks)]);
    ranks.iter().copied().map(Layout::Threads).chain(under_mpi).collect()
}

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn command(&self, layout: Layout, line: &str) -> Command {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let program = if name == "ranktor" { COMMAND.into() } else { examples().join(name) };
        let (transport, ranks) = layout.parts();
        let mut command = if transport == "mpi" { mpirun(ranks, program) } else { limited(program) };
        command.args(arguments.split_whitespace()).env("RANKTOR_RANKS", ranks.to_string()).current_dir(&self.0);
        command.envs((transport == "sim").then_some(("RANKTOR_TRANSPORT", "sim")));
        command.envs(matches!(layout, Layout::MpiAlone(_)).then_some(("RANKTOR_SHARED_MEMORY", "off")));
        command
    }

    pub fn run(&self, layout: Layout, line: &str) -> Finished {
        let _turn = alone();
        finish(&mut self.command(layout, line))
    }

    /// The program succeeds, and all that it prints is one object.
    pub fn json(&self, layout: Layout, line: &str) -> Value {
        let job = self.run(layout, &format!("{line} --json"));
        assert_eq!(job.status, 0, "{line}: {job}");
        let report: Value = serde_json::from_str(&job.stdout).unwrap();
        let (transport, ranks) = layout.parts();
        assert!(report["transport"] == transport && report["ranks"] == ranks, "{report}");
        report
    }

    pub fn refuses(&self, line: &str, words: &[&str]) {
        for layout in layouts(&[2]).into_iter().take(2) {
            let job = self.run(layout, line);
            assert!([1, 2].contains(&job.status) && !job.stderr.contains("panicked"), "{line}: {job}");
            assert_says(&job.stderr, words);
        }
    }
}
