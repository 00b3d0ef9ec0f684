//! Entities with a store that is slow, fails, or has been written by somebody else.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ranktor::prelude::*;
use ranktor::{Checkpoints, MemoryStore, State, Store, Stored};
use serde::{Deserialize, Serialize};

use crate::common::dice::Dice;
use crate::common::{assert_fails, on, simulated, simulator, sleep_ms};
use crate::counter::*;

/// Counts the writes, and the states in them.
#[derive(Clone, Default)]
struct Counting {
    store: MemoryStore,
    counts: Rc<Cell<[usize; 2]>>,
}

impl Store for Counting {
    async fn load(&self, name: &str, keys: &[String]) -> Result<Vec<Option<Stored>>, BoxError> {
        self.store.load(name, keys).await
    }

    async fn write(&self, name: &str, states: &[(String, Stored)]) -> Result<Vec<bool>, BoxError> {
        self.counts.update(|[writes, written]| [writes + 1, written + states.len()]);
        self.store.write(name, states).await
    }
}

/// Adds a bit of its own with each request, and calls `acknowledge` with the key and the total of each reply.
async fn add_bits(world: &World, counters: &Entities<Counter>, acknowledge: impl Fn(usize, u64) + Clone + 'static) {
    let mut dice = Dice::of(world);
    let mut tasks = Vec::new();
    for bit in (world.rank()..60).step_by(world.size()) {
        let key = (bit + dice.below(3)) % 3;
        let how = if dice.below(12) == 0 { How::ThenPanic } else { SOUND[(bit + dice.below(5)) % 5] };
        let reply = add(counters, &key.to_string(), 1 << bit, how);
        let acknowledge = acknowledge.clone();
        tasks.push(actix::spawn(async move { reply.await.map(|total| acknowledge(key, total)) }));
        sleep_ms(dice.below(4) as u64).await;
    }
    for task in tasks {
        if let Err(error) = task.await.unwrap() {
            assert!([ErrorKind::Store, ErrorKind::Panic, ErrorKind::Stopped].contains(&error.kind()), "{error}");
        }
    }
}

#[test]
fn all_that_a_reply_has_shown_outlives_a_failing_store_and_a_lost_rank() {
    let mut shown_in_all = 0;
    for seed in 0..300 {
        let store = MemoryStore::new();
        store.fail_one_in(6);
        let shown = std::sync::Arc::new(std::sync::Mutex::new([0; 3]));
        let own = (store.clone(), shown.clone());
        let first = async move |world: World| {
            let shown = own.1.clone();
            let counters = counters(3).store(own.0.clone()).build(&world)?;
            add_bits(&world, &counters, move |key, total| shown.lock().unwrap()[key] |= total).await;
            Ok(())
        };
        let times = Duration::ZERO..=Duration::from_millis(100);
        let outcome = simulated(move || simulator(3).seed(seed).lose(seed as usize % 3, times).run(first));
        assert!(outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Lost), "seed {seed}: {outcome:?}");

        store.fail_one_in(0);
        let shown = *shown.lock().unwrap();
        shown_in_all += shown.iter().map(|bits| bits.count_ones()).sum::<u32>();
        let second = async move |world: World| {
            let counters = counters(3).store(store.clone()).build(&world)?;
            for (key, shown) in shown.into_iter().enumerate() {
                assert_eq!(counters.at(key.to_string()).send(Total()).await? & shown, shown, "seed {seed}");
            }
            Ok(())
        };
        simulated(move || simulator(2).run(second)).unwrap();
    }
    assert!(shown_in_all > 3000, "only {shown_in_all} changes were acknowledged");
}

#[test]
fn writes_share_transactions_and_an_unchanged_state_is_not_written() {
    on(&[1]).passes(async |world| {
        let store = Counting::default();
        let counters = counters(5).store(store.clone()).build(&world)?;
        for reply in Vec::from_iter((0..300).map(|number| add(&counters, &(number % 100).to_string(), 1, How::AtOnce)))
        {
            reply.await?;
        }
        let [writes, written] = store.counts.get();
        assert!(writes < 20 && (100..=300).contains(&written), "{writes} writes of {written} states");
        for _ in 0..2 {
            assert_eq!(counters.at("7").send(Total()).await?, 3);
            sleep_ms(20).await;
        }
        assert_eq!(store.counts.get(), [writes, written]);
        Ok(())
    });
}

#[test]
fn a_second_writer_is_fenced_off() {
    on(&[1]).passes(async |world| {
        let store = MemoryStore::new();
        let counters = counters(60_000).store(store.clone()).build(&world)?;
        assert_eq!(add(&counters, "a", 1, How::AtOnce).await?, 1);
        assert_eq!(add(&counters, "b", 50, How::AtOnce).await?, 50);
        let theirs = store.load("counters", &["b".into()]).await?.remove(0).unwrap();
        assert_eq!(store.write("counters", &[("a".into(), Stored { version: 2, ..theirs })]).await?, [true]);
        assert_fails(add(&counters, "a", 1, How::AtOnce).await, ErrorKind::Store, &["\"a\"", "another job"]);
        assert_eq!(add(&counters, "a", 1, How::AtOnce).await?, 51);
        Ok(())
    });
}

#[test]
fn a_state_that_does_not_decode_is_an_error_for_its_key_and_is_never_overwritten() {
    on(&[2]).seeds(20).passes(async |world| {
        let store = MemoryStore::new();
        let bad: [(&str, &[u8], &str); 4] = [
            ("empty", b"", "not an entity"),
            ("text", b"\x82\x01\x61x", "Counter"),
            ("cut", b"\x82\x01\xbf", "Counter"),
            ("new", b"\x82\x02\x00", "newer"),
        ];
        let states = bad.map(|(key, state, _)| (key.to_owned(), Stored { version: 1, state: state.into() }));
        store.write("counters", &states).await?;
        let counters = counters(1).store(store.clone()).build(&world)?;
        for (key, _, word) in bad {
            counters.at(key).do_send(AddNow(1, How::AtOnce))?;
            assert_fails(add(&counters, key, 1, How::AtOnce).await, ErrorKind::Encoding, &[key, word]);
        }
        add(&counters, "good", 1, How::AtOnce).await?;
        world.quiet().await?;
        assert_eq!(world.all_reduce(world.lost_messages(), |a, b| a + b).await?, 8);
        let keys = states.each_ref().map(|(key, _)| key.clone());
        assert_eq!(store.load("counters", &keys).await?, states.map(|(_, stored)| Some(stored)));
        Ok(())
    });
}

#[test]
fn a_message_whose_change_the_store_has_refused_counts_as_lost() {
    let job = async |world: World| {
        let store = MemoryStore::new();
        let counters = counters(60_000).store(store.clone()).build(&world)?;
        store.fail_one_in(2);
        for _ in 0..10 {
            counters.at("a").do_send(AddNow(1, How::AtOnce))?;
            counters.at("a").do_send(AddAtomic(1))?;
            sleep_ms(3).await;
        }
        world.quiet().await?;
        store.fail_one_in(0);
        let kept = counters.at("a").send(Total()).await?;
        assert!(
            kept.max(world.lost_messages()) <= 20 && kept + world.lost_messages() >= 20,
            "{kept} kept, {} lost",
            world.lost_messages()
        );
        let saved = Checkpoints::new(&world, "unused").save(State::new().entities(&counters)).await;
        assert_fails(saved, ErrorKind::Invalid, &["have a store"]);
        Ok(())
    };
    simulated(move || simulator(1).sweep(100, job)).unwrap();
}

/// Ticks, and has a field that its first stored states lack.
#[derive(Serialize, Deserialize)]
struct Clock {
    ticks: u64,
    listener: Option<RemoteAddr<Counter>>,
    #[serde(default = "unique")]
    id: u64,
}

fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Actor for Clock {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "(u64, Option<RemoteAddr<Counter>>)")]
enum Command {
    Read,
    Tick,
    Listen(RemoteAddr<Counter>),
}

impl Handler<Command> for Clock {
    type Result = MessageResult<Command>;

    fn handle(&mut self, command: Command, context: &mut Context<Self>) -> Self::Result {
        match command {
            Command::Read => {}
            Command::Tick => drop(context.run_interval(Duration::from_millis(1), |clock, _| clock.ticks += 1)),
            Command::Listen(listener) => self.listener = Some(listener),
        }
        MessageResult((self.id, self.listener))
    }
}

remote!(Clock: Command);

fn clocks(world: &World, store: &MemoryStore) -> ranktor::Result<Entities<Clock>> {
    let builder = Entities::builder("clocks", |_| Clock { ticks: 0, listener: None, id: 0 });
    builder.idle_after(Duration::ZERO).store(store.clone()).build(world)
}

#[test]
fn timers_that_keep_the_store_busy_do_not_keep_the_job_from_ending() {
    on(&[1, 2]).seeds(20).passes(async |world| {
        let store = MemoryStore::new();
        let clocks = clocks(&world, &store)?;
        let keys = Vec::from_iter((0..10).map(|key| key.to_string()).filter(|key| clocks.rank_of(key) == world.rank()));
        for key in &keys {
            clocks.at(key).send(Command::Tick).await?;
        }
        sleep_ms(50).await;
        world.quiet().await?;
        assert!(store.load("clocks", &keys).await?.iter().all(|stored| stored.as_ref().unwrap().version > 1));
        Ok(())
    });
}

#[test]
fn a_default_that_a_reply_has_shown_stays_and_an_address_holds_for_its_job() {
    let store = MemoryStore::new();
    for run in 0..2 {
        let store = store.clone();
        let job = async move |world: World| {
            let old = Stored { version: 1, state: b"\x82\x01\xbf\x65ticks\x00\xff".into() };
            store.write("clocks", &[("old".into(), old)]).await?;
            let clocks = clocks(&world, &store)?;
            let listener = Group::new(&world, "listeners", Counter::default())?.on(0);
            let (id, earlier) = clocks.at("old").send(Command::Read).await?;
            assert_eq!(earlier.is_some(), run == 1);
            if let Some(earlier) = earlier {
                assert_fails(earlier.send(Total()).await, ErrorKind::Undelivered, &["a store"]);
            }
            sleep_ms(100).await;
            clocks.at("old").send(Command::Listen(listener)).await?;
            sleep_ms(100).await;
            assert_eq!(clocks.at("old").send(Command::Read).await?, (id, Some(listener)));
            Ok(())
        };
        simulated(move || simulator(1).run(job)).unwrap();
    }
}

#[test]
fn a_new_field_is_stored_even_if_a_removed_one_had_all_its_bytes() {
    let job = async |world: World| {
        let store = MemoryStore::new();
        let mut state = b"\x82\x01\xbf\x65ticks\x00\x68listener\xf6\x67removed\x59\x08\x00".to_vec();
        state.extend((0..=u8::MAX).cycle().take(2048).chain([0xff]));
        store.write("clocks", &[("old".into(), Stored { version: 1, state })]).await?;
        let clocks = clocks(&world, &store)?;
        let first = clocks.at("old").send(Command::Read).await?;
        sleep_ms(100).await;
        assert_eq!(clocks.at("old").send(Command::Read).await?, first);
        assert_eq!(store.load("clocks", &["old".into()]).await?[0].as_ref().unwrap().version, 2);
        Ok(())
    };
    simulated(move || simulator(1).run(job)).unwrap();
}
