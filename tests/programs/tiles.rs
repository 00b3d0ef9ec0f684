//! The examples with arrays of actors: `matmul` and `mandelbrot`.

use ranktor::ndarray::Array2;

use crate::common::npy;
use crate::program::{Desk, Layout, layouts};

fn put(desk: &Desk, name: &str, shape: (usize, usize)) -> Array2<f64> {
    let matrix = Array2::from_shape_fn(shape, |(i, j)| ((i * 31 + j * j + name.len()) % 17) as f64 - 8.0);
    desk.put(name, npy::file("<f8", false, matrix.shape(), bytemuck::cast_slice(matrix.as_slice().unwrap())));
    matrix
}

#[test]
fn the_product_is_right_on_every_route_at_any_sizes() {
    let desk = Desk::new();
    let cases = [
        ("ring", (37, 50, 23)),
        ("tree", (5, 41, 60)),
        ("direct", (30, 1, 9)),
        ("auto", (3, 0, 4)),
        ("auto", (0, 4, 4)),
    ];
    for ((route, (m, k, n)), layout) in cases.into_iter().zip(layouts(&[5]).into_iter().cycle()) {
        let due = put(&desk, "a.npy", (m, k)).dot(&put(&desk, "other.npy", (k, n)));
        desk.json(layout, &format!("matmul a.npy other.npy --tile 8 --route {route} --out c.npy"));
        assert_eq!(npy::read::<f64>(&desk.path("c.npy")), (vec![m, n], due.into_iter().collect()), "{route}");
    }
    put(&desk, "tall.npy", (5, 4));
    desk.refuses("matmul a.npy tall.npy", &["tall.npy", "5 rows"]);
}

#[test]
fn tiles_move_and_the_picture_stays() {
    let desk = Desk::new();
    let line = "mandelbrot --size 200x130 --limit 2000 --frames 2 --out m.npy --picture m.png";
    assert_eq!(desk.json(Layout::Threads(2), &format!("{line} --balance off"))["moves"], 0);
    let (shape, still) = npy::read::<u32>(&desk.path("m.npy"));
    // Just above 0 the orbit is bound. At -2 + 1.5i it leaves at once, and at 1 in its third step.
    assert_eq!((shape, still[133], still[129 * 200], still[199]), (vec![130, 200], 2000, 1, 3));
    for layout in layouts(&[3]) {
        assert!(desk.json(layout, line)["moves"].as_u64() > Some(0));
        assert!(npy::read::<u32>(&desk.path("m.npy")).1 == still);
    }
    desk.refuses("mandelbrot --size 9999999x9999999", &["memory"]);
}
