//! ranktor's programs against their baselines.

use crate::baselines::Baseline::{self, Charm, Devito, Lammps, Lbmpy, Mpi, Nas};
use crate::link::Link;
use crate::{Verdicts, command, example};

pub const ROUNDS: usize = 7;

pub struct Race {
    pub baseline: Baseline,
    /// The baseline's arguments.
    pub name: &'static str,
    pub title: &'static str,
    /// Of ranktor's figure.
    key: &'static str,
    /// The least ratio that will do with no queues in shared memory, and that with them.
    floor: Option<f64>,
    pub target: f64,
}

const fn race(baseline: Baseline, name: &'static str, title: &'static str, key: &'static str, target: f64) -> Race {
    Race { baseline, name, title, key, floor: None, target }
}

const UPDATES: &str = "cell_updates_per_s";

pub const RACES: [Race; 18] = [
    race(Mpi, "rate 16", "Messages of 16 bytes", "messages_per_s", 4.0).floor(2.0),
    race(Mpi, "heat 384 24", "Heat, 384³", UPDATES, 2.0).floor(0.85),
    race(Mpi, "heat 64 4000", "Heat, 64³", UPDATES, 1.1).floor(0.85),
    race(Mpi, "halo 32", "Halo, 32³", "exchange_us", 1.2).floor(0.75),
    race(Mpi, "halo 128", "Halo, 128³", "exchange_us", 1.1).floor(0.85),
    race(Mpi, "bandwidth 4194304", "Bandwidth, 4 MiB", "gb_per_s", 0.95).floor(0.85),
    race(Mpi, "latency 8", "Latency, 8 bytes", "latency_us", 0.75).floor(0.33),
    race(Mpi, "multicast 1048576", "Multicast and sum, 1 MiB", "round_us", 0.9),
    race(Mpi, "multicast 8", "Multicast and sum, 8 bytes", "round_us", 0.6),
    race(Charm, "latency 8", "Latency, 8 bytes", "latency_us", 2.5),
    race(Charm, "rate 16", "Messages of 16 bytes", "messages_per_s", 1.5),
    race(Charm, "array 1000", "Multicast and sum, 1,000 elements", "round_us", 1.5),
    race(Lammps, "md 20 100", "Melt of 32,000 atoms", "loop_s", 2.0),
    race(Devito, "heat 384 24", "Heat, 384³", UPDATES, 1.7),
    race(Devito, "heat 64 4000", "Heat, 64³", UPDATES, 1.0),
    race(Lbmpy, "cylinder", "Flow past a cylinder", UPDATES, 0.9),
    race(Nas, "nas mg 256 4", "Multigrid, class A", "loop_s", 1.0),
    race(Nas, "nas ft 256x256x128 6", "Fourier transform, class A", "loop_s", 1.5),
];

/// Ten times the cells and the atoms, and heat against a loop that only streams its two arrays.
pub const LARGE: [Race; 3] = [
    race(Mpi, "heat 828 24", "Heat, 828³", UPDATES, 0.0),
    race(Lammps, "md 43 100", "Melt of 318,028 atoms", "loop_s", 0.0),
    race(Mpi, "stream 384 24", "Heat, 384³, against streaming", UPDATES, 0.0),
];

impl Race {
    const fn floor(self, floor: f64) -> Self {
        Self { floor: Some(floor), ..self }
    }

    /// ranktor's figure, and the baseline's.
    fn pair(&self, link: Link) -> [f64; 2] {
        let words = Vec::from_iter(self.name.split(' '));
        let boundary = if self.baseline == Devito { "fixed" } else { "periodic" };
        let (program, line) = match words[..] {
            ["heat" | "stream", edge, steps] => {
                (example("heat"), format!("--size {edge}x{edge}x{edge} --steps {steps} --boundary {boundary}"))
            }
            ["md", cells, steps] => (example("md"), format!("--lattice {cells} --steps {steps} --rebuild-every 20")),
            ["nas", kernel, size, steps] => (example("nas"), format!("{kernel} --size {size} --steps {steps}")),
            ["cylinder"] => (example("cylinder"), String::new()),
            _ => (command().into(), format!("bench {}", self.name)),
        };
        let printed = link.run(&program, &Vec::from_iter(line.split_whitespace().chain(["--json"])));
        let report: serde_json::Value = serde_json::from_str(&printed).expect("a report");
        [report[self.key].as_f64().expect("a figure"), self.baseline.measure(link, &words)]
    }

    /// The two take turns, so that each pair meets the same noise. Gives the ratios in order, if it is run at all.
    pub fn run(&self, link: Link, rounds: usize, verdicts: &mut Verdicts) -> Option<Vec<f64>> {
        let least = match link {
            Link::Usual => self.target,
            Link::MpiAlone => self.floor?,
            Link::Tcp => (self.baseline == Mpi).then_some(0.0)?,
        };
        let name = format!("{} against {}", self.name, self.baseline.name());
        if let Err(variable) = self.baseline.location() {
            println!("---- {name} was not run, since {variable} is not set; see docs/performance.md");
            return None;
        }
        let pairs = Vec::from_iter((0..rounds).map(|_| self.pair(link)));
        let sorted = |pick: &dyn Fn([f64; 2]) -> f64| {
            let mut values = Vec::from_iter(pairs.iter().copied().map(pick));
            values.sort_by(f64::total_cmp);
            values
        };
        let ratios = sorted(&|[ours, theirs]| if self.key.contains("_per_") { ours / theirs } else { theirs / ours });
        let [ours, theirs] = [0, 1].map(|side| sorted(&|pair| pair[side])[rounds / 2]);
        let key = self.key;
        let ratio = ratios[rounds / 2];
        let low = ratios[0];
        let high = ratios[rounds - 1];
        let figures = format!("{key} {ours:.3e} against {theirs:.3e}");
        verdicts.add(
            ratio >= least,
            &format!("{name}, {link:?}: {ratio:.2}x ({low:.2} to {high:.2}), needs {least}x; {figures}"),
        );
        Some(ratios)
    }
}
