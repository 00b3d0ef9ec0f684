//! Entities with no store.

use std::time::Duration;

use ranktor::prelude::*;
use ranktor::{Checkpoints, MemoryStore, State};
use serde::{Deserialize, Serialize};

use crate::common::dice::Dice;
use crate::common::{assert_fails, in_time, on, scaled, simulated, simulator, sleep_ms};
use crate::counter::*;

#[test]
fn a_senders_messages_keep_their_order_while_entities_are_put_away_and_started_again() {
    on(&[1, 2, 5]).passes(async |world| {
        let kept = counters(1).build(&world)?;
        let stored = Entities::builder("stored", |_| Counter::default()).idle_after(Duration::ZERO);
        let stored = stored.store(MemoryStore::new()).build(&world)?;
        let keys = ["", "a", "A", "ü\0語"];
        let rounds = scaled(&world, 60, 12);
        for number in 0..rounds {
            for key in keys {
                kept.at(key).do_send(Numbered(world.rank(), number))?;
                stored.at(key).feed(Numbered(world.rank(), number)).await?;
            }
            sleep_ms(number % 3 * 4).await;
        }
        world.quiet().await?;
        for (key, counters) in keys.iter().flat_map(|&key| [(key, &kept), (key, &stored)]) {
            assert_eq!(counters.at(key).send(Total()).await?, rounds * world.size() as u64);
        }
        Ok(())
    });
}

#[test]
fn an_idle_entity_is_put_away_and_a_busy_one_is_not() {
    simulated(|| {
        simulator(2).sweep(20, async |world| {
            let counters = counters(1000).build(&world)?;
            let counter = counters.at(world.rank().to_string());
            for handled in 1..5 {
                assert_eq!(counter.send(Handled()).await?, handled);
                sleep_ms(950).await;
            }
            counter.send(AddByNotice(3)).await?;
            sleep_ms(1300).await;
            assert_eq!([counter.send(Handled()).await?, counter.send(Total()).await?], [1, 3]);
            Ok(())
        })
    })
    .unwrap();
}

#[test]
fn a_panic_fails_its_own_request_and_undoes_only_its_own_change() {
    on(&[1, 3]).passes(async |world| {
        let counters = counters(60_000).build(&world)?;
        let key = &world.rank().to_string();
        counters.at(key).send(AddByNotice(1)).await?;
        let [before, bad, after] = [How::AtOnce, How::ThenPanic, How::AtOnce].map(|how| add(&counters, key, 10, how));
        assert_fails(bad.await, ErrorKind::Panic, &["as told", "`Counter`, handling `AddNow`"]);
        assert_eq!([before.await?, after.await?], [11, 21]);
        assert_eq!(add(&counters, key, 1, How::Later).await?, 22);
        assert_fails(add(&counters, key, 100, How::LaterThenPanic).await, ErrorKind::Panic, &["as told"]);
        assert_fails(add(&counters, key, 100, How::LaterThenStop).await, ErrorKind::Stopped, &["outside a handler"]);
        assert_eq!(add(&counters, key, 1, How::ThenStop).await?, 23);
        assert_eq!([counters.at(key).send(Handled()).await?, counters.at(key).send(Total()).await?], [1, 23]);
        Ok(())
    });
}

#[test]
fn every_acknowledged_change_is_kept_whatever_the_other_handlers_do() {
    on(&[1, 3]).passes(async |world| {
        let counters = counters(2).build(&world)?;
        let mut dice = Dice::of(&world);
        let ways = [&SOUND[..], &[How::ThenPanic, How::LaterThenPanic, How::LaterThenStop]].concat();
        let mut replies = Vec::new();
        for bit in (world.rank()..48).step_by(world.size()) {
            let how = ways[(bit + dice.below(8)) % ways.len()];
            replies.push((1 << bit, how, add(&counters, "one", 1 << bit, how)));
            sleep_ms(dice.below(4).saturating_sub(2) as u64).await;
        }
        let mut kept = 0;
        let mut undone = 0;
        for (bit, how, reply) in replies {
            kept |= reply.await.map_or(0, |_| bit);
            undone |= if SOUND.contains(&how) { 0 } else { bit };
        }
        let total = counters.at("one").send(Total()).await?;
        assert_eq!((total & kept, total & undone), (kept, 0));
        Ok(())
    });
}

/// Fails as it starts, in the way that its key says.
#[derive(Serialize, Deserialize)]
struct Fragile {
    key: String,
    /// Leads to another entity of the same name.
    others: Entities<Fragile>,
}

impl Actor for Fragile {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        assert!(self.key != "started", "cannot start");
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "ranktor::Result<String>")]
struct Relay(Vec<String>);

impl Handler<Relay> for Fragile {
    type Result = AtomicResponse<Self, ranktor::Result<String>>;

    fn handle(&mut self, Relay(mut keys): Relay, _: &mut Context<Self>) -> Self::Result {
        let next = keys.pop().map(|key| self.others.at(key).send(Relay(keys)));
        let own = self.key.clone();
        let path = async move { Ok(own + &if let Some(next) = next { next.await?? } else { String::new() }) };
        AtomicResponse::new(Box::pin(path.into_actor(self)))
    }
}

remote!(Fragile: Relay);

#[test]
fn entities_call_each_other_and_one_that_cannot_start_fails_only_its_own_requests() {
    on(&[1, 3]).seeds(50).passes(async |world| {
        let make = |key: &String| {
            assert!(key != "make", "cannot make");
            Fragile { key: key.clone(), others: Entities::find("fragile").unwrap() }
        };
        let fragile = Entities::builder("fragile", make).idle_after(Duration::ZERO).build(&world)?;
        for _ in 0..4 {
            assert_fails(fragile.at("make").send(Relay(vec![])).await, ErrorKind::Panic, &["\"make\"", "cannot make"]);
            assert_fails(fragile.at("started").send(Relay(vec![])).await, ErrorKind::Panic, &["cannot start"]);
            assert_eq!(fragile.at("a").send(Relay(vec!["c".into(), "b".into()])).await??, "abc");
            sleep_ms(6).await;
        }
        Ok(())
    });
}

#[test]
fn an_entity_that_waits_for_another_gets_its_reply_although_its_own_queue_is_full() {
    let job = async |world: World| {
        let make = |key: &String| Fragile { key: key.clone(), others: Entities::find("fragile").unwrap() };
        let fragile = Entities::builder("fragile", make).build(&world)?;
        let first = fragile.at("a").send(Relay(vec!["b".into()]));
        (0..140_000).try_for_each(|_| fragile.at("a").do_send(Relay(Vec::new())))?;
        assert_eq!(first.await??, "ab");
        Ok(())
    };
    simulated(move || simulator(1).delay(Duration::ZERO..=Duration::ZERO).run(job)).unwrap();
}

#[test]
fn a_key_past_the_limit_and_a_split_world_are_refused() {
    on(&[2]).seeds(1).passes(async |world| {
        let half = world.split(world.rank(), 0).await?;
        assert_fails(counters(1).build(&half), ErrorKind::Invalid, &["not split"]);
        let counters = counters(1).build(&world)?;
        counters.at("k".repeat(1024)).send(Total()).await?;
        let long = counters.at("k".repeat(1025));
        assert_fails(long.send(Total()).await, ErrorKind::Limit, &["1025", "1024"]);
        assert_fails(long.feed(Total()).await, ErrorKind::Limit, &["1025"]);
        assert_fails(long.do_send(Total()), ErrorKind::Limit, &["1025"]);
        Ok(())
    });
}

#[test]
fn the_handle_works_on_any_thread() {
    on(&[3]).seeds(0).passes(async |world| {
        let counters = counters(1).build(&world)?;
        let own = counters.clone();
        tokio::task::spawn_blocking(move || pollster::block_on(add(&own, "one", 1, How::AtOnce))).await??;
        world.barrier().await?;
        assert_eq!(counters.at("one").send(Total()).await?, 3);
        Ok(())
    });
}

#[test]
fn senders_wait_while_a_slow_entity_has_reached_the_queue_limit() {
    on(&[2]).seeds(5).with(|builder| builder.queue_limit(1 << 17)).passes(async |world| {
        let counters = counters(1).build(&world)?;
        let slow = counters.at("slow");
        let waits = Vec::from_iter((0..20).map(|_| slow.send(AddAtomic(0))));
        for number in 0..20_000 {
            slow.feed(Numbered(world.rank(), number)).await?;
        }
        for wait in waits {
            wait.await?;
        }
        world.quiet().await?;
        assert_eq!(slow.send(Total()).await?, 40_000);
        Ok(())
    });
}

#[test]
fn a_checkpoint_restores_live_and_idle_entities_on_other_ranks() {
    for seed in 0..10 {
        let folder = tempfile::tempdir().unwrap();
        for (run, ranks) in [3, 5, 1].into_iter().enumerate() {
            let path = folder.path().to_owned();
            let job = async move |world: World| {
                let counters = counters(10).build(&world)?;
                let checkpoints = Checkpoints::new(&world, &path);
                add(&counters, "stale", u64::from(run > 0), How::AtOnce).await?;
                assert_eq!(checkpoints.restore(State::new().entities(&counters)).await?, run > 0);
                assert_eq!(counters.at("stale").send(Total()).await?, 0);
                for key in (world.rank()..40).step_by(world.size()) {
                    assert_eq!(add(&counters, &key.to_string(), 1, SOUND[key % 5]).await?, run as u64 + 1);
                    sleep_ms(2).await;
                }
                Ok(checkpoints.save(State::new().entities(&counters)).await?)
            };
            in_time(move || simulator(ranks).seed(seed).run(job)).unwrap();
        }
    }
}
