//! The examples on file systems that cannot sync a folder, have no locks, or are full.

#![cfg(target_os = "linux")]

use crate::common::assert_says;
use crate::common::process::{Finished, finish, limited};
use crate::program::{Desk, Layout};

const HEAT: &str = "heat --size 9x9 --steps 2";

fn run_on(mount: &str, desk: &Desk, line: &str) -> Finished {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/mounts.c");
    let library = desk.path("mounts.so");
    let built = finish(limited("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library));
    assert_eq!(built.status, 0, "{built}");
    finish(desk.command(Layout::Threads(2), line).env("LD_PRELOAD", library).env("MOUNT", mount))
}

#[test]
fn a_folder_that_cannot_be_synced_takes_files_and_checkpoints() {
    let desk = Desk::new();
    let job = run_on("no-folder-sync", &desk, &format!("{HEAT} --out u.npy --checkpoint saved"));
    assert!(job.status == 0 && desk.path("u.npy").exists() && desk.path("saved/checkpoint-000001").exists(), "{job}");
}

#[test]
fn a_lock_that_fails_is_an_error_for_every_file_that_ranks_share() {
    let desk = Desk::new();
    let cylinder = "cylinder --size 40x20 --diameter 4 --steps 1 --vtk u.vti".to_owned();
    for line in [format!("{HEAT} --out u.npy"), format!("{HEAT} --checkpoint saved"), cylinder] {
        assert_says(&run_on("no-locks", &desk, &line).stderr, &["cannot be locked"]);
    }
    assert!(!desk.path("u.npy").exists() && !desk.path("u.vti").exists());
}

#[test]
fn a_full_disk_leaves_the_last_picture_and_table() {
    let desk = Desk::new();
    desk.put("in.csv", "mass,x,y,z,vx,vy,vz\n1,0,0,0,0,0,0\n");
    for line in [&format!("{HEAT} --picture"), "nbody in.csv --steps 1 --out", "plasma --time 0.1 --history"] {
        desk.put("result", "the last");
        let job = run_on("full", &desk, &format!("{line} result"));
        assert!(job.status == 1 && job.stderr.contains("No space left"), "{job}");
        assert_eq!(std::fs::read(desk.path("result")).unwrap(), b"the last");
    }
}
