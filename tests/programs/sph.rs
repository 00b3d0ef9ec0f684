//! The `sph` example.

use std::f64::consts::PI;

use crate::common::dice::Dice;
use crate::program::{Desk, Layout, layouts};

const HEADER: &str = "mass,x,y,z,vx,vy,vz,u\n";

fn rows(desk: &Desk, name: &str) -> Vec<[f64; 8]> {
    csv::Reader::from_path(desk.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
}

#[test]
fn two_particles_at_rest_repel_each_other_across_the_periodic_face() {
    let desk = Desk::new();
    desk.put("in.csv", format!("{HEADER}2,0.05,0.5,0.5,0,0,0,3\n2,0.95,0.5,0.5,0,0,0,3\n"));
    desk.json(Layout::Threads(2), "sph in.csv --smoothing 0.1 --dt 1e-7 --steps 1 --out out.csv");
    // The distance is one smoothing length, where the kernel has 3/16 of its central value.
    let density = 2.0 * 21.0 / (16.0 * PI * 1e-3) * (1.0 + 3.0 / 16.0);
    let acceleration = 2.0 * (2.0 * 2.0 / density) * 105.0 / (16.0 * PI * 1e-5) / 8.0 * 0.1;
    let rows = rows(&desk, "out.csv");
    assert!((rows[0][4] / (1e-7 * acceleration) - 1.0).abs() < 1e-6 && rows[1][4] == -rows[0][4], "{rows:?}");
}

#[test]
fn a_gas_conserves_momentum_and_energy_and_has_the_same_bits_on_any_ranks() {
    let desk = Desk::new();
    let dice = &mut Dice::new(3);
    let row =
        |_| [0.003, 0.0, 0.0, 0.0, -0.5, -0.5, -0.5, 1.0].map(|low| dice.between(low, low + 1.0).to_string()).join(",");
    desk.put("in.csv", HEADER.to_owned() + &Vec::from_iter((0..300).map(row)).join("\n"));
    let line = "sph in.csv --smoothing 0.15 --dt 0.002 --steps 15";
    desk.json(Layout::Threads(1), &format!("{line} --out first.csv"));
    for layout in layouts(&[3]).into_iter().chain([Layout::Sim(9)]) {
        desk.json(layout, &format!("{line} --out out.csv"));
        assert!(rows(&desk, "out.csv") == rows(&desk, "first.csv"), "{layout:?}");
    }
    let totals = |name| {
        let terms =
            |[mass, _, _, _, x, y, z, u]: [f64; 8]| [mass * x, mass * (u + 0.5 * (x * x + y * y + z * z)), mass * u];
        rows(&desk, name)
            .into_iter()
            .map(terms)
            .fold([0.0; 3], |sums, terms| std::array::from_fn(|at| sums[at] + terms[at]))
    };
    let [before, after] = ["in.csv", "out.csv"].map(totals);
    assert!((after[0] - before[0]).abs() < 1e-11 && (after[1] / before[1] - 1.0).abs() < 1e-4, "{before:?}, {after:?}");
    assert!((after[2] / before[2] - 1.0).abs() > 1e-3);
}

#[test]
fn the_blast_is_saved_and_drawn_and_bad_input_is_named() {
    let desk = Desk::new();
    let report = desk.json(Layout::Threads(2), "sph --lattice 8 --steps 10 --vtk run.pvd --frames 2 --picture gas.png");
    assert!((report["energy"].as_f64().unwrap() - 1.0).abs() < 0.01, "{report}");
    assert!(["run.pvd", "run-000002.vtp", "gas.png"].iter().all(|name| desk.path(name).exists()));
    desk.put("cold.csv", format!("{HEADER}1,0,0,0,0,0,0,-2\n"));
    desk.put("light.csv", format!("{HEADER}0,0,0,0,0,0,0,2\n"));
    for (line, word) in [
        ("cold.csv", "line 2: the u -2"),
        ("light.csv", "no mass"),
        ("--lattice 8 --dt 1", "blown up"),
        ("--lattice 99999", "memory"),
    ] {
        let job = desk.run(Layout::Threads(2), &format!("sph {line}"));
        assert!(job.status == 1 && job.stderr.contains(word), "{job}");
    }
}
