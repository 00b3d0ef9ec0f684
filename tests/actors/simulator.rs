//! What is particular to the simulator. Every other test runs in it too.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix::clock::Instant;
use ranktor::TransportKind;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::process::{finish, limited};
use crate::common::{self, assert_fails, assert_says, on, simulated, simulator, sleep_ms};
use crate::probe::{Numbered, Probe, Total};

/// An account, or a teller who takes from one.
struct Bank(i64);

impl Actor for Bank {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Add(i64);

impl Handler<Add> for Bank {
    type Result = ();

    fn handle(&mut self, Add(amount): Add, _: &mut Context<Self>) {
        self.0 += amount;
        assert!(self.0 >= 0, "overdrawn");
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Withdraw(RemoteAddr<Bank>);

impl Handler<Withdraw> for Bank {
    type Result = ();

    fn handle(&mut self, Withdraw(account): Withdraw, _: &mut Context<Self>) {
        account.do_send(Add(-100));
    }
}

remote!(Bank: Add, Withdraw);

/// The planted fault: rank 0 pays in, and then has rank 1 take out. Nothing orders the two ways to the account, but on
/// threads a message has arrived once it is sent, so there the payment always wins.
async fn pay_and_withdraw(world: World, waits_for_payment: bool) -> Result<(), BoxError> {
    let banks = Group::new(&world, "banks", Bank(0))?;
    world.quiet().await?;
    if world.rank() == 0 {
        sleep_ms(1).await;
        let payment = banks.on(2).send(Add(100));
        if waits_for_payment {
            payment.await?;
        } else {
            world.poll();
        }
        banks.on(1).do_send(Withdraw(banks.on(2)));
    }
    Ok(())
}

#[test]
fn a_sweep_finds_an_ordering_fault_that_threads_pass_and_its_seed_replays_it() {
    let faulty = async |world| pay_and_withdraw(world, false).await;
    let on_threads = Runtime::builder().transport(TransportKind::Threads).ranks(3);
    let turn = common::alone();
    common::in_time(move || (0..100).try_for_each(|_| on_threads.run(faulty).map(drop))).unwrap();
    drop(turn);

    simulated(move || {
        let fails = |&seed: &u64| simulator(3).seed(seed).run(faulty).is_err();
        let failing: Vec<_> = (0..100).filter(fails).collect();
        assert!(failing.len() < 100 && failing.iter().all(fails));
        let replay = format!("RANKTOR_SEED={} cargo test simulator::a_sweep_finds", failing[0]);
        assert_fails(simulator(3).sweep(100, faulty), ErrorKind::Panic, &["rank 2: ", "overdrawn", &replay]);
        simulator(3).sweep(100, async |world| pay_and_withdraw(world, true).await).unwrap();
    });
}

#[test]
fn a_sweep_runs_only_the_seed_that_the_environment_names() {
    if common::is_rerun() {
        let sweep = simulator(1).sweep(100, async |world| Err(format!("at {}", world.seed()).into()));
        return assert_fails(sweep, ErrorKind::Application, &["at 4711"]);
    }
    let job = finish(common::again(limited).env("RANKTOR_SEED", "4711"));
    assert_eq!(job.status, 0, "{job}");
    assert_says(&job.stderr, &["seed 4711 failed", "RANKTOR_SEED=4711 cargo test simulator::a_sweep_runs"]);
}

/// Who does what at which simulated time, with requests, timers, collectives, yields and a channel between ranks.
fn history(seed: u64, dawdles: bool) -> Vec<(usize, u64, Duration)> {
    let log = Arc::new(Mutex::new(Vec::new()));
    let gate = Arc::new(tokio::sync::Barrier::new(5));
    let shared = log.clone();
    let start = std::sync::OnceLock::new();
    let job = simulator(5).seed(seed).run(async move |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(0);
        let start = *start.get_or_init(Instant::now);
        for number in 0..6 {
            probe.do_send(Numbered::new(world.rank(), number).with_words(0, 1000));
            let total = probe.send(Total).await?;
            shared.lock().unwrap().push((world.rank(), total, start.elapsed()));
            match number % 3 {
                0 => sleep_ms(total).await,
                1 => drop(world.all_gather(total).await?),
                _ => tokio::task::yield_now().await,
            }
            if dawdles && world.rank() == 0 {
                std::thread::sleep(Duration::from_millis(3));
            }
        }
        gate.wait().await;
        Ok(())
    });
    job.unwrap();
    std::mem::take(&mut log.lock().unwrap())
}

#[test]
fn a_seed_gives_the_same_run_at_any_real_speed_and_other_seeds_give_others() {
    simulated(|| {
        let runs: Vec<_> = (0..30).map(|seed| history(seed, false)).collect();
        (0..).zip(&runs).for_each(|(seed, run)| assert_eq!(*run, history(seed, true), "seed {seed}"));
        let orders = runs.iter().map(|run| Vec::from_iter(run.iter().map(|&(rank, ..)| rank)));
        assert_eq!(BTreeSet::from_iter(orders).len(), 30);
    });
}

#[test]
fn timers_and_delays_run_on_the_simulated_clock() {
    let job = async |world: World| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(1 - world.rank());
        let start = Instant::now();
        let year = Duration::from_secs(365 * 86_400);
        actix::clock::sleep(year).await;
        assert!((year..year + Duration::from_millis(2)).contains(&start.elapsed()), "{:?}", start.elapsed());
        let start = Instant::now();
        probe.send(Total).await?;
        assert!((40..=61).contains(&start.elapsed().as_millis()), "{:?}", start.elapsed());
        Ok(())
    };
    let slow = simulator(2).delay(Duration::from_millis(20)..=Duration::from_millis(30)).time_limit(None);
    simulated(move || slow.sweep(50, job)).unwrap();
}

#[test]
fn a_rank_that_spins_keeps_neither_the_others_nor_the_clock_from_running() {
    on(&[2]).seeds(20).passes(async |world| {
        let met = actix::spawn(async move {
            sleep_ms(30).await;
            world.barrier().await
        });
        while !met.is_finished() {
            tokio::task::yield_now().await;
        }
        Ok(met.await??)
    });
}

#[test]
fn a_long_computation_between_two_waits_for_threads_is_no_stall() {
    let job = async |_| {
        for _ in 0..2 {
            let (tell, told) = tokio::sync::oneshot::channel();
            std::thread::spawn(|| (std::thread::sleep(Duration::from_millis(50)), tell.send(())));
            told.await?;
            std::thread::sleep(Duration::from_millis(1100));
        }
        Ok(())
    };
    assert_eq!(simulated(move || simulator(1).run(job)).unwrap().len(), 1);
}

#[test]
fn each_rank_has_an_actix_system_of_its_own() {
    #[derive(Default)]
    struct Clerk(usize);

    impl Actor for Clerk {
        type Context = Context<Self>;
    }

    impl Supervised for Clerk {}
    impl SystemService for Clerk {}

    impl Handler<Total> for Clerk {
        type Result = u64;

        fn handle(&mut self, _: Total, _: &mut Context<Self>) -> u64 {
            self.0 += 1;
            self.0 as u64
        }
    }

    on(&[3]).seeds(20).passes(async |world| {
        assert_eq!(Clerk::from_registry().send(Total).await?, 1);
        let (tell, told) = tokio::sync::oneshot::channel();
        let probe = world.publish(Probe::default().start());
        let before = world.traffic();
        Arbiter::current().spawn(async move {
            sleep_ms(2).await;
            tell.send(probe.send(Numbered::new(0, 0).with_words(0, 10_000)).await).unwrap();
        });
        assert_eq!((told.await??, (world.traffic() - before).bytes < 80_000), (0, true));
        Ok(())
    });
}

#[test]
fn a_lost_rank_answers_nothing_more_and_then_ends_the_job() {
    let second = Duration::from_secs(1);
    let answered = move |seed| {
        let count = Arc::new(Mutex::new(None));
        let job = simulator(3).seed(seed).lose(2, second..=2 * second);
        let shared = count.clone();
        let outcome = job.run(async move |world| {
            let probe = Group::new(&world, "probes", Probe::default())?.on(2);
            for number in (0..1000).filter(|_| world.rank() == 0) {
                if let Err(error) = probe.send(Total).timeout(second).await {
                    *shared.lock().unwrap() = Some((number, error.kind()));
                    break;
                }
                sleep_ms(100).await;
            }
            sleep_ms(3000).await;
            Ok(world.barrier().await?)
        });
        assert_fails(outcome, ErrorKind::Lost, &["rank 2: ", "rank 0 calls `barrier`", "waits for rank 2"]);
        let (count, kind) = count.lock().unwrap().unwrap();
        assert!(kind == ErrorKind::Timeout && (9..=21).contains(&count), "{kind:?} after {count}");
        count
    };
    assert!(simulated(move || BTreeSet::from_iter((0..30).map(answered)).len()) > 5);
    assert_eq!(simulator(2).lose(1, second..=second).run(async |_| Ok(7)).unwrap(), [7, 7]);
    assert_fails(simulator(2).lose(2, second..=second).run(async |_| Ok(())), ErrorKind::Launch, &["no rank 2"]);
}

#[test]
fn a_sweep_tries_both_orders_of_what_goes_to_two_receivers_of_one_rank() {
    struct Witness(std::rc::Rc<std::cell::RefCell<Vec<usize>>>, usize);
    impl Actor for Witness {
        type Context = Context<Self>;
    }
    impl Handler<Total> for Witness {
        type Result = u64;
        fn handle(&mut self, _: Total, _: &mut Context<Self>) -> u64 {
            self.0.borrow_mut().push(self.1);
            0
        }
    }
    remote!(Witness: Total);

    let job = async |world: World| {
        let seen = std::rc::Rc::<std::cell::RefCell<_>>::default();
        let array = Array::builder(&world, "array", 4).placed(|_| 1).fixed(|_, index| Witness(seen.clone(), index))?;
        let [one, other] = [4, 5].map(|number| Group::new(&world, &number.to_string(), Witness(seen.clone(), number)));
        let one = one?;
        let other = other?;
        world.barrier().await?;
        if world.rank() == 0 {
            [array.at(0), array.at(1), one.on(1), other.on(1)].iter().for_each(|target| target.do_send(Total));
            Section::of(&array, [2]).multicast(Total)?;
            Section::of(&array, [3]).multicast(Total)?;
        }
        world.quiet().await?;
        Ok(seen.take())
    };
    let orders =
        simulated(move || Vec::from_iter((0..100).map(|seed| simulator(2).seed(seed).run(job).unwrap().remove(1))));
    for (first, second) in (0..6).flat_map(|first| (0..6).map(move |second| (first, second))).filter(|(a, b)| a != b) {
        let place = |order: &[usize], number| order.iter().position(|&seen| seen == number);
        assert!(orders.iter().any(|order| place(order, first) < place(order, second)), "{first} before {second}");
    }
}
