//! The examples with particles and solvers, on the stand-in for a GPU. `scripts/cuda` runs these tests.

use serde_json::Value;

use crate::common::process::finish;
use crate::program::{Desk, Layout};

/// Returns the report without its timing, and the bytes that were copied from the device to the host.
fn run(device: &str, ranks: usize, line: &str) -> (Value, u64) {
    let desk = Desk::new();
    let mut command = desk.command(Layout::Threads(ranks), &format!("{line} --json"));
    let job = finish(command.env("RANKTOR_DEVICE", device).env("STAND_IN_COUNTS", "1"));
    assert_eq!(job.status, 0, "{job}");
    let mut report: Value = serde_json::from_str(&job.stdout).unwrap();
    ["loop_s", "ranks", "ranks_left"].into_iter().for_each(|key| report[key] = Value::Null);
    let count = job.stderr.lines().find_map(|line| line.strip_prefix("bytes copied to the host: "));
    (report, count.map_or(0, |count| count.parse().unwrap()))
}

#[test]
#[ignore = "needs the stand-in driver"]
fn the_particles_of_each_example_have_the_bits_of_the_host() {
    for line in ["md --lattice 4 --steps 30", "sph --lattice 8 --steps 6", "plasma --size 8x6 --drift 0.9 --time 3"] {
        assert_eq!(run("cuda", 2, line).0, run("host", 1, line).0, "{line}");
    }
}

#[test]
#[ignore = "needs the stand-in driver"]
fn the_solvers_have_the_bits_of_the_host() {
    for line in ["multigrid --levels 6", "nas mg --size 16 --steps 2", "nas ft --size 9x12x7 --steps 2"] {
        assert_eq!(run("cuda", 2, line).0, run("host", 1, line).0, "{line}");
    }
}

#[test]
#[ignore = "needs the stand-in driver"]
fn a_steady_step_copies_only_counts_and_messages_to_the_host() {
    // Each has some 4,000 particles, and any of its columns would take 32,000 bytes or more. The limits for two ranks
    // are the bytes of the ghosts, or of the halos and the electrons that cross.
    let plasma = "plasma --size 32x16 --length 32 --time";
    for (line, [first, last], steps, most) in [
        ("md --lattice 10 --rebuild-every 100 --steps", [2, 6], 4, [100, 260_000]),
        ("sph --lattice 16 --dt 1e-6 --steps", [1, 3], 2, [100, 900_000]),
        (plasma, [2, 6], 6, [100, 16_000]),
    ] {
        for (ranks, most) in [1, 2].into_iter().zip(most) {
            let [early, late] = [first, last].map(|end| run("cuda", ranks, &format!("{line} {end}")).1);
            let each = (late - early) / steps;
            assert!(early > 0 && each <= most, "{line} on {ranks} ranks copies {each} bytes in a step");
        }
    }
}
