//! The `euler` example.

use crate::common::npy;
use crate::program::{Desk, Layout, layouts};

#[test]
fn the_shock_tube_has_the_exact_solution_s_plateaus() {
    let desk = Desk::new();
    desk.json(Layout::Threads(2), "euler --problem sod --cells 64 --time 0.2 --out rho.npy");
    let (shape, density) = npy::read::<f64>(&desk.path("rho.npy"));
    assert_eq!(shape, [64, 64]);
    for (position, exact) in [(0.1, 1.0), (0.59, 0.42632), (0.78, 0.26557), (0.95, 0.125)] {
        let row = &density[(position * 64.0) as usize * 64..][..64];
        assert!(row.iter().all(|value| (value / exact - 1.0).abs() < 0.03), "{} at {position}", row[0]);
    }
}

#[test]
fn a_blast_keeps_its_mass_and_energy_between_the_walls_and_has_the_same_bits_on_any_ranks() {
    let desk = Desk::new();
    let line = "euler --cells 17 --time 0.4 --out rho.npy --picture rho.png --vtk run.pvd --frames 2";
    let report = desk.json(Layout::Threads(1), line);
    let total = |name: &str| report[name].as_f64().unwrap();
    assert!((total("mass") - 1.0).abs() < 1e-13 && (total("energy") - 1.000025).abs() < 1e-13, "{report}");
    assert!(desk.path("run-000002.vti").exists());
    let (_, alone) = npy::read::<f64>(&desk.path("rho.npy"));
    assert!(alone[8 * 17] > 1.5, "the shock has reached the wall");
    for layout in layouts(&[4]) {
        assert_eq!(desk.json(layout, line)["energy"], report["energy"]);
        assert!(npy::read::<f64>(&desk.path("rho.npy")).1 == alone);
    }
}

#[test]
fn bad_flags_are_named() {
    let desk = Desk::new();
    desk.refuses("euler --vtk run.vti", &["run.vti", ".pvd"]);
    desk.refuses("euler --cells 0", &["--cells"]);
    desk.refuses("euler --cells 10000000", &["memory"]);
}
