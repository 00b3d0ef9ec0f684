//! The `nas` example, against the values that the NAS Parallel Benchmarks verify for class S.

use crate::program::{Desk, Layout, layouts};

#[test]
fn class_s_has_the_published_results_with_the_same_bits_on_any_split() {
    let desk = Desk::new();
    let results = |layout| {
        let norm = desk.json(layout, "nas mg --size 32")["norm"].as_f64().unwrap();
        let checksums = desk.json(layout, "nas ft --size 64x64x64")["checksums"].take();
        (norm, serde_json::from_value::<Vec<[f64; 2]>>(checksums).unwrap())
    };
    let (norm, checksums) = results(Layout::Threads(1));
    assert!((norm / 0.530_770_700_573_4e-4 - 1.0).abs() < 1e-10, "{norm}");
    for (step, published) in [(0, [554.608_700_496_4, 484.536_333_197_8]), (5, [554.268_341_190_2, 493.259_724_494_1])]
    {
        assert!((0..2).all(|part| (checksums[step][part] - published[part]).abs() < 1e-9), "{checksums:?}");
    }
    for layout in layouts(&[3]).into_iter().chain([Layout::Sim(13)]) {
        assert_eq!(results(layout), (norm, checksums.clone()), "{layout:?}");
    }
}

#[test]
fn bad_input_is_named() {
    let desk = Desk::new();
    desk.refuses("nas mg --size 48", &["'48'", "power of two"]);
    desk.refuses("nas ft --size 8x8", &["'8x8'"]);
    desk.refuses("nas ft --seed 4", &["'4'", "odd"]);
    desk.refuses("nas mg --size 65536", &["memory"]);
    desk.refuses("nas ft --size 60000x60000x60000", &["memory"]);
}
