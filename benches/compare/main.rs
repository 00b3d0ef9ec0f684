//! Races ranktor against plain MPI and other frameworks on two ranks, and measures its footprint. Run it through
//! `scripts/bench`.
//!
//! It starts itself under `mpirun` for the baselines. Arguments choose the measurements whose names contain them.
//! `races` are all of those, and draw `docs/speed.svg`; `floors`, `tcp` and `large` are the same under other
//! conditions.

mod baselines;
mod chart;
mod footprint;
mod link;
mod plain;
mod races;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use link::Link;
use races::{LARGE, RACES, ROUNDS};

#[derive(Default)]
struct Verdicts {
    missed: bool,
}

impl Verdicts {
    fn add(&mut self, holds: bool, line: &str) {
        println!("{} {line}", if holds { "ok  " } else { "MISS" });
        self.missed |= !holds;
    }
}

fn own_program() -> PathBuf {
    std::env::current_exe().expect("a program knows its own path")
}

fn command() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_ranktor"))
}

fn example(name: &str) -> PathBuf {
    command().with_file_name("examples").join(name)
}

/// What the program prints.
fn run(under_mpi: bool, program: &Path, arguments: &[&str]) -> String {
    run_with(&[], under_mpi, program, arguments)
}

fn run_with(variables: &[(&str, &str)], under_mpi: bool, program: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(if under_mpi { Path::new("mpirun") } else { program });
    if under_mpi {
        command.args(["-n", "2"]).arg(program);
    }
    let output = command
        .args(arguments)
        .envs(variables.iter().copied())
        .stderr(Stdio::inherit())
        .output()
        .expect("mpirun is installed");
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The command races them itself. A plain loop counts as vectorised if it is far faster than its scalar form on a
/// grid that fits in the cache, where neither waits for memory.
fn kernels(verdicts: &mut Verdicts) {
    let [large, small] = ["96", "32"].map(|edge| {
        let printed = run(false, command(), &["bench", "kernel", edge, "--ranks", "1", "--json"]);
        serde_json::from_str::<serde_json::Value>(&printed).expect("a report")
    });
    for name in ["7_point", "27_point", "masked", "sum", "dot", "max"] {
        let [ratio, rate, gain] = [(&large, "ratio"), (&large, "cells_per_s"), (&small, "plain_over_scalar")]
            .map(|(report, key)| report[name][key].as_f64().expect("a figure"));
        let line =
            format!("kernel {name}: {ratio:.2}x, floor 0.9x; {rate:.3e} cells a second; plain is {gain:.1}x scalar");
        verdicts.add(ratio >= 0.9 && gain >= 1.5, &line);
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let number = |index: usize| arguments.get(index).map_or(0, |text| text.parse().expect("a number"));
    let wanted = |name: &str| arguments.is_empty() || arguments.iter().any(|argument| name.contains(argument));
    let mut verdicts = Verdicts::default();
    match arguments[..] {
        ["plain", name, ..] => {
            plain::measure(name, number(2), number(3)).iter().for_each(|figure| println!("{figure}"))
        }
        ["idle"] => footprint::be_idle(),
        ["sleep"] => footprint::be_woken(),
        _ => {
            if wanted("footprint") {
                footprint::heat_memory(&mut verdicts);
                footprint::idle_processor(&mut verdicts);
            }
            if wanted("waking") {
                footprint::waking(&mut verdicts);
            }
            if wanted("kernel") {
                kernels(&mut verdicts);
            }
            let chosen =
                RACES.iter().filter(|race| wanted("races") || wanted(race.name) || wanted(race.baseline.name()));
            let results =
                Vec::from_iter(chosen.filter_map(|race| Some((race, race.run(Link::Usual, ROUNDS, &mut verdicts)?))));
            if results.len() == RACES.len() {
                std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/speed.svg"), chart::svg(&results))
                    .expect("a chart");
            }
            for (name, link, rounds, races) in [
                ("floors", Link::MpiAlone, ROUNDS, &RACES[..]),
                ("tcp", Link::Tcp, 3, &RACES),
                ("large", Link::Usual, 3, &LARGE),
            ] {
                races.iter().filter(|_| wanted(name)).for_each(|race| drop(race.run(link, rounds, &mut verdicts)));
            }
        }
    }
    if verdicts.missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
