//! ranktor's programs against their baselines.

use std::path::Path;

use crate::{Verdicts, command, example, own_program, run_with};

pub const ROUNDS: usize = 7;

pub struct Race {
    /// The baseline's arguments.
    pub name: &'static str,
    pub title: &'static str,
    /// Of ranktor's figure.
    key: &'static str,
    /// The least ratio that will do with no queues in shared memory, and that with them.
    floor: Option<f64>,
    pub target: f64,
}

const fn race(name: &'static str, title: &'static str, key: &'static str, floor: Option<f64>, target: f64) -> Race {
    Race { name, title, key, floor, target }
}

const UPDATES: &str = "cell_updates_per_s";

pub const RACES: [Race; 10] = [
    race("rate 16", "Messages of 16 bytes", "messages_per_s", Some(2.0), 4.0),
    race("md 20 100", "Melt, against LAMMPS", "loop_s", None, 2.0),
    race("heat 384 24", "Heat, 384³", UPDATES, Some(0.85), 2.0),
    race("heat 64 4000", "Heat, 64³", UPDATES, Some(0.85), 1.1),
    race("halo 32", "Halo, 32³", "exchange_us", Some(0.75), 1.2),
    race("halo 128", "Halo, 128³", "exchange_us", Some(0.85), 1.1),
    race("bandwidth 4194304", "Bandwidth, 4 MiB", "gb_per_s", Some(0.85), 0.95),
    race("latency 8", "Latency, 8 bytes", "latency_us", Some(0.33), 0.75),
    race("multicast 1048576", "Multicast, 1 MiB", "round_us", None, 0.9),
    race("multicast 8", "Multicast, 8 bytes", "round_us", None, 0.6),
];

/// Ten times the cells and the atoms, and heat against a loop that only streams its two arrays.
pub const LARGE: [Race; 3] = [
    race("heat 828 24", "Heat, 828³", UPDATES, None, 0.0),
    race("md 43 100", "Melt of 318,028 atoms", "loop_s", None, 0.0),
    race("stream 384 24", "Heat, 384³, against streaming", UPDATES, None, 0.0),
];

/// How the two ranks talk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Usual,
    MpiAlone,
    Tcp,
}

impl Link {
    fn variables(self) -> &'static [(&'static str, &'static str)] {
        const OFF: (&str, &str) = ("RANKTOR_SHARED_MEMORY", "off");
        match self {
            Self::Usual => &[],
            Self::MpiAlone => &[OFF],
            Self::Tcp => {
                &[OFF, ("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,tcp"), ("OMPI_MCA_btl_tcp_if_include", "lo")]
            }
        }
    }

    fn run(self, program: &Path, arguments: &[&str]) -> String {
        run_with(self.variables(), true, program, arguments)
    }
}

/// The seconds of its loop, for the crystal that `md` melts.
fn lammps(link: Link, cells: &str, steps: &str) -> f64 {
    let input = tempfile::NamedTempFile::new().expect("a file for LAMMPS");
    let script = format!(
        "units lj\nlattice fcc 0.8442\nregion all block 0 {cells} 0 {cells} 0 {cells}\ncreate_box 1 all\n\
         create_atoms 1 box\nmass * 1\nvelocity all create 1.44 7\npair_style lj/cut/opt 2.5\npair_coeff * * 1 1\n\
         neighbor 0.3 bin\nneigh_modify delay 0 every 20 check no\nfix move all nve\nrun {steps}\n"
    );
    std::fs::write(&input, script).expect("a file for LAMMPS");
    let log = link.run(Path::new("lmp"), &["-in", &input.path().to_string_lossy(), "-log", "none"]);
    log.split("Loop time of ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next()?.parse().ok())
        .expect("LAMMPS gives its time")
}

impl Race {
    /// ranktor's figure, and the baseline's.
    fn pair(&self, link: Link) -> [f64; 2] {
        let words = Vec::from_iter(self.name.split(' '));
        let printed = match words[..] {
            ["heat" | "stream", edge, steps] => {
                link.run(&example("heat"), &["--size", &[edge; 3].join("x"), "--steps", steps, "--json"])
            }
            ["md", cells, steps] => {
                link.run(&example("md"), &["--lattice", cells, "--steps", steps, "--rebuild-every", "20", "--json"])
            }
            _ => link.run(command(), &[&["bench"], &words[..], &["--json"]].concat()),
        };
        let report: serde_json::Value = serde_json::from_str(&printed).expect("a report");
        let theirs = match words[..] {
            ["md", cells, steps] => lammps(link, cells, steps),
            _ => link.run(&own_program(), &[&["plain"], &words[..]].concat()).trim().parse().expect("a figure"),
        };
        [report[self.key].as_f64().expect("a figure"), theirs]
    }

    /// The two take turns, so that each pair meets the same noise. Gives the ratios in order, if it is run at all.
    pub fn run(&self, link: Link, rounds: usize, verdicts: &mut Verdicts) -> Option<Vec<f64>> {
        let least = match link {
            Link::Usual => self.target,
            Link::MpiAlone => self.floor?,
            Link::Tcp => 0.0,
        };
        let pairs = Vec::from_iter((0..rounds).map(|_| self.pair(link)));
        let sorted = |pick: &dyn Fn([f64; 2]) -> f64| {
            let mut values = Vec::from_iter(pairs.iter().copied().map(pick));
            values.sort_by(f64::total_cmp);
            values
        };
        let ratios = sorted(&|[ours, theirs]| if self.key.contains("_per_") { ours / theirs } else { theirs / ours });
        let [ours, theirs] = [0, 1].map(|side| sorted(&|pair| pair[side])[rounds / 2]);
        let Self { name, key, .. } = self;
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
