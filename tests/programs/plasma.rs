//! The `plasma` example.

use crate::program::{Desk, Layout, layouts};

#[test]
fn two_beams_grow_a_field_at_the_rate_of_theory_and_conserve_charge() {
    let desk = Desk::new();
    for layout in layouts(&[2]) {
        let report =
            desk.json(layout, "plasma --size 64x1 --length 2.6 --drift 0.25 --time 32 --history h.csv --picture p.png");
        assert!(report["gauss_error"].as_f64().unwrap() < 1e-12 && desk.path("p.png").exists(), "{report}");
        let rows: Vec<[f64; 3]> =
            csv::Reader::from_path(desk.path("h.csv")).unwrap().deserialize().map(Result::unwrap).collect();
        let [early, weak, first] = rows[rows.len() * 2 / 3];
        let [late, strong, last] = rows[rows.len() - 1];
        let frequency = (1.0 - 0.25_f64.powi(2)).powf(0.75);
        let k = std::f64::consts::TAU / 2.6 * 0.25 / frequency;
        let due = frequency * (((1.0 + 8.0 * k * k).sqrt() - 1.0) / 2.0 - k * k).sqrt();
        let rate = (strong / weak).ln() / (late - early) / 2.0;
        assert!(
            (rate / due - 1.0).abs() < 0.02 && ((strong + last) / (weak + first) - 1.0).abs() < 0.01,
            "{rate}, not {due}"
        );
    }
    assert!(
        desk.json(Layout::Sim(7), "plasma --size 6x5 --drift 0.9 --time 9")["gauss_error"].as_f64().unwrap() < 1e-12
    );
}

#[test]
fn a_box_that_cannot_work_is_refused() {
    let desk = Desk::new();
    for (line, word) in [("--size 999999x999999", "memory"), ("--length 1000", "1000"), ("--drift 1", "drift")] {
        let job = desk.run(Layout::Threads(2), &format!("plasma {line}"));
        assert!([1, 2].contains(&job.status) && job.stderr.contains(word), "{job}");
    }
}
