//! The `poisson` example.

use ranktor::ndarray::Array3;

use crate::common::npy;
use crate::program::{Desk, Layout, layouts};

const SIZE: [usize; 3] = [7, 12, 19];

fn put(desk: &Desk, name: &str, f: &Array3<f64>) {
    desk.put(name, npy::file("<f8", false, f.shape(), bytemuck::cast_slice(f.as_slice().unwrap())));
}

#[test]
fn the_solution_meets_its_equation_round_walls_at_any_scale() {
    let desk = Desk::new();
    let wall = Array3::from_shape_fn(SIZE, |(x, y, z)| u8::from((x * 31 + y * 17 + z * z) % 9 == 0));
    desk.put("wall.npy", npy::file("|b1", false, &SIZE, wall.as_slice().unwrap()));
    for (layout, scale) in layouts(&[3]).into_iter().chain([Layout::Threads(1)]).zip([1.0, 1e200, 1e-200]) {
        let source = |(x, y, z)| if wall[(x, y, z)] == 1 { f64::NAN } else { ((x + 3 * y + z * z) as f64).sin() };
        put(&desk, "f.npy", &(Array3::from_shape_fn(SIZE, source) * scale));
        let report = desk.json(layout, "poisson f.npy --walls wall.npy --tolerance 1e-11 --out u.npy --picture u.png");
        assert!((10..80).contains(&report["iterations"].as_u64().unwrap()), "{report}");
        let u = Array3::from_shape_vec(SIZE, npy::read::<f64>(&desk.path("u.npy")).1).unwrap() / scale;
        for ((x, y, z), &here) in u.indexed_iter() {
            let at = |cell| u.get(cell).unwrap_or(&0.0);
            let around = [1, usize::MAX].map(|by| {
                at((x.wrapping_add(by), y, z)) + at((x, y.wrapping_add(by), z)) + at((x, y, z.wrapping_add(by)))
            });
            let left = 6.0 * here - around[0] - around[1] - source((x, y, z));
            assert!(if wall[(x, y, z)] == 1 { here == 0.0 } else { left.abs() < 1e-9 }, "{left} at {:?}", (x, y, z));
        }
    }
    put(&desk, "zero.npy", &Array3::zeros(SIZE));
    assert_eq!(desk.json(Layout::Threads(2), "poisson zero.npy")["iterations"], 0);
    assert!(desk.json(Layout::Threads(2), "poisson --tolerance 0.9")["max"].as_f64() > Some(0.0));
}

#[test]
fn multigrid_takes_a_third_of_the_iterations_to_the_same_solution() {
    let desk = Desk::new();
    put(&desk, "f.npy", &Array3::from_shape_fn([21, 30, 25], |(x, y, z)| ((x + 3 * y + z * z) as f64).sin()));
    let [plain, fast] = ["none", "multigrid"]
        .map(|kind| desk.json(Layout::Threads(2), &format!("poisson f.npy --preconditioner {kind}")));
    assert!(3 * fast["iterations"].as_u64().unwrap() < plain["iterations"].as_u64().unwrap(), "{plain} and {fast}");
    assert!((fast["max"].as_f64().unwrap() - plain["max"].as_f64().unwrap()).abs() < 1e-6, "{plain} and {fast}");
}

#[test]
fn bad_input_is_named() {
    let desk = Desk::new();
    put(&desk, "f.npy", &Array3::ones(SIZE));
    put(&desk, "nan.npy", &Array3::from_elem(SIZE, f64::NAN));
    put(&desk, "small.npy", &Array3::zeros([7, 12, 18]));
    desk.put("flat.npy", npy::file("|u1", false, &[1, 1], &[0]));
    desk.refuses("poisson f.npy --walls small.npy", &["small.npy", "[7, 12, 18]"]);
    desk.refuses("poisson nan.npy", &["nan.npy", "NaN"]);
    desk.refuses("poisson flat.npy", &["flat.npy", "3 axes"]);
    desk.refuses("poisson f.npy --tolerance 0", &["'0'"]);
}
