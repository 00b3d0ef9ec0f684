//! Actors that are started elsewhere, watched, unpublished, and waited for with a timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on, resident_bytes, scaled, sleep_ms, without_simulations};
use crate::probe::{Linger, Numbered, Probe, Then, Total, probes};

/// Stops by itself after a while, unless that is 0.
#[derive(Serialize, Deserialize)]
struct Candle {
    wax: Bulk<u32>,
    burns_ms: u64,
    #[serde(skip)]
    stops: Arc<AtomicUsize>,
}

impl Candle {
    fn new(burns_ms: u64) -> Self {
        Self { wax: (0..1000).collect(), burns_ms, stops: Arc::default() }
    }
}

impl Actor for Candle {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        if let time @ 1.. = std::mem::take(&mut self.burns_ms) {
            context.run_later(Duration::from_millis(time), |_, context| context.stop());
        }
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.stops.fetch_add(1, Ordering::SeqCst);
    }
}

impl Supervised for Candle {}

impl Handler<Total> for Candle {
    type Result = u64;

    fn handle(&mut self, _: Total, _: &mut Context<Self>) -> u64 {
        self.wax.iter().copied().map(u64::from).sum()
    }
}

remote!(Candle: Total);

#[test]
fn actors_of_several_types_start_on_any_rank_with_their_state() {
    on(&[1, 3]).passes(async |world| {
        for rank in 0..world.size() {
            let candle = world.spawn_on(rank, Candle::new(0));
            let probe = world.spawn_on(rank, Probe::default());
            let candle = candle.await?;
            let probe = probe.await?;
            assert_eq!((candle.rank(), probe.rank()), (rank, rank));
            assert_eq!((candle.send(Total).await?, probe.send(Total).await?), (499_500, 0));
        }
        assert_fails(world.spawn_on(3, Probe::default()).await, ErrorKind::Invalid, &["no rank 3"]);
        Ok(())
    });
}

#[test]
fn an_actor_that_stops_while_idle_is_seen_from_every_rank() {
    on(&[3]).passes(async |world| {
        let member = Group::new(&world, "candles", Candle::new(5))?.on(1);
        let own = [
            world.publish(Candle::new(5).start()),
            world.spawn_on(2, Candle::new(5)).await?,
            world.supervise(|| Candle::new(5)),
        ];
        for candle in world.broadcast(0, Some(own)).await?.into_iter().chain([member]) {
            let first = candle.stopped();
            let second = candle.recipient::<Total>().stopped();
            first.await.and(second.await)?;
            assert_fails(candle.send(Total).await, ErrorKind::Undelivered, &["stopped"]);
            candle.stopped().await?;
        }
        Ok(())
    });
}

#[test]
fn an_actor_that_stops_on_another_arbiter_is_seen_too() {
    on(&[2]).seeds(3).passes(async |world| {
        let own = world.publish(Candle::start_in_arbiter(&Arbiter::new().handle(), |_| Candle::new(5)));
        Ok(world.all_gather(own).await?[1 - world.rank()].stopped().await?)
    });
}

#[test]
fn a_watch_ends_neither_while_the_actor_lives_nor_when_actix_restarts_it() {
    on(&[2]).passes(async |world| {
        let candle = Candle::new(1);
        let stops = candle.stops.clone();
        let other = world.all_gather(world.publish(Supervisor::start(|_| candle))).await?[1 - world.rank()];
        let watch = actix::spawn(other.stopped());
        while stops.load(Ordering::SeqCst) == 0 {
            sleep_ms(1).await;
        }
        world.quiet().await?;
        assert_eq!((other.send(Total).await?, watch.is_finished()), (499_500, false));
        Ok(())
    });
}

#[test]
fn unpublishing_comes_after_earlier_messages_and_before_later_ones() {
    on(&[1, 2]).passes(async |world| {
        let mut all = probes(&world).await?;
        all.push(world.all_gather(world.supervise(Probe::default)).await?[world.size() - 1]);
        for probe in all.into_iter().filter(|_| world.rank() == 0) {
            let send = |number| probe.send(Numbered::new(0, number).with_words(1000, 0).then(Then::Wait));
            let before: Vec<_> = (0..10).map(send).collect();
            world.unpublish(probe);
            let after: Vec<_> = (10..30).map(send).collect();
            for (number, reply) in (0..).zip(before) {
                assert_eq!(reply.await?, number);
            }
            for reply in after {
                assert_fails(reply.await, ErrorKind::Undelivered, &["stopped"]);
            }
            probe.stopped().await?;
            world.unpublish(probe);
        }
        Ok(())
    });
}

#[test]
fn an_unpublished_actor_stops_with_its_last_addr() {
    on(&[1]).passes(async |world| {
        let stops = Arc::new(AtomicUsize::new(0));
        let candle = || Candle { stops: stops.clone(), ..Candle::new(0) };
        let kept = candle().start();
        let member = Group::new(&world, "candles", candle())?.on(0);
        for addr in [world.publish(kept.clone()), world.publish(candle().start()), member] {
            world.unpublish(addr);
        }
        world.quiet().await?;
        assert_eq!((stops.load(Ordering::SeqCst), kept.send(Total).await?), (2, 499_500));
        drop(kept);
        world.quiet().await?;
        assert_eq!(stops.load(Ordering::SeqCst), 3);
        Ok(())
    });
}

#[test]
fn actors_that_come_and_go_leave_no_memory_behind() {
    let _measuring = without_simulations();
    on(&[2]).seeds(0).passes(async |world| {
        let mut before = 0;
        for round in 0..60 {
            let spawned: Vec<_> = (0..500).map(|_| world.spawn_on(1 - world.rank(), Probe::default())).collect();
            for (number, probe) in spawned.into_iter().enumerate() {
                let probe = probe.await?;
                probe.do_send(Numbered::new(0, 0).then(if number % 2 == 0 { Then::Stop } else { Then::GoOn }));
                drop(probe.stopped());
                world.unpublish(probe);
            }
            world.quiet().await?;
            if round == 10 {
                before = resident_bytes();
            }
        }
        // 100 bytes for each would be 2.5 MB a rank.
        assert!(resident_bytes() < before + (2 << 20), "memory grew from {before} to {}", resident_bytes());
        Ok(())
    });
}

#[test]
fn a_timeout_names_the_message_which_is_still_handled() {
    on(&[2]).passes(async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(1 - world.rank());
        let long = scaled(&world, 300, 3_600_000);
        let short = scaled(&world, 10, 3_000_000);
        let start = actix::clock::Instant::now();
        let late = probe.send(Linger(Duration::from_millis(long)));
        let rank = format!("rank {}", probe.rank());
        assert_fails(late.timeout(Duration::from_millis(short)).await, ErrorKind::Timeout, &["Linger", &rank]);
        assert!(start.elapsed() >= Duration::from_millis(short));
        assert_eq!(probe.send(Total).timeout(Duration::from_secs(100)).await?, 0);
        assert_eq!(probe.send(Total).timeout(Duration::MAX).await?, 0);
        world.quiet().await?;
        assert!(start.elapsed() >= Duration::from_millis(long));
        Ok(())
    });
}
