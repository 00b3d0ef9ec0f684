//! Jobs that lose ranks in the simulator.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ranktor::prelude::*;
use ranktor::{Checkpoints, DeviceKind, MemoryStore, RuntimeBuilder, State};

use crate::common::{assert_fails, assert_says, in_time, is_on_gpu, resident_bytes, simulated, simulator, sleep_ms};
use crate::simulation::{Add, Setup, Tally, simulate};

const SETUP: Setup = Setup { cells: [7, 6], steps: 5, folder: None };

/// What a rank can be doing when it learns of a loss.
const PHASES: [&str; 8] = ["start", "halo", "migration", "collective", "messages", "save", "recovery", "end"];

fn at(milliseconds: u64) -> std::ops::RangeInclusive<Duration> {
    Duration::from_millis(milliseconds)..=Duration::from_millis(milliseconds)
}

fn survivors(ranks: usize) -> RuntimeBuilder {
    simulator(ranks).survive(true).stall_warning(None).time_limit(Duration::from_secs(600))
}

/// Runs each seed with one to three losses, and counts the phases that they have hit and the ways that the runs ended.
fn sweep(seeds: Range<u64>) -> BTreeMap<&'static str, usize> {
    let unbroken =
        simulated(|| simulator(1).run(async |world| simulate(&world, &SETUP, |_| ()).await)).unwrap().remove(0);
    let counts = Arc::new(Mutex::new(BTreeMap::new()));
    for seed in seeds {
        let losses = 1 + seed as usize % 3;
        let ranks = losses + 1 + seed as usize / 3 % 3;
        let folder = (seed % 4 == 0).then(crate::quick_folder);
        let setup = Setup { folder: folder.as_ref().map(|folder| folder.path().into()), ..SETUP };
        // Some seeds have all their losses close together.
        let length = 25 * ranks as u64;
        let first = if seed % 5 < 2 { seed / 5 % length } else { 0 };
        let last = if seed % 5 < 2 { first + 10 } else { length };
        let lose = |job: RuntimeBuilder, _| job.lose(None, Duration::from_millis(first)..=Duration::from_millis(last));
        let shared = counts.clone();
        let job = async move |world: World| {
            let phase =
                scopeguard::guard(Cell::new(""), |phase| *shared.lock().unwrap().entry(phase.get()).or_default() += 1);
            let digest = simulate(&world, &setup, |next| phase.set(next)).await?;
            phase.set("returned");
            Ok(digest)
        };
        let builder = (0..losses).fold(survivors(ranks).seed(seed), lose);
        let end = match simulated(move || builder.run(job)) {
            Ok(digests) => {
                assert!(
                    digests.len() >= ranks - losses && digests.iter().all(|digest| *digest == unbroken),
                    "seed {seed}"
                );
                if digests.len() == ranks { "unbroken" } else { "survived" }
            }
            Err(error) => {
                assert!(error.kind() == ErrorKind::Lost && losses > 1, "seed {seed}: {error}");
                assert_says(&error, &["both copies", "\"run\" in memory"]);
                "lost"
            }
        };
        *counts.lock().unwrap().entry(end).or_default() += 1;
    }
    counts.lock().unwrap().clone()
}

#[test]
fn losses_at_any_moment_leave_the_bits_of_an_unbroken_run_or_fail_as_lost() {
    let counts = sweep(0..400);
    assert!(PHASES.iter().all(|phase| counts.contains_key(phase)), "{counts:?}");
    assert!(counts["survived"] > 250 && counts.contains_key("lost"), "{counts:?}");
}

/// `scripts/test cuda` runs this too, where the ranks have work on their GPUs when they learn of the loss.
#[test]
fn a_loss_drops_the_work_of_any_device() {
    let run = |job: RuntimeBuilder| simulated(move || job.run(async |world| simulate(&world, &SETUP, |_| ()).await));
    let unbroken = run(simulator(1)).unwrap().remove(0);
    let device = if is_on_gpu() { DeviceKind::Cuda } else { DeviceKind::Host };
    for seed in 0..6 {
        let job = survivors(3).device(device).seed(seed).lose(None, at(3 + 4 * seed));
        assert_eq!(run(job).unwrap(), [unbroken.clone(), unbroken.clone()], "seed {seed}");
    }
}

/// `scripts/test losses` runs this, and sets the seeds.
#[test]
#[ignore = "takes long"]
fn so_do_losses_on_many_seeds() {
    let [first, end] =
        ["FIRST", "END"].map(|name| std::env::var(format!("RANKTOR_TEST_{name}")).unwrap().parse().unwrap());
    let counts = sweep(first..end);
    println!("seeds {first} to {end}: {counts:?}");
    assert!(counts["survived"] as u64 > (end - first) / 2);
}

/// Saves once at the start, and returns the ranks that are left and whether the last attempt has restored.
fn lose_after_a_save(losses: &[(usize, u64)], folder: Option<tempfile::TempDir>) -> ranktor::Result<Vec<bool>> {
    let job = losses.iter().fold(survivors(4), |job, &(rank, time)| job.lose(rank, at(time)));
    let main = async move |world: World| {
        let u = Grid::builder("rod", [40]).build(&world)?.field::<u32>("u").build()?;
        let checkpoints = folder.iter().fold(Checkpoints::in_memory(&world, "run"), Checkpoints::backed_by);
        let is_restored = checkpoints.restore(State::new().field(&u)).await?;
        if !is_restored {
            u.fill(|[x]| x as u32).await?;
            checkpoints.save(State::new().field(&u)).await?;
        }
        sleep_ms(5000).await;
        assert_eq!(u.sum().await?, 780);
        Ok(is_restored)
    };
    simulated(move || job.run(main))
}

#[test]
fn both_partners_can_be_lost_one_after_another_and_at_once_only_with_a_folder() {
    assert_eq!(lose_after_a_save(&[(0, 1000), (1, 2000), (2, 3000)], None).unwrap(), [true]);
    assert_eq!(lose_after_a_save(&[(0, 1000), (2, 1000)], None).unwrap(), [true; 2]);
    assert_eq!(lose_after_a_save(&[(0, 0), (1, 0)], None).unwrap(), [false; 2]);
    let partners = [(0, 1000), (1, 1000)];
    assert_eq!(lose_after_a_save(&partners, tempfile::tempdir().ok()).unwrap(), [true; 2]);
    assert_fails(lose_after_a_save(&partners, None), ErrorKind::Lost, &["both copies", "\"run\"", "backed_by"]);
    assert_fails(lose_after_a_save(&[0, 1, 2, 3].map(|rank| (rank, 9)), None), ErrorKind::Lost, &["all ranks"]);
}

#[test]
fn nothing_of_an_old_attempt_reaches_the_new_one() {
    let job = async |world: World| {
        let tallies = Group::new(&world, "tallies", Tally(0))?;
        if world.size() == 4 {
            world.stop();
            loop {
                tallies.iter().for_each(|tally| tally.do_send(Add(1)));
                sleep_ms(1).await;
            }
        }
        sleep_ms(100).await;
        assert_eq!((tallies.on(0).send(Add(0)).await?, world.should_stop().await?), (0, false));
        Ok(())
    };
    simulated(move || survivors(4).lose(None, Duration::ZERO..=Duration::from_millis(9)).sweep(50, job)).unwrap();
}

#[test]
fn an_error_of_the_programs_own_is_final() {
    let attempts = Arc::new(AtomicUsize::new(0));
    let counted = attempts.clone();
    let job = async move |world: World| {
        counted.fetch_add(usize::from(world.rank() == 0), Ordering::SeqCst);
        sleep_ms(500).await;
        Err::<(), _>("the input is wrong".into())
    };
    assert_fails(simulated(move || survivors(3).lose(1, at(100)).run(job)), ErrorKind::Application, &["the input"]);
    assert_eq!(attempts.load(Ordering::SeqCst), 2);
    assert_fails(in_time(|| Runtime::builder().survive(true).start().map(drop)), ErrorKind::Launch, &["use `run`"]);
}

#[test]
fn the_keys_of_stored_entities_move_to_the_survivors_with_all_that_was_acknowledged() {
    for seed in 0..60 {
        let store = MemoryStore::new();
        let counts = Arc::new(Mutex::new([[0_u64; 2]; 6]));
        let job = async move |world: World| {
            let tallies = Entities::builder("tallies", |_| Tally(0)).store(store.clone()).build(&world)?;
            for key in (0..6).cycle().skip(world.rank()).take(40) {
                let acknowledged = counts.lock().unwrap()[key][1];
                counts.lock().unwrap()[key][0] += 1;
                let total = tallies.at(key.to_string()).send(Add(1)).await?;
                assert!(acknowledged < total && total <= counts.lock().unwrap()[key][0], "seed {seed}");
                counts.lock().unwrap()[key][1] += 1;
            }
            Ok(())
        };
        let times = Duration::ZERO..=Duration::from_millis(120);
        let builder = survivors(4).seed(seed).lose(0, times.clone()).lose(None, times);
        assert_eq!(simulated(move || builder.run(job)).unwrap().len(), 2, "seed {seed}");
    }
}

#[test]
fn the_memory_of_old_attempts_and_old_checkpoints_is_freed() {
    const BYTES: usize = 48 << 20;
    let _no_other_job = (crate::common::alone(), crate::common::without_simulations());
    let before = resident_bytes();
    let job = async move |world: World| {
        let u = Grid::builder("rod", [BYTES / 8]).build(&world)?.field::<u64>("u").halo(1).build()?;
        let checkpoints = Checkpoints::in_memory(&world, "run");
        if !checkpoints.restore(State::new().field(&u)).await? {
            u.fill(|_| 1).await?;
        }
        checkpoints.save(State::new().field(&u)).await?;
        while world.size() > 2 {
            u.exchange().await?;
        }
        Ok(resident_bytes())
    };
    let builder = (0..8).fold(survivors(10), |builder, rank| builder.lose(rank, at(250 * (rank as u64 + 1))));
    let after = in_time(move || builder.delay(at(1)).run(job)).unwrap()[0];
    assert!(after.saturating_sub(before) < 5 * BYTES as u64, "memory has grown from {before} to {after}");
}
