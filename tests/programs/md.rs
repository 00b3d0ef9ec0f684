//! The `md` example.

use std::array::from_fn;

use crate::common::assert_says;
use crate::common::dice::Dice;
use crate::program::{Desk, Layout, layouts};

const SIDES: [f64; 3] = [5.5, 5.5, 6.6];

/// A data file, and the energies of each atom after so many serial steps.
pub fn fluid(steps: usize) -> (String, [f64; 2]) {
    let dice = &mut Dice::new(1);
    let cells = ranktor::ndarray::indices((5, 5, 6)).into_iter();
    let mut x =
        Vec::from_iter(cells.map(|cell| <[usize; 3]>::from(cell).map(|at| 1.1 * at as f64 + dice.between(0.0, 0.05))));
    let mut v = Vec::from_iter(x.iter().map(|_| [0.0, 0.0, 5.0].map(|drift| drift + dice.between(-2.0, 2.0))));
    let rows = |all: &[[f64; 3]], kind: &str| {
        String::from_iter((1..).zip(all).map(|(id, [x, y, z])| format!("{id} {kind}{x} {y} {z}\n")))
    };
    let text = format!(
        "fluid\n\n150 atoms\n1 atom types\n0 5.5 xlo xhi\n0 5.5 ylo yhi\n0 6.6 zlo zhi\n\nAtoms\n\n{}\nVelocities\n\n{}",
        rows(&x, "1 "),
        rows(&v, "")
    );
    let mut potential = 0.0;
    for step in 0..=steps {
        potential = 0.0;
        let time = if step == 0 || step == steps { 0.0025 } else { 0.005 };
        for (i, j) in (0..150).flat_map(|i| (0..150).map(move |j| (i, j))).filter(|(i, j)| i != j) {
            let d: [f64; 3] = from_fn(|axis| {
                (x[i][axis] - x[j][axis] + SIDES[axis] / 2.0).rem_euclid(SIDES[axis]) - SIDES[axis] / 2.0
            });
            let squared: f64 = d.iter().map(|d| d * d).sum();
            let sixth = if squared < 6.25 { squared.powi(-3) } else { 0.0 };
            potential += 2.0 * sixth * (sixth - 1.0) / 150.0;
            (0..3).for_each(|axis| v[i][axis] += time * 48.0 * sixth * (sixth - 0.5) / squared * d[axis]);
        }
        (0..150).filter(|_| step < steps).for_each(|i| x[i] = from_fn(|axis| x[i][axis] + 0.005 * v[i][axis]));
    }
    (text, [potential, v.as_flattened().iter().map(|v| v * v / 300.0).sum()])
}

#[track_caller]
pub fn assert_energies(report: &serde_json::Value, due: [f64; 2]) {
    let errors = [0, 1].map(|kind| report[["pe", "ke"][kind]].as_f64().unwrap() - due[kind]);
    assert!(errors.iter().all(|error| error.abs() < 1e-9), "{report} and {due:?}");
}

#[test]
fn a_fluid_follows_its_serial_trajectory_however_it_was_saved() {
    let desk = Desk::new();
    let (text, due) = fluid(40);
    desk.put("in.data", &text);
    for layout in layouts(&[3]).into_iter().chain([Layout::Threads(1), Layout::Sim(27)]) {
        assert_energies(&desk.json(layout, "md --data in.data --steps 40"), due);
    }
    let extras =
        "0 bonds\n0 0 0 xy xz yz\n\nMasses\n\n1 1.0 # argon\n\nPair Coeffs # lj/cut/opt\n\n1 1 1\n\nATOMS # atomic\n";
    for untidy in [
        format!(
            "\u{feff}2 runs later\n{}",
            text.replace("\nAtoms\n", extras).replace(' ', " \t").replace('\n', "\r\n")
        ),
        text["fluid\n\n".len()..].replace('\n', "\r").to_uppercase(),
    ] {
        desk.put("in.data", untidy);
        assert_energies(&desk.json(Layout::Threads(2), "md --data in.data --steps 40"), due);
    }
}

#[test]
fn a_mixture_has_its_masses_and_the_coefficients_of_each_pair() {
    let desk = Desk::new();
    let head =
        "pair\n\n3 atoms\n2 atom types\n0 9 xlo xhi\n0 9 ylo yhi\n0 9 zlo zhi\n\nAtom Type Labels\n\n1 Ar\n2 Kr\n";
    let atoms = "\nMasses\n\nAr 2\n2 4\n\nAtoms\n\n1 1 4 4 4\n2 Kr 5.5 4 4\n3 2 4 6 4\n\nVelocities\n\n1 0 0 1\n2 0 0 0\n3 0 0 2\n";
    let energy = |epsilon: f64, sigma: f64, r: f64| 4.0 * epsilon * ((sigma / r).powi(12) - (sigma / r).powi(6));
    let mixed = energy(2.0, 1.2, 1.5) + energy(2.0, 1.2, 2.0);
    for (section, potential) in [
        ("Pair Coeffs\n\n1 1 1\n2 4 1.44", mixed),
        ("PairIJ Coeffs\n\n1 1 1 1 2.5\n1 2 3 1.1 1.8\n2 2 4 1.44 3", energy(3.0, 1.1, 1.5) + energy(4.0, 1.44, 2.5)),
    ] {
        desk.put("in.data", format!("{head}\n{section}\n{atoms}"));
        assert_energies(&desk.json(Layout::Threads(2), "md --data in.data --steps 0"), [potential / 3.0, 3.0]);
        let later = desk.json(Layout::Threads(2), "md --data in.data --steps 8");
        let [pe, ke] = ["pe", "ke"].map(|key| later[key].as_f64().unwrap());
        assert!((pe + ke - potential / 3.0 - 3.0).abs() < 1e-4 && (ke - 3.0).abs() > 1e-3, "{later}");
    }
}

#[test]
fn a_crystal_has_its_known_energy_and_is_drawn() {
    let desk = Desk::new();
    let report = desk.json(Layout::Threads(3), "md --lattice 4 --steps 0 --picture atoms.png");
    assert!((report["pe"].as_f64().unwrap() + 6.773_368).abs() < 1e-6 && desk.path("atoms.png").exists());
    assert!((report["ke"].as_f64().unwrap() - 1.5 * 1.44 * 255.0 / 256.0).abs() < 1e-12);
    desk.refuses("md --lattice 100000", &["memory"]);
}

#[test]
fn what_it_cannot_honour_is_named() {
    let desk = Desk::new();
    let (text, _) = fluid(0);
    for (text, word) in [
        (text.replace("1 atom types", "3 bonds"), "3 bonds"),
        (text.replace("1 atom types", "0.5 0 0 xy xz yz"), "tilted"),
        (text.replace("\nAtoms", "\nAtoms # full"), "full"),
        (text.replace("\nAtoms", "\nMasses\n1 -39.9\nAtoms"), "mass of -39.9"),
        (text.replace("\nAtoms", "\nMasses\n2 39.9\nAtoms"), "no mass for the atom type 1"),
        (text.replace("\nAtoms", "\nMasses\n1 39.9\n1 4\nAtoms"), "other masses"),
        (text.replace("\nAtoms", "\nPair Coeffs\n2 1 1\nAtoms"), "no coefficients for the atom types 1 and 1"),
        (text.replace("\nAtoms", "\nPair Coeffs\n1 1 -3.4\nAtoms"), "sigma of -3.4"),
        (text.replace("\nAtoms", "\nPair Coeffs # ufm\n1 1 1\nAtoms"), "ufm"),
        ("\n2 atoms\n0 9 xlo xhi\n0 9 ylo yhi\n0 9 zlo zhi\nAtoms\n1 1 0 1 1\n2 1 9 1 1".into(), "overlap"),
        (text.replace("Velocities", "Bonds"), "bonds"),
        (text.replace("\n2 1 ", "\n1 1 "), "line 12: atom 1 is listed twice"),
        (text.replace("\n2 1 0.", "\n2 1 0,"), "line 12: \"0,0"),
        (text.replace("0 6.6 zlo zhi", ""), "zlo"),
        (text[..text.find("\n40 1 ").unwrap()].into(), "lists 39"),
        (text[..text.rfind("\n40 ").unwrap()].into(), "atom 40 has no velocity"),
        (String::new(), "atoms"),
    ] {
        desk.put("in.data", text);
        let job = desk.run(Layout::Threads(2), "md --data in.data");
        assert_eq!(job.status, 1, "{job}");
        assert_says(&job.stderr, &["in.data", word]);
    }
}

#[test]
fn an_explosion_is_an_error() {
    let desk = Desk::new();
    let head = "pair\n\n2 atoms\n1 atom types\n0 9 xlo xhi\n0 9 ylo yhi\n0 9 zlo zhi\n\nAtoms\n\n";
    desk.put("in.data", format!("{head}1 1 4 4 4\n2 1 4.3 4 4\n"));
    desk.refuses("md --data in.data --steps 20", &["blown up"]);
}
