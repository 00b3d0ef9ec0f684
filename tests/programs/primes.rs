//! The `primes` example.

use crate::common::assert_says;
use crate::program::{Desk, Layout, layouts};

#[test]
fn counts_are_right_wherever_the_chunks_meet() {
    let desk = Desk::new();
    for (below, chunks, primes) in
        [(0, 1, 0), (2, 5, 0), (3, 1, 1), (26, 100, 9), (122, 7, 30), (2_000_000, 3, 148_933)]
    {
        let report = desk.json(Layout::Threads(2), &format!("primes --below {below} --chunks {chunks}"));
        assert!(report["primes"] == primes && report["restarts"] == 0, "below {below}: {report}");
    }
}

#[test]
fn a_worker_that_panics_is_restarted_and_no_chunk_is_lost() {
    for layout in layouts(&[1, 3]).into_iter().chain([Layout::Sim(50)]) {
        let report = Desk::new().json(layout, "primes --below 1000000 --chunks 40 --panic-on 39");
        assert!(report["primes"] == 78_498 && report["restarts"] == 1, "{report}");
    }
}

#[test]
fn without_supervision_the_panic_ends_the_job() {
    for layout in layouts(&[3]) {
        let job = Desk::new().run(layout, "primes --below 100000 --panic-on 17 --supervise off");
        assert_eq!(job.status, 1, "{job}");
        assert_says(&job.stderr, &["rank ", "`Worker`, handling `CountPrimes`"]);
    }
}

#[test]
fn bad_values_are_named() {
    let desk = Desk::new();
    desk.refuses("primes --chunks 8 --panic-on 8", &["--panic-on 8", "0 to 7"]);
    desk.refuses("primes --below 10000000000000", &["10000000000000"]);
}
