//! Races ranktor against plain MPI on two ranks, and measures its footprint. Run it through `scripts/bench`.
//!
//! It starts itself under `mpirun` for the baselines. Arguments choose the measurements whose names contain them.

mod footprint;
mod plain;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

const ROUNDS: usize = 15;

/// The baseline's arguments, the key of ranktor's figure, and the least ratio that will do.
const RACES: [(&str, &str, f64); 7] = [
    ("latency 8", "latency_us", 0.33),
    ("rate 16", "messages_per_s", 2.0),
    ("bandwidth 4194304", "gb_per_s", 0.85),
    ("halo 32", "exchange_us", 0.75),
    ("halo 128", "exchange_us", 0.85),
    ("heat 64 4000", "cell_updates_per_s", 0.85),
    ("heat 384 24", "cell_updates_per_s", 0.85),
];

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
    let mut command = Command::new(if under_mpi { Path::new("mpirun") } else { program });
    if under_mpi {
        command.args(["-n", "2"]).arg(program);
    }
    let output = command.args(arguments).stderr(Stdio::inherit()).output().expect("mpirun is installed");
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn ours(words: &[&str], key: &str) -> f64 {
    let printed = match words {
        ["heat", edge, steps] => {
            run(true, &example("heat"), &["--size", &format!("{edge}x{edge}x{edge}"), "--steps", steps, "--json"])
        }
        _ => run(true, command(), &[&["bench"], words, &["--json"]].concat()),
    };
    serde_json::from_str::<serde_json::Value>(&printed).ok().and_then(|report| report[key].as_f64()).expect("a figure")
}

/// The two take turns, so that each pair meets the same noise.
fn race(name: &str, key: &str, floor: f64, verdicts: &mut Verdicts) {
    let words: Vec<_> = name.split(' ').collect();
    let theirs =
        || run(true, &own_program(), &[&["plain"], &words[..]].concat()).trim().parse::<f64>().expect("a figure");
    let pairs: Vec<_> = (0..ROUNDS).map(|_| (ours(&words, key), theirs())).collect();
    let sorted = |pick: &dyn Fn(f64, f64) -> f64| {
        let mut values: Vec<_> = pairs.iter().map(|&(ours, theirs)| pick(ours, theirs)).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let ratios = sorted(&|ours, theirs| if key.ends_with("_us") { theirs / ours } else { ours / theirs });
    let (ratio, low, high) = (ratios[ROUNDS / 2], ratios[0], ratios[ROUNDS - 1]);
    let (ours, theirs) = (sorted(&|ours, _| ours)[ROUNDS / 2], sorted(&|_, theirs| theirs)[ROUNDS / 2]);
    let line =
        format!("{name}: {ratio:.2}x ({low:.2} to {high:.2}), floor {floor}x; {key} {ours:.3e} against {theirs:.3e}");
    verdicts.add(ratio >= floor, &line);
}

/// The command races them itself. A plain loop counts as vectorised if it is far faster than its scalar form.
fn kernels(verdicts: &mut Verdicts) {
    let printed = run(false, command(), &["bench", "kernel", "--ranks", "1", "--json"]);
    let report: serde_json::Value = serde_json::from_str(&printed).expect("a report");
    for name in ["7_point", "27_point", "masked", "sum", "dot", "max"] {
        let [ratio, rate, gain] =
            ["ratio", "cells_per_s", "plain_over_scalar"].map(|key| report[name][key].as_f64().expect("a figure"));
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
        _ => {
            if wanted("footprint") {
                footprint::heat_memory(&mut verdicts);
                footprint::idle_processor(&mut verdicts);
            }
            if wanted("kernel") {
                kernels(&mut verdicts);
            }
            for (name, key, floor) in RACES.into_iter().filter(|(name, ..)| wanted(name)) {
                race(name, key, floor, &mut verdicts);
            }
        }
    }
    if verdicts.missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
