//! Runs the program that ranktor is compared with. `scripts/bench` installs what it can, and names the rest in
//! variables.

use std::path::{Path, PathBuf};

use crate::link::Link;
use crate::{own_program, run_with};

#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    Mpi,
    Lammps,
    Charm,
    Devito,
    Lbmpy,
    Nas,
}

/// Returns the number that follows `label` in a log.
fn number_after(label: &str, log: &str) -> f64 {
    let rest = log.split_once(label).map(|(_, rest)| rest.trim_start_matches([' ', '=']));
    rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok())
        .unwrap_or_else(|| panic!("no {label:?} in {log}"))
}

fn last_number(log: &str) -> f64 {
    log.lines().rev().find_map(|line| line.trim().parse().ok()).unwrap_or_else(|| panic!("no figure in {log}"))
}

impl Baseline {
    pub fn name(self) -> &'static str {
        ["MPI", "LAMMPS", "Charm++", "Devito", "lbmpy", "NAS"][self as usize]
    }

    /// Returns the baseline's program, or its folder of programs. Fails with the variable that has to name it.
    pub fn location(self) -> Result<PathBuf, &'static str> {
        let variable = match self {
            Self::Mpi => return Ok(own_program()),
            Self::Lammps => return Ok("lmp".into()),
            Self::Charm => "CHARM_RACES",
            Self::Devito => "DEVITO_PYTHON",
            Self::Lbmpy => "LBMPY_PYTHON",
            Self::Nas => "NPB_BIN",
        };
        std::env::var_os(variable).map(PathBuf::from).ok_or(variable)
    }

    /// Returns the baseline's figure for the race with these words, in the unit of ranktor's.
    pub fn measure(self, link: Link, words: &[&str]) -> f64 {
        let program = self.location().expect("the caller has checked it");
        let python = |script: &str| {
            let script = format!("{}/benches/compare/peers/{script}", env!("CARGO_MANIFEST_DIR"));
            let threads = [("OMP_NUM_THREADS", "2"), ("OMP_PROC_BIND", "true")];
            last_number(&run_with(&threads, false, &program, &[&[script.as_str()], &words[1..]].concat()))
        };
        match self {
            Self::Mpi => last_number(&link.run(&program, &[&["plain"], words].concat())),
            Self::Lammps => lammps(link, &program, words[1], words[2]),
            Self::Charm => last_number(&link.run(&program, &[words[0], "+LBOff"])),
            Self::Devito => python("heat_in_devito.py"),
            Self::Lbmpy => python("cylinder_in_lbmpy.py"),
            Self::Nas => {
                let log = link.run(&program.join(format!("{}.A.x", words[1])), &[]);
                assert!(log.contains(" SUCCESSFUL"), "{log}");
                number_after("Time in seconds", &log)
            }
        }
    }
}

/// The seconds of its loop, for the crystal that `md` melts.
fn lammps(link: Link, program: &Path, cells: &str, steps: &str) -> f64 {
    let input = tempfile::NamedTempFile::new().expect("a file for LAMMPS");
    let script = format!(
        "units lj\nlattice fcc 0.8442\nregion all block 0 {cells} 0 {cells} 0 {cells}\ncreate_box 1 all\n\
         create_atoms 1 box\nmass * 1\nvelocity all create 1.44 7\npair_style lj/cut/opt 2.5\npair_coeff * * 1 1\n\
         neighbor 0.3 bin\nneigh_modify delay 0 every 20 check no\nfix move all nve\nrun {steps}\n"
    );
    std::fs::write(&input, script).expect("a file for LAMMPS");
    number_after("Loop time of", &link.run(program, &["-in", &input.path().to_string_lossy(), "-log", "none"]))
}
