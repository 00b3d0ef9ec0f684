//! Asking the job to stop.

use ranktor::prelude::*;
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::low_level::raise;

use crate::common::process::{finish, limited};
use crate::common::{again, again_both_ways, alone, is_rerun, on, sleep_ms};

#[test]
fn a_stop_from_any_rank_reaches_all_and_ends_nothing_by_itself() {
    on(&[1, 6]).passes(async |world| {
        let early = actix::spawn(world.stopping());
        world.quiet().await?;
        assert!(!early.is_finished() && !world.should_stop().await?);
        if world.rank() == (world.seed() as usize + 3) % world.size() {
            world.stop();
            world.stop();
        }
        early.await?;
        world.stopping().await;
        assert!(world.should_stop().await?);
        Ok(())
    });
}

#[test]
fn should_stop_is_true_on_all_ranks_at_the_same_call() {
    on(&[5]).passes(async |world| {
        let own = world.clone();
        let mut steps = 0;
        if world.rank() == 3 {
            actix::spawn(async move {
                sleep_ms(3).await;
                own.stop();
            });
        }
        while !world.should_stop().await? {
            steps += 1;
        }
        assert_eq!(world.all_gather(steps).await?, [steps; 5]);
        Ok(())
    });
}

/// The last rank raises the signal, and every rank hears of it.
fn stop_by(signal: i32, then: impl Fn() + Send + Sync + 'static) {
    let job = Runtime::builder().ranks(2).stop_on_signals(true).run(async move |world| {
        if world.rank() == world.size() - 1 {
            raise(signal)?;
        }
        world.stopping().await;
        println!("stopped by {signal}");
        then();
        Ok(())
    });
    job.unwrap();
}

#[test]
fn each_signal_asks_the_job_to_stop() {
    let signals = [SIGTERM, SIGINT, SIGUSR1, SIGINT];
    if is_rerun() {
        return signals.into_iter().for_each(|signal| stop_by(signal, || ()));
    }
    let _turn = alone();
    for job in [finish(&mut again(limited))].into_iter().chain(again_both_ways(2)) {
        assert_eq!((job.status, job.stdout.matches("stopped by").count()), (0, 2 * signals.len()), "{job}");
    }
}

/// The process is to die of the signal while this sleeps.
fn die_of(signal: i32) {
    raise(signal).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(20));
}

fn assert_dies(after_stops: bool) {
    let _turn = alone();
    let job = finish(&mut again(limited));
    assert_eq!((job.status, job.stdout.contains("stopped by")), (-1, after_stops), "{job}");
}

#[test]
fn a_signal_ends_a_job_that_has_not_opted_in() {
    if !is_rerun() {
        return assert_dies(false);
    }
    let job = Runtime::builder().ranks(1).run(async |_| {
        die_of(SIGTERM);
        Ok(())
    });
    job.unwrap();
}

#[test]
fn a_signal_after_the_job_ends_the_process_again() {
    if !is_rerun() {
        return assert_dies(true);
    }
    stop_by(SIGTERM, || ());
    die_of(SIGTERM);
}

#[test]
fn a_second_interrupt_ends_the_process() {
    if is_rerun() { stop_by(SIGINT, || die_of(SIGINT)) } else { assert_dies(true) }
}
