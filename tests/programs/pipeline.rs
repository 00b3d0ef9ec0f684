//! The `pipeline` example.

use crate::common::npy;
use crate::program::{Desk, Layout, layouts};

fn put(desk: &Desk, name: &str, shape: &[usize], numbers: &[f32]) {
    desk.put(name, npy::file("<f4", false, shape, bytemuck::cast_slice(numbers)));
}

#[test]
fn the_formula_is_right_on_a_local_and_a_remote_device_at_any_length() {
    let desk = Desk::new();
    let cases = layouts(&[3]).into_iter().map(|layout| (layout, 2, 600_001));
    for (layout, rank, length) in cases.chain([(Layout::Threads(1), 0, 77), (Layout::Threads(2), 1, 0)]) {
        let [a, b, c] = [3, 5, 7].map(|period| Vec::from_iter((0..length).map(|at| 1.0 + (at % period) as f32 / 4.0)));
        put(&desk, "a.npy", &[length], &a);
        put(&desk, "b.npy", &[length], &b);
        desk.put(
            "c.npy",
            npy::file(">f8", true, &[length], &Vec::from_iter(c.iter().flat_map(|&c| f64::from(c).to_be_bytes()))),
        );
        let report = desk.json(layout, &format!("pipeline a.npy b.npy c.npy --on {rank} --out z.npy"));
        assert!(["issue_s", "enqueue_s", "finish_s"].map(|key| report[key].as_f64().unwrap()).is_sorted(), "{report}");
        let (shape, z) = npy::read::<f32>(&desk.path("z.npy"));
        assert!(
            shape == [length]
                && (0..length).all(|at| (z[at] - ((a[at] + b[at].exp()) * 2.0 * c[at]).ln()).abs() < 1e-5)
        );
    }
    assert_eq!(desk.json(Layout::Threads(1), "pipeline")["length"], 1_000_000);
}

#[test]
fn bad_input_is_named() {
    let desk = Desk::new();
    put(&desk, "a.npy", &[4], &[1.0; 4]);
    put(&desk, "short.npy", &[3], &[1.0; 3]);
    put(&desk, "square.npy", &[2, 2], &[1.0; 4]);
    put(&desk, "cut.npy", &[4_000_000_000_000], &[1.0; 3]);
    for name in ["short.npy", "square.npy", "cut.npy"] {
        desk.refuses(&format!("pipeline a.npy a.npy {name}"), &[name]);
    }
    desk.refuses("pipeline a.npy a.npy a.npy --on 17", &["no rank 17"]);
}
