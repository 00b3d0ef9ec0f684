//! The `cylinder` example.

use crate::common::{assert_says, npy};
use crate::program::{Desk, Layout, layouts};

#[test]
fn the_flow_in_an_empty_channel_is_parabolic_to_one_percent() {
    let desk = Desk::new();
    let length = 64;
    let height = 21;
    let speed = 0.04;
    desk.json(
        Layout::Threads(1),
        &format!(
            "cylinder --size {length}x{height} --diameter 0 --reynolds 6 --speed {speed} --steps 3000 --out u.npy"
        ),
    );
    let (shape, u) = npy::read::<f64>(&desk.path("u.npy"));
    assert_eq!(shape, [height, length]);
    for row in 0..height {
        let y = (row as f64 + 0.5) / height as f64;
        let ratio = u[row * length + length / 2] / (6.0 * speed * y * (1.0 - y));
        assert!((ratio - 1.0).abs() < 0.01, "{ratio} in row {row}");
    }
}

#[test]
fn the_wake_has_the_same_bits_on_any_ranks() {
    let desk = Desk::new();
    let line = "cylinder --size 50x24 --reynolds 20 --steps 150 --out u.npy --picture u.png --vtk u.vti";
    desk.json(Layout::Threads(1), line);
    let (_, alone) = npy::read::<f64>(&desk.path("u.npy"));
    assert!(alone[11 * 50 + 12] == 0.0 && alone[5 * 50 + 12] > 0.01, "the fluid goes round the cylinder");
    for layout in layouts(&[4]) {
        desk.json(layout, line);
        assert!(npy::read::<f64>(&desk.path("u.npy")).1 == alone);
    }
}

#[test]
fn a_flow_that_cannot_be_is_named() {
    for (flags, word) in
        [("--diameter 200", "200"), ("--vtk u.vtk", "u.vtk"), ("--size 40x20 --reynolds 1e6 --steps 1500", "blown up")]
    {
        let job = Desk::new().run(Layout::Threads(1), &format!("cylinder {flags}"));
        assert_eq!(job.status, 1, "{job}");
        assert_says(&job.stderr, &[word]);
    }
}
