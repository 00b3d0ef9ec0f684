//! `ranktor run`, with an MPI that has no fault tolerance.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::checkpoints::{HEAT, assert_resumes, await_newer, latest};
use crate::common::process::Finished;
use crate::common::supervised::{Supervised, ranktor_run, signal};
use crate::common::{alone, assert_says};
use crate::program::{COMMAND, Desk, examples};

fn command(desk: &Desk, options: &str, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = ranktor_run(COMMAND, options, examples().join(words.next().unwrap()));
    command.args(words).current_dir(desk.path(""));
    command
}

fn await_saves(desk: &Desk) {
    (0..2).for_each(|_| await_newer(desk, latest(desk)));
}

/// Returns once the job has saved.
fn start_heat(desk: &Desk, options: &str) -> Supervised {
    let job = Supervised::start(&mut command(desk, options, &format!("{HEAT} --steps 1000000 --every 200 --json")));
    await_saves(desk);
    job
}

fn last_report(job: &Finished) -> Value {
    assert!(job.status == 0 && !job.stderr.contains('\x1e'), "{job}");
    serde_json::from_str(job.stdout.lines().last().unwrap()).unwrap()
}

#[test]
fn a_job_starts_again_after_each_kill_and_saves_at_sigterm_or_ctrl_c() {
    for (options, stop) in [("-n 3", "TERM"), ("-n 3 --launcher threads", "INT")] {
        let desk = Desk::new();
        let turn = alone();
        let mut job = start_heat(&desk, options);
        for victim in [0, 2] {
            let ranks = job.ranks();
            signal(ranks[victim % ranks.len()], "KILL");
            job.await_line("resuming from step");
            await_saves(&desk);
        }
        // A terminal sends Ctrl-C to the whole group of processes.
        signal(format!("-{}", job.id()), stop);
        let job = job.finish();
        drop(turn);
        assert_says(&job.stderr, &["restart 2 of 10", "again, with -n 3"]);
        let report = last_report(&job);
        assert!(job.stdout.lines().count() == 1 && report["ranks"] == 3, "{job}");
        assert_eq!(report["steps"], assert_resumes(&desk, 1200) - 3);
    }
}

#[test]
fn a_job_saves_and_moves_to_the_ranks_that_its_file_asks_for() {
    let desk = Desk::new();
    let turn = alone();
    let mut job = start_heat(&desk, "-n 2 --restarts 0 --ranks-file ranks");
    desk.put("ranks", "three");
    job.await_line("ranks has \"three\"");
    desk.put("ranks", "\u{feff} 3\r\n");
    job.await_line("resuming from step");
    assert_eq!(job.ranks().len(), 3);
    await_saves(&desk);
    signal(job.id(), "USR1");
    let job = job.finish();
    drop(turn);
    let first: Value = serde_json::from_str(job.stdout.lines().next().unwrap()).unwrap();
    let last = last_report(&job);
    assert!(first["ranks"] == 2 && last["ranks"] == 3 && last["resumed_from"] == first["steps"], "{job}");
    assert_eq!(last["steps"], assert_resumes(&desk, 0) - 3);
}

#[test]
fn a_programs_own_error_is_final_and_keeps_its_status() {
    let desk = Desk::new();
    let _turn = alone();
    for (options, line, status, words) in [
        ("-n 2", "heat --init absent.npy", 1, "absent.npy"),
        ("-n 2", "heat --no-such-flag", 2, "--no-such-flag"),
        ("-n 2", "primes --below 100000 --panic-on 0 --supervise off", 1, "panicked"),
        ("-n 2 --launcher threads", "heat --init absent.npy", 1, "absent.npy"),
        ("-n 2 --launcher threads", "absent", 1, "cannot start"),
        ("-n 0", "heat", 2, "-n"),
        ("-n 2 --json", "heat", 2, "after its name"),
        ("-n 2", "heat --out : hello", 1, "another program"),
        ("-n 2 --hosts=-oProxyCommand", "heat", 1, "no host's name"),
        ("-n 2 --ranks-file .", "heat", 1, "not a regular file"),
    ] {
        let job = Supervised::start(&mut command(&desk, options, line)).finish();
        assert!(job.status == status && job.stdout.is_empty() && !job.stderr.contains("again"), "{line}: {job}");
        assert_says(&job.stderr, &[words]);
    }
}

#[test]
fn restarts_are_limited_and_a_job_with_no_folder_does_not_start_afresh() {
    let desk = Desk::new();
    let _turn = alone();
    for (restarts, words) in [(0, "the limit of --restarts 0"), (3, "started again, which has lost the checkpoint")] {
        let line = "heat --size 20x20 --steps 1000000000 --survive";
        let mut job = Supervised::start(&mut command(&desk, &format!("-n 2 --restarts {restarts}"), line));
        job.await_line("cannot survive a loss in place");
        signal(job.ranks()[1], "KILL");
        let job = job.finish();
        assert!(job.status > 0 && !job.stderr.contains("restart 2"), "{job}");
        assert_says(&job.stderr, &[words]);
    }
}

#[test]
fn a_job_that_does_not_listen_keeps_its_ranks_and_is_ended_by_a_signal() {
    let desk = Desk::new();
    let _turn = alone();
    let line = "heat --size 20x20 --steps 1000000000";
    let mut job = Supervised::start(&mut command(&desk, "-n 2 --ranks-file ranks", line));
    while job.ranks().len() < 2 {
        std::thread::yield_now();
    }
    desk.put("ranks", "1");
    job.await_line("does not stop on signals");
    signal(job.id(), "TERM");
    let job = job.finish();
    assert!(job.status == 143 && !job.stderr.contains("Segmentation"), "{job}");
}

/// This `srun` only says what it was given.
#[test]
fn srun_is_the_launcher_inside_an_allocation() {
    let desk = Desk::new();
    desk.put("srun", "#!/bin/sh\necho \"$@\" \"$RANKTOR_SEED\"\n");
    std::fs::set_permissions(desk.path("srun"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = command(&desk, "-n 4 -o--mpi=pmix", "heat --ranks 9");
    command.env("PATH", desk.path("")).env("SLURM_JOB_ID", "17").env("RANKTOR_SEED", "5");
    assert_says(&Supervised::start(&mut command).finish(), &["status 0", "-n 4 --mpi=pmix /", "heat --ranks 9 5"]);
}
