//! `ranktor doctor` and `ranktor bench`.

use serde_json::json;

use crate::common::assert_says;
use crate::program::{Desk, Layout, layouts};

#[test]
fn doctor_lists_ranks_by_host_and_proves_every_link_of_the_ring() {
    for layout in layouts(&[3]) {
        let report = Desk::new().json(layout, "ranktor doctor");
        let cores = std::thread::available_parallelism().unwrap().get();
        assert!(
            report["hosts"][0]["ranks"] == json!([0, 1, 2])
                && report["hosts"][0]["cores"].as_u64() <= Some(cores as u64)
        );
        for (rank, link) in report["links"].as_array().unwrap().iter().enumerate() {
            assert!(link["from"] == rank && link["to"] == (rank + 1) % 3 && link["large_us"].as_f64() > Some(0.0));
        }
        assert_says(&Desk::new().run(layout, "ranktor").stdout, &["ranks 0-2", "3 of 3 links"]);
    }
}

#[test]
fn each_benchmark_gives_its_figure() {
    for layout in layouts(&[2]) {
        let all = Desk::new().json(layout, "ranktor bench");
        for key in ["latency_us", "messages_per_s", "gb_per_s", "exchange_us"] {
            assert!(all[key].as_f64() > Some(0.0), "{all}");
        }
    }
    assert!(Desk::new().json(Layout::Threads(3), "ranktor bench rate 100000")["messages_per_s"].as_f64() > Some(0.0));
}

#[test]
fn a_benchmark_that_cannot_run_says_why() {
    Desk::new().refuses("ranktor bench latency 0", &["'0'"]);
    Desk::new().refuses("ranktor bench halo 99999", &["memory"]);
    assert_says(&Desk::new().run(Layout::Threads(1), "ranktor bench rate").stderr, &["2 ranks"]);
}

#[test]
fn bench_gives_a_device_s_figures() {
    let report = Desk::new().json(Layout::Threads(2), "ranktor bench device 16");
    for key in ["heat_gb_per_s", "upload_gb_per_s", "download_gb_per_s", "kernel_us"] {
        assert!(report[key].as_f64() > Some(0.0) && report["overlap"].is_f64(), "{report}");
    }
}

#[test]
fn bench_races_kernels_that_end_as_the_plain_loops_do() {
    let report = Desk::new().json(Layout::Threads(2), "ranktor bench kernel 11");
    for key in ["7_point", "27_point", "masked", "sum", "dot", "max"] {
        assert!(report[key]["ratio"].as_f64() > Some(0.0) && report[key]["plain_over_scalar"].is_f64(), "{report}");
    }
}

#[test]
fn bench_times_a_multicast() {
    assert!(
        Desk::new().json(Layout::Threads(3), "ranktor bench multicast 9000000 --route ring")["round_us"].as_f64()
            > Some(0.0)
    );
}

#[test]
fn the_doctor_fails_where_all_ranks_are_on_one_host_and_more_were_expected() {
    let desk = Desk::new();
    desk.refuses("ranktor doctor --expect-hosts 2", &["all 2 ranks are on one host", "--map-by node"]);
    assert!(desk.json(Layout::Threads(2), "ranktor doctor --expect-hosts 1")["findings"].is_array());
}

#[test]
fn the_doctor_tries_the_folder_for_checkpoints_and_leaves_it_as_it_was() {
    let desk = Desk::new();
    desk.json(Layout::Threads(1), "heat --size 9 --steps 2 --checkpoint saved");
    let entries = || std::fs::read_dir(desk.path("saved")).unwrap().count();
    let before = entries();
    for layout in layouts(&[2]) {
        let report = desk.json(layout, "ranktor doctor --checkpoint saved");
        assert!(report["checkpoints"]["free"].as_u64() > Some(0) && report["survives_in_place"] == false, "{report}");
    }
    assert_eq!(entries(), before);
    assert_eq!(desk.json(Layout::Threads(1), "heat --size 9 --steps 3 --checkpoint saved")["resumed_from"], 2);
    desk.put("file", "");
    desk.refuses("ranktor doctor --checkpoint file/saved", &["cannot write in file/saved"]);
}
