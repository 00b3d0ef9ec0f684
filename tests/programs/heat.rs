//! The `heat` example.

use std::f64::consts::PI;

use crate::common::process::finish;
use crate::common::{alone, npy, trace};
use crate::program::{Desk, Layout, layouts};

/// On each kind of boundary one wave keeps its shape, and shrinks by a known factor in each step.
#[test]
fn a_standing_wave_decays_as_theory_says_with_the_same_bits_on_any_ranks() {
    type Wave = fn(f64, f64) -> (f64, f64);
    let waves: [(&str, &[usize], Wave); 3] = [
        ("periodic", &[9, 14, 21], |at, cells| ((2.0 * PI * at / cells).cos(), 2.0 * PI / cells)),
        ("fixed", &[17, 40], |at, cells| ((PI * (at + 1.0) / (cells + 1.0)).sin(), PI / (cells + 1.0))),
        ("Mirror", &[33], |at, cells| ((PI * (at + 0.5) / cells).cos(), PI / cells)),
    ];
    for (boundary, shape, wave) in waves {
        let desk = Desk::new();
        let along = |cell: &ranktor::ndarray::IxDyn, axis: usize| wave(cell[axis] as f64, shape[axis] as f64).0;
        let first: Vec<f64> = ranktor::ndarray::indices(shape)
            .into_iter()
            .map(|cell| (0..shape.len()).map(|axis| along(&cell, axis)).product())
            .collect();
        desk.put("in.npy", npy::file("<f8", false, shape, bytemuck::cast_slice(&first)));
        let factor = 1.0 + 0.15 * shape.iter().map(|&cells| 2.0 * wave(0.0, cells as f64).1.cos() - 2.0).sum::<f64>();

        let results = layouts(&[1, 3]).into_iter().map(|layout| {
            let report = desk.json(
                layout,
                &format!("heat --init in.npy --steps 25 --alpha 0.15 --boundary {boundary} --out out.npy"),
            );
            assert!(report["steps"] == 25 && report["cell_updates_per_s"].as_f64() > Some(0.0), "{report}");
            (npy::read::<f64>(&desk.path("out.npy")), report["mean"].clone())
        });
        let results: Vec<_> = results.collect();
        let ((saved_shape, last), _) = &results[0];
        assert_eq!(saved_shape, shape);
        assert!(
            last.iter().zip(&first).all(|(last, first)| (last - first * factor.powi(25)).abs() < 1e-13),
            "{boundary}"
        );
        assert!(results.iter().all(|result| *result == results[0]), "{boundary}");
    }
}

#[test]
fn the_picture_shows_the_hot_balls_and_is_the_same_on_any_ranks() {
    let desk = Desk::new();
    for size in ["12x40x80", "40x80", "80"] {
        let pictures = layouts(&[1, 4]).into_iter().map(|layout| {
            desk.json(layout, &format!("heat --size {size} --steps 2 --picture heat.png"));
            std::fs::read(desk.path("heat.png")).unwrap()
        });
        let pictures: Vec<_> = pictures.collect();
        assert!(pictures.iter().all(|picture| *picture == pictures[0]));

        let mut reader = png::Decoder::new(std::io::Cursor::new(&pictures[0])).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        let frame = reader.next_frame(&mut pixels).unwrap();
        assert_eq!((frame.width, frame.height), (640, if size == "80" { 64 } else { 320 }));
        let red = |y: usize, x: usize| pixels[(frame.height as usize * y / 100 * 640 + x * 640 / 100) * 3];
        assert!(red(35, 30) > 200 && red(95, 1) < 20, "{size}");
    }
}

#[test]
fn bad_input_is_named_before_the_work_starts() {
    let desk = Desk::new();
    desk.put("text.npy", "1,2\n");
    desk.put("deep.npy", npy::file("|u1", false, &[1; 4], &[0]));
    desk.put("empty.npy", npy::file("|u1", false, &[3, 0], &[]));
    for name in ["text.npy", "deep.npy", "empty.npy", "absent.npy"] {
        desk.refuses(&format!("heat --init {name}"), &[name]);
    }
    desk.refuses("heat --size 100000x100000x100000", &["memory"]);
    desk.refuses("heat --out same --picture same", &["overwrite", "same"]);
    desk.refuses("heat --out absent/u.npy", &["No such file"]);
    desk.refuses("heat --size 4x0", &["4x0"]);
    desk.refuses("heat --alpha nan", &["nan"]);
    for output in ["--out absent/u.npy", "--picture absent/u.png", "--out ."] {
        desk.refuses(
            &format!("heat --steps 99999999999 {output}"),
            &["cannot write", output.split(' ').nth(1).unwrap()],
        );
    }
}

#[test]
fn hello_has_one_line_for_each_rank_and_each_place_once() {
    for layout in layouts(&[3]) {
        let job = Desk::new().run(layout, "hello");
        for number in 0..3 {
            assert_eq!(job.stdout.matches(&format!("rank {number} of 3")).count(), 1, "{job}");
            assert_eq!(job.stdout.matches(&format!("at {}\n", number + 1)).count(), 1, "{job}");
        }
    }
    assert_eq!(Desk::new().run(Layout::Threads(0), "hello").status, 1);
}

#[test]
fn a_trace_tells_packing_waiting_and_computing_apart_on_every_rank() {
    let desk = Desk::new();
    for layout in layouts(&[3]).into_iter().chain([Layout::Sim(3)]) {
        let _turn = alone();
        let job = finish(desk.command(layout, "heat --size 30x30 --steps 7").env("RANKTOR_TRACE", "trace.json"));
        assert_eq!(job.status, 0, "{job}");
        let events = trace::read(&desk.path("trace.json"));
        for activity in ["pack:", "wait: the halo of", "unpack:"] {
            let name = format!("{activity} field \"u\" of grid \"box\"");
            assert_eq!(trace::counts_by_rank(&events, &name), [(0, 7), (1, 7), (2, 7)], "{name}");
        }
        assert_eq!(trace::counts_by_rank(&events, "kernel: heat::Diffuse<2>").len(), 3);
    }
}
