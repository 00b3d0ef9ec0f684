//! What credit alone does not bound: handlers that return futures, and requests whose callers have left.

use std::time::Duration;

use actix::clock::Instant;
use ranktor::prelude::*;

use crate::common::{assert_fails, on, simulated, simulator};
use crate::member::{Do, Late, Report, member, note};

const LIMIT: u64 = 1 << 20;

/// It takes a hundredth of the limit.
fn late(milliseconds: u64) -> Late {
    Late(milliseconds, vec![1.0; LIMIT as usize / 8 / 100])
}

#[test]
fn feed_slows_the_sender_of_handlers_that_return_futures() {
    let job = async |world: World| {
        let group = Group::new(&world, "crew", member(0))?;
        let array = Array::new(&world, "tiles", 2, member)?;
        for target in [group.on(1), array.at(1)].into_iter().filter(|_| world.rank() == 0) {
            let start = Instant::now();
            let mut at_once = 0;
            for _ in 0..1000 {
                target.feed(late(60_000)).await?;
                at_once += usize::from(start.elapsed() < Duration::from_secs(60));
            }
            // A hundred are handled, and up to a hundred more are within the flow's credit.
            assert!((95..220).contains(&at_once), "{at_once}");
        }
        Ok(())
    };
    simulated(move || simulator(2).queue_limit(LIMIT).sweep(5, job)).unwrap();
}

#[test]
fn many_handlers_may_wait_at_once_by_default() {
    let job = async |world: World| {
        let target = Group::new(&world, "crew", member(0))?.on(1);
        let start = Instant::now();
        for _ in (0..20_000).filter(|_| world.rank() == 0) {
            target.feed(Late(3_600_000, vec![1.0])).await?;
        }
        target.send(Report).await?;
        assert!(start.elapsed() < Duration::from_secs(3600));
        Ok(())
    };
    simulated(move || simulator(2).stall_warning(None).run(job)).unwrap();
}

#[test]
fn handlers_that_keep_a_message_out_for_good_are_named() {
    let job = async |world: World| {
        let target = Group::new(&world, "crew", member(0))?.on(1);
        for _ in (0..1000).filter(|_| world.rank() == 0) {
            target.feed(late(1 << 30)).await?;
        }
        Ok(())
    };
    let outcome = simulated(move || simulator(2).queue_limit(LIMIT).time_limit(Some(Duration::from_secs(10))).run(job));
    assert_fails(outcome, ErrorKind::Stall, &["group \"crew\"", "unfinished handlers", "RANKTOR_QUEUE_LIMIT"]);
}

#[test]
fn requests_that_have_timed_out_do_not_queue_past_the_limit() {
    on(&[2]).seeds(3).with(|job| job.queue_limit(LIMIT)).passes(async |world| {
        let target = Group::new(&world, "crew", member(0))?.on(1);
        if world.rank() == 0 {
            target.send(Do::Wait(1500)).await?;
            let mut number = 0;
            let mut outcome = Ok(Sum(0));
            while number < 100
                && !outcome.as_ref().is_err_and(|error: &ranktor::Error| error.kind() == ErrorKind::Limit)
            {
                outcome = target.send(note(0, number, 20_000)).timeout(Duration::from_millis(1)).await;
                number += 1;
            }
            assert_fails(outcome, ErrorKind::Limit, &["Note", "timed out", "RANKTOR_QUEUE_LIMIT"]);
        }
        Ok(())
    });
}

#[test]
fn large_multicasts_to_fresh_sections_stop_at_the_pool() {
    let job = async |world: World| {
        let array = Array::new(&world, "tiles", 200, member)?;
        let start = Instant::now();
        let mut at_once = 0;
        if world.rank() == 0 {
            let load = note(0, 0, 1 << 20).load;
            array.at(199).send(Do::Wait(60_000)).await?;
            for other in 100..140 {
                let large = crate::member::Note { stream: other, number: 0, load: load.clone() };
                Section::of(&array, [other, 199]).feed(large).await?;
                at_once += usize::from(start.elapsed() < Duration::from_secs(60));
            }
        }
        Ok(at_once)
    };
    // Each has 8 MiB, and the pool 128.
    assert_eq!(simulated(move || simulator(2).run(job)).unwrap()[0], 16);
}
