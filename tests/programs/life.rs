//! The `life` example.

use crate::common::{assert_says, npy};
use crate::program::{Desk, Layout, layouts};

#[test]
fn known_patterns_end_as_they_should() {
    let desk = Desk::new();
    desk.put("diehard.rle", "x = 8, y = 3\n6bo$2o$bo3b3o!");
    for (layout, (generations, population)) in layouts(&[4]).into_iter().zip([(130, 0), (129, 2)]) {
        let report = desk.json(layout, &format!("life diehard.rle --size 64x48 --generations {generations}"));
        assert_eq!(report["population"], population);
    }
    assert_eq!(desk.json(Layout::Threads(2), "life --generations 0 --picture acorn.png")["population"], 7);
    // Under the rule Seeds a pair of cells becomes two pairs.
    desk.put("seeds.rle", "x = 2, y = 1, rule = B2/S\n2o!");
    assert_eq!(desk.json(Layout::Threads(1), "life seeds.rle --generations 1")["population"], 4);
}

#[test]
fn a_glider_goes_round_its_torus_however_it_was_saved() {
    let desk = Desk::new();
    for text in [
        "x = 3, y = 3, rule = B3/S23:T5,5\nbo$2bo$3o!",
        "\u{feff}#N Glider\r\n#O Zoë\r\n\r\n X=3,Y=3,RULE=s23/b3:t5\r\nBOB$ 2B\r\nO $3O!a note: 9o$",
        "A glider, saved by hand\rx = 3; y = 3; rule = 23/3:T5,5\r.A$2.A$\r#C below\r3A!",
        "#r\tB3S23:T5\n1b1x$bbx$xxx!\nx = 1, y = 1\no!",
    ] {
        desk.put("in.rle", text);
        desk.json(Layout::Threads(3), "life in.rle --generations 20 --out out.npy");
        let (shape, cells) = npy::read::<u8>(&desk.path("out.npy"));
        assert_eq!(
            (shape, Vec::from_iter((0..25).filter(|&at| cells[at] == 1))),
            (vec![5, 5], vec![7, 13, 16, 17, 18]),
            "{text}"
        );
    }
}

#[test]
fn what_it_cannot_honour_is_named() {
    let desk = Desk::new();
    desk.put("wire.rle", "x = 2, y = 1, rule = WireWorld\nAB!");
    desk.refuses("life wire.rle", &["wire.rle", "WireWorld"]);
    for (text, word) in [
        ("x = 3, y = 3, rule = B3/S23:P9,9\n3o!", "P9,9"),
        ("x = 3, y = 3, rule = B2/S34H\n3o!", "S34H"),
        ("x = three, y = 3\n3o!", "three"),
        ("x = 3, y = 3\nbo$2bo$3", "cut short"),
        ("Glider\nbo$2bo$3o!", "line 1: 'G'"),
        ("x = 1, y = 1\n10o!", "10x1"),
        ("99999999999999999999999$o!", "only 9x9"),
        ("", "no RLE"),
    ] {
        desk.put("in.rle", text);
        let job = desk.run(Layout::Threads(2), "life in.rle --size 9x9");
        assert_eq!(job.status, 1, "{job}");
        assert_says(&job.stderr, &["in.rle", word]);
    }
    assert_says(&desk.run(Layout::Threads(2), "life --size 9999999x9999999").stderr, &["memory"]);
}
