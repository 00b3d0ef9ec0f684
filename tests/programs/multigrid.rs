//! The `multigrid` example.

use crate::program::{Desk, Layout, layouts};

#[test]
fn each_cycle_leaves_under_a_fifth_of_the_residual_and_the_error_is_of_second_order_on_any_split() {
    let desk = Desk::new();
    let solve = |layout, levels: u32| {
        let report = desk.json(layout, &format!("multigrid --levels {levels} --cycles 10 --picture u.png"));
        assert!(report["residual"].as_f64().unwrap() < 0.2_f64.powi(10), "{report}");
        report["error"].as_f64().unwrap()
    };
    let [coarse, fine] = [5, 6].map(|levels| solve(Layout::Threads(1), levels));
    assert!((3.9..4.1).contains(&(coarse / fine)), "{coarse} and {fine}");
    layouts(&[3]).into_iter().chain([Layout::Sim(13)]).for_each(|layout| assert_eq!(solve(layout, 6), fine));
    desk.refuses("multigrid --levels 24", &["memory"]);
}
