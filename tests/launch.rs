//! A program and a launcher that do not fit each other. `scripts/test` runs this with and without the `mpi` feature.

mod common;

use common::assert_says;
use common::process::{finish, limited, mpirun};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ranktor");

#[test]
fn a_launcher_that_mpi_does_not_see_is_noticed() {
    let variables =
        [("PMI_SIZE", "4"), ("PMI_RANK", "0"), ("OMPI_MCA_btl", "self"), ("OMPI_MCA_oob_tcp_if_include", "lo")];
    let job = finish(limited(PROGRAM).envs(variables));
    assert_eq!(job.status, 1, "{job}");
    assert_says(&job.stderr, &["launcher", "PMI_SIZE=4"]);
}

#[test]
fn threads_can_be_asked_for_under_a_launcher() {
    let job = finish(mpirun(1, PROGRAM).args(["--ranks", "3"]).env("RANKTOR_TRANSPORT", "threads"));
    assert_says(&job.stdout, &["transport: threads, ranks: 3"]);
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_stops_under_mpirun() {
    let job = finish(&mut mpirun(2, PROGRAM));
    assert_eq!(job.status, 1, "{job}");
    assert_says(&job.stderr, &["built without MPI", "`mpi` feature"]);
}

#[test]
#[cfg(feature = "mpi")]
fn ranks_of_different_builds_refuse_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let other = folder.path().join("other");
    // By another process: a file that this one had open for writing while it forked could not be run.
    let script = r#"cp "$0" "$1" && echo >> "$1""#;
    assert_eq!(finish(limited("sh").args(["-c", script, PROGRAM]).arg(&other)).status, 0);
    let job = finish(mpirun(1, PROGRAM).args([":", "-n", "1"]).arg(other));
    assert_eq!(job.status, 1, "{job}");
    assert_says(&job.stderr, &["rank 1: ", "another build"]);
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_launcher_there_is_a_rank_for_each_core_that_is_allowed() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let first = allowed.split([',', '-', '\n']).next().unwrap();
    let one = finish(limited("taskset").args(["-c", first, PROGRAM]));
    let all = finish(&mut limited(PROGRAM));
    assert_says(&one.stdout, &["transport: threads, ranks: 1\n"]);
    assert_says(&all.stdout, &[&format!("ranks: {}\n", std::thread::available_parallelism().unwrap())]);
}
