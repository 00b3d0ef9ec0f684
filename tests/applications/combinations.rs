//! Supervised groups and arrays, elements that move with their timers, periodic checkpoints, and the deadline of a
//! stop.

use std::time::Duration;

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};
use serde::{Deserialize, Serialize};

use crate::common::{self, assert_fails, assert_says, on, simulated, simulator, sleep_ms};
use crate::counter::*;

fn starting_at(total: usize) -> Counter {
    let mut counter = Counter::default();
    counter.total = total as u64;
    counter
}

async fn check_restart(counter: RemoteAddr<Counter>, start: u64) -> ranktor::Result<()> {
    counter.send(AddNow(1, How::AtOnce)).await?;
    let bad = counter.send(AddNow(1, How::ThenPanic));
    let queued = counter.send(AddNow(5, How::AtOnce));
    assert_fails(bad.await, ErrorKind::Panic, &["as told"]);
    assert_eq!(queued.await?, start + 5);
    assert_fails(counter.send(AddLater(1, How::LaterThenPanic)).await, ErrorKind::Panic, &["as told"]);
    assert_eq!(counter.send(Total()).await?, start);
    Ok(())
}

#[test]
fn a_supervised_member_is_replaced_and_keeps_both_its_addresses() {
    on(&[1, 3]).seeds(50).passes(async |world| {
        let counters = Group::supervised(&world, "counters", |group| starting_at(group.iter().len()))?;
        let start = world.size() as u64;
        check_restart(counters.on((world.rank() + 1) % world.size()), start).await?;
        world.barrier().await?;
        (0..12).for_each(|_| counters.local().do_send(AddNow(1, How::ThenPanic)));
        assert_eq!(counters.local().send(AddNow(2, How::AtOnce)).await?, start + 2);
        Ok(())
    });
}

#[test]
fn a_supervised_element_is_replaced_wherever_it_has_moved() {
    on(&[1, 3]).seeds(50).passes(async |world| {
        let size = world.size();
        let builder = Array::builder(&world, "counters", size).supervised(|_, index| starting_at(100 * index));
        let counters = builder.movable(|_, _| Counter::default())?;
        for shift in 0..2 {
            counters.place(move |index| (index + shift) % size).await?;
            check_restart(counters.at(world.rank()), 100 * world.rank() as u64).await?;
            world.quiet().await?;
        }
        Ok(counters.close().await?)
    });
}

/// Sends a counter one for each tick that it counts.
#[derive(Serialize, Deserialize)]
struct Ticker {
    ticks: u64,
    last: u64,
    counter: RemoteAddr<Counter>,
}

impl Actor for Ticker {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(Duration::from_millis(1), |ticker, _| {
            if ticker.ticks < ticker.last {
                ticker.ticks += 1;
                ticker.counter.do_send(AddNow(1, How::AtOnce));
            }
        });
    }
}

impl Handler<Total> for Ticker {
    type Result = u64;

    fn handle(&mut self, _: Total, _: &mut Context<Self>) -> u64 {
        self.ticks
    }
}

remote!(Ticker: Total);

#[test]
fn elements_with_timers_move_if_their_array_allows_it_and_no_tick_counts_twice() {
    on(&[3]).seeds(100).passes(async |world| {
        let counter = Group::new(&world, "counters", Counter::default())?.on(0);
        let ticker = move || Ticker { ticks: 0, last: 30, counter };
        let tickers = Array::builder(&world, "tickers", 6).moves_with_timers().movable(|_, _| ticker())?;
        for round in 1..6 {
            assert_eq!(tickers.place(move |index| (index / 2 + round) % 3).await?, 6);
            sleep_ms(2).await;
        }
        for index in 0..6 {
            while tickers.at(index).send(Total()).await? < 30 {
                sleep_ms(5).await;
            }
        }
        tickers.close().await?;
        world.quiet().await?;
        assert_eq!(counter.send(Total()).await?, 6 * 30);
        Ok(())
    });
}

#[test]
fn place_says_why_an_element_has_stayed() {
    if !common::is_rerun() {
        let job = common::process::finish(&mut common::again(common::process::limited));
        assert_eq!((job.status, job.stderr.matches("warning: `place`").count()), (0, 1), "{job}");
        return assert_says(&job.stderr, &["element 2 of array \"tickers\" and 1 more on rank 1", "moves_with_timers"]);
    }
    let job = simulator(2).run(async |world| {
        let counter = Group::new(&world, "counters", Counter::default())?.on(0);
        let tickers = Array::movable(&world, "tickers", 4, |_| Ticker { ticks: 0, last: 0, counter })?;
        assert_eq!([tickers.place(|_| 0).await?, tickers.place(|_| 0).await?], [0, 0]);
        Ok(tickers.close().await?)
    });
    job.unwrap();
}

#[test]
fn checkpoints_are_saved_on_a_period_and_once_more_at_the_stop() {
    let job = async |world: World| {
        let folder = (world.rank() == 0).then(tempfile::tempdir).transpose()?;
        let path = world.broadcast(0, folder.as_ref().map(|folder| folder.path().to_owned())).await?;
        let members = Group::supervised(&world, "members", |_| Counter::default())?;
        let counters = counters(100).build(&world)?;
        let state = || State::new().entities(&counters).group(&members, |member| member);
        let own = (world.clone(), counters.clone(), members.on(0));
        let adding = actix::spawn(async move {
            for _ in 0..35 {
                add(&own.1, "one", 1, How::AtOnce).await?;
                own.2.send(AddNow(1, How::AtOnce)).await?;
                sleep_ms(1000).await;
            }
            own.0.scope("adding").barrier().await.map(|()| own.0.stop())
        });
        let checkpoints = Checkpoints::new(&world, &path);
        checkpoints.save_every(Duration::from_secs(10), state).await?;
        adding.await??;
        assert!(path.join("checkpoint-000004").exists() && !path.join("checkpoint-000005").exists());
        add(&counters, "one", 1, How::AtOnce).await?;
        assert!(checkpoints.restore(state()).await?);
        assert_eq!([counters.at("one").send(Total()).await?, members.on(0).send(Total()).await?], [3 * 35; 2]);

        let mut saves = Vec::new();
        for _ in 0..5 {
            sleep_ms(4000).await;
            saves.push(checkpoints.save_if_due(Duration::from_secs(7), state()).await?);
        }
        assert_eq!(saves, [false, true, false, true, false]);
        Ok(world.barrier().await?)
    };
    simulated(move || simulator(3).sweep(8, job)).unwrap();
}

fn late_stop(ranks: usize) -> common::Job {
    on(&[ranks]).seeds(10).with(|builder| builder.stop_timeout(Duration::from_millis(800)))
}

#[test]
fn a_stop_that_a_hold_delays_ends_the_job_and_names_the_hold() {
    late_stop(3).fails(ErrorKind::Stall, &["RANKTOR_STOP_TIMEOUT", "rank 2", "the hold taken at"], async |world| {
        std::mem::forget((world.rank() == 2).then(|| world.hold()));
        world.stop();
        actix::spawn(sleep_ms(100_000));
        Ok(())
    });
}

#[test]
fn a_stop_that_a_closure_ignores_ends_the_job_and_names_its_rank() {
    late_stop(3).fails(ErrorKind::Stall, &["800ms", "rank 1 has not returned from its closure"], async |world| {
        world.stop();
        sleep_ms(if world.rank() == 1 { 100_000 } else { 0 }).await;
        Ok(())
    });
}

#[test]
fn a_stop_that_a_computation_delays_ends_the_job() {
    let job = async |world: World| {
        world.stop();
        for _ in 0..600 {
            std::thread::sleep(Duration::from_millis(100));
            world.poll();
        }
        Ok(())
    };
    let outcome =
        common::in_time(move || Runtime::builder().ranks(1).stop_timeout(Duration::from_millis(100)).run(job));
    assert_fails(outcome, ErrorKind::Stall, &["RANKTOR_STOP_TIMEOUT", "does not await"]);
}
