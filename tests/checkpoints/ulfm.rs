//! Jobs that lose processes under an MPI with fault tolerance. `scripts/test ulfm` runs these tests.

use std::time::Duration;

use ranktor::prelude::*;

use crate::common::dice::Dice;
use crate::common::supervised::{Supervised, ranktor_run, signal};
use crate::common::{again, alone, assert_says, in_time, is_rerun, sleep_ms};
use crate::simulation::{Setup, simulate};

const RANKS: usize = 7;
const KILLS: usize = 5;
const JOBS: usize = 10;

/// The blocks are large enough for MPI to copy their shares straight between the processes.
const SETUP: Setup = Setup { cells: [600, 500], steps: u64::MAX, folder: None };

fn start(options: &str) -> std::process::Command {
    again(|program| ranktor_run(env!("CARGO_BIN_EXE_ranktor"), options, program))
}

fn run_until_stopped() {
    let setup = Setup { folder: std::env::var_os("RANKTOR_TEST_FOLDER").map(Into::into), ..SETUP };
    let job = Runtime::builder().survive(true).stop_on_signals(true).run(async move |world| {
        let saves = std::cell::Cell::new(0);
        let enter = |phase| {
            saves.set(saves.get() + usize::from(phase == "save"));
            if phase == "save" && saves.get() == 2 && world.rank() == 0 {
                eprintln!("saved on {} ranks", world.size());
            }
        };
        simulate(&world, &setup, enter).await
    });
    println!("digest {}", serde_json::json!(job.unwrap()[0]));
}

/// In half of the jobs a kill may come during the recovery from the last one, so those have a folder.
#[test]
#[ignore = "needs ULFM"]
fn fifty_kills_leave_the_bits_of_an_unbroken_run() {
    if is_rerun() {
        return run_until_stopped();
    }
    let _turn = alone();
    for number in 0..JOBS {
        let mut dice = Dice::new(number);
        let folder = (number % 4 >= 2).then(crate::quick_folder);
        let mut command = start(&format!("-n {RANKS} --restarts 0"));
        command.env("RANKTOR_SHARED_MEMORY", if number % 2 == 0 { "on" } else { "off" });
        let mut job =
            Supervised::start(command.envs(folder.as_ref().map(|folder| ("RANKTOR_TEST_FOLDER", folder.path()))));
        job.await_line(&format!("saved on {RANKS} ranks"));
        let mut ranks = job.ranks();
        assert_eq!(ranks.len(), RANKS);
        for kill in 0..KILLS {
            std::thread::sleep(Duration::from_millis(dice.below(150) as u64));
            signal(ranks.remove(if kill % 3 == 0 { 0 } else { dice.below(ranks.len()) }), "KILL");
            if folder.is_none() || kill == KILLS - 1 {
                job.await_line(&format!("saved on {} ranks", ranks.len()));
            }
        }
        signal(job.id(), "TERM");
        let job = job.finish();
        let digests = job.stdout.lines().filter_map(|line| Some(line.split_once("digest ")?.1));
        let digests = Vec::from_iter(digests.map(|text| serde_json::from_str::<Vec<u64>>(text).unwrap()));
        assert_eq!((job.status, digests.len()), (0, RANKS - KILLS), "{job}");
        let setup = Setup { steps: digests[0][0], ..SETUP };
        let unbroken =
            in_time(|| Runtime::builder().ranks(2).run(async move |world| simulate(&world, &setup, |_| ()).await));
        assert_eq!(digests, unbroken.unwrap(), "job {number}: {job}");
    }
}

/// Ends in the way that a variable says, or else waits.
fn run_as_told() {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let end = variable("RANKTOR_TEST_END");
    let is_first = variable("RANKTOR_RESTARTED").is_empty();
    let kill_if = |is_due: bool| is_due.then(|| signal(std::process::id(), "KILL"));
    kill_if(end == "killed before" && is_first && variable("OMPI_COMM_WORLD_RANK") == "1");
    if end == "crash before" {
        std::process::abort();
    }
    let told = end.clone();
    let job = Runtime::builder().survive(variable("RANKTOR_TEST_SURVIVES") == "on").stop_on_signals(true).run(
        async move |world| {
            world.barrier().await?;
            if world.rank() == 0 {
                eprintln!("running on {} ranks", world.size());
            }
            match (&*told, world.rank()) {
                ("error", 1) => return Err("the input is wrong".into()),
                ("exit", 1) => std::process::exit(3),
                ("crash", 1) => std::process::abort(),
                ("well" | "killed before" | "killed after", _) => {}
                _ => sleep_ms(1_000_000).await,
            }
            Ok(world.rank())
        },
    );
    kill_if(job.unwrap() == [0] && end == "killed after" && is_first);
}

#[test]
#[ignore = "needs ULFM"]
fn a_job_that_cannot_go_on_starts_again_unless_it_has_failed_by_itself() {
    if is_rerun() {
        return run_as_told();
    }
    let _turn = alone();
    let start = |survives, end| {
        let mut command = start("-n 3 --restarts 1");
        Supervised::start(command.env("RANKTOR_TEST_SURVIVES", survives).env("RANKTOR_TEST_END", end))
    };
    for (survives, killed) in [("off", 1), ("on", 3)] {
        let mut job = start(survives, "");
        for _ in 0..2 {
            job.await_line("running on 3 ranks");
            job.ranks().into_iter().take(killed).for_each(|rank| signal(rank, "KILL"));
        }
        let job = job.finish();
        assert!(job.status > 0, "{job}");
        assert_says(&job.stderr, &["restart 1 of 1", "the limit of --restarts 1"]);
        let ends = ["error", "exit", "crash", "crash before", "well", "killed before", "killed after"];
        for (end, succeeds) in ends.into_iter().zip([false, false, false, false, true, true, true]) {
            let job = start(survives, end).finish();
            let outcome = (job.status == 0, job.stderr.contains("restart"));
            assert_eq!(outcome, (succeeds, end.starts_with("killed")), "{end}, {survives}: {job}");
            assert!(end != "error" || !job.stderr.contains("goes on"), "{job}");
        }
    }
}
