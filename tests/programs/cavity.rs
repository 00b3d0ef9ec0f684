//! The `cavity` example.

use crate::program::{Desk, Layout, layouts};

/// The reference is from Botella and Peyret, "Benchmark spectral results on the lid-driven cavity flow" (1998).
#[test]
fn the_centre_lines_approach_the_spectral_solution_at_second_order_on_any_split() {
    let desk = Desk::new();
    let errors = |layout, cells: usize| {
        let report = desk.json(layout, &format!("cavity --cells {cells} --picture speed.png"));
        assert!(report["divergence"].as_f64().unwrap() < 1e-6, "{report}");
        [("u_min", -0.214_042_4), ("v_max", 0.179_572_8), ("v_min", -0.253_803_0)]
            .map(|(key, exact)| (report[key].as_f64().unwrap() / exact - 1.0).abs())
    };
    let [coarse, fine] = [13, 27].map(|cells| errors(Layout::Threads(1), cells));
    assert!((0..3).all(|key| fine[key] < 0.05 && fine[key] < coarse[key] / 2.5), "{coarse:?} and {fine:?}");
    layouts(&[2]).into_iter().for_each(|layout| assert_eq!(errors(layout, 13), coarse));
    desk.refuses("cavity --reynolds -5", &["'-5'"]);
}
