//! `quiet`, and the end of the job, come only when nothing is left to do.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{alone, in_time, on, scaled, sleep_ms};
use crate::probe::{Numbered, Probe, Total};

struct Relay {
    next: RemoteAddr<Self>,
    hops: Arc<AtomicU64>,
}

impl Actor for Relay {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Token {
    left: u64,
    load: Bulk<u8>,
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Filler;

impl Handler<Filler> for Relay {
    type Result = ();

    fn handle(&mut self, _: Filler, _: &mut Context<Self>) {}
}

impl Handler<Token> for Relay {
    type Result = Response<()>;

    fn handle(&mut self, Token { left, .. }: Token, _: &mut Context<Self>) -> Response<()> {
        self.hops.fetch_add(1, Ordering::SeqCst);
        let next = self.next;
        let token = Token { left: left - 1, load: Bulk::default() };
        match left % 4 {
            _ if left == 1 => {}
            0 => {
                (0..3).for_each(|_| next.do_send(Filler));
                next.do_send(token);
            }
            1 => next.do_send(token),
            2 => next.do_send(Token { load: vec![0; 100_000].into(), ..token }),
            _ => {
                return Response::fut(async move {
                    actix::clock::sleep(Duration::from_micros(100)).await;
                    next.do_send(token);
                });
            }
        }
        Response::reply(())
    }
}

remote!(Relay: Token, Filler);

fn start_token(world: &World, left: u64, hops: &Arc<AtomicU64>) -> ranktor::Result<()> {
    let next = (world.rank() + 1) % world.size();
    let relays = Group::create(world, "relays", |relays| Relay { next: relays.on(next), hops: hops.clone() })?;
    if world.rank() == 0 {
        relays.on(0).do_send(Token { left, load: Bulk::default() });
    }
    Ok(())
}

#[test]
fn quiet_returns_only_after_the_last_of_ten_thousand_hops() {
    on(&[5]).passes(async |world| {
        let hops = Arc::default();
        let count = scaled(&world, 10_000, 30);
        start_token(&world, count, &hops)?;
        world.quiet().await?;
        assert_eq!(hops.load(Ordering::SeqCst), count / 5);
        Ok(())
    });
}

#[test]
fn the_job_goes_on_after_its_closures_until_it_is_quiet() {
    let _turn = alone();
    let hops = Arc::new(AtomicU64::new(0));
    let counter = hops.clone();
    in_time(|| Runtime::builder().ranks(3).run(async move |world| Ok(start_token(&world, 500, &counter)?))).unwrap();
    assert_eq!(hops.load(Ordering::SeqCst), 500);
}

#[test]
fn quiet_waits_for_a_hold_on_another_thread() {
    on(&[1, 3]).seeds(3).passes(async |world| {
        let finished = Arc::new(AtomicBool::new(world.rank() != world.size() - 1));
        if !finished.load(Ordering::SeqCst) {
            let hold = world.hold();
            let finished = finished.clone();
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(100));
                finished.store(true, Ordering::SeqCst);
                drop(hold);
            });
        }
        world.quiet().await?;
        assert!(finished.load(Ordering::SeqCst));
        Ok(())
    });
}

#[test]
fn quiet_waits_for_a_task_that_can_still_run() {
    on(&[2]).passes(async |world| {
        let turns = Rc::new(Cell::new(0));
        let counter = turns.clone();
        let count = scaled(&world, 20_000, 200);
        actix::spawn(async move {
            for turn in 1..=count {
                tokio::task::yield_now().await;
                counter.set(turn);
            }
        });
        world.quiet().await?;
        assert_eq!(turns.get(), count);
        Ok(())
    });
}

#[test]
fn quiet_waits_for_a_handler_on_another_arbiter() {
    struct Sleeper(Arc<AtomicBool>);

    impl Actor for Sleeper {
        type Context = Context<Self>;
    }

    impl Handler<Filler> for Sleeper {
        type Result = ResponseFuture<()>;

        fn handle(&mut self, _: Filler, _: &mut Context<Self>) -> Self::Result {
            std::thread::sleep(Duration::from_millis(50));
            let woken = self.0.clone();
            Box::pin(async move {
                sleep_ms(50).await;
                woken.store(true, Ordering::SeqCst);
            })
        }
    }

    remote!(Sleeper: Filler);

    on(&[2]).seeds(3).passes(async |world| {
        let woken = Arc::new(AtomicBool::new(false));
        let sleeper = Sleeper(woken.clone());
        let own = world.publish(Sleeper::start_in_arbiter(&Arbiter::new().handle(), |_| sleeper));
        world.all_gather(own).await?[1 - world.rank()].do_send(Filler);
        world.quiet().await?;
        assert!(woken.load(Ordering::SeqCst));
        Ok(())
    });
}

#[test]
fn a_timer_that_keeps_sending_does_not_keep_the_job_from_ending() {
    on(&[3]).passes(async |world| {
        let probes = Group::new(&world, "probes", Probe::default())?;
        let rank = world.rank();
        actix::spawn(async move {
            for number in 0.. {
                probes.iter().for_each(|probe| probe.do_send(Numbered::new(rank, number).with_words(0, 50_000)));
                sleep_ms(20).await;
            }
        });
        sleep_ms(59).await;
        Ok(())
    });
}

#[test]
fn what_an_actor_sends_as_the_end_of_the_job_stops_it_is_dropped() {
    struct Parting {
        group: Group<Probe>,
        array: Array<Probe>,
        published: RemoteAddr<Probe>,
        count: Arc<AtomicU64>,
    }

    impl Actor for Parting {
        type Context = Context<Self>;

        fn stopped(&mut self, _: &mut Context<Self>) {
            for probe in self.group.iter().chain((0..3).map(|index| self.array.at(index))).chain([self.published]) {
                probe.do_send(Total);
                let reply = probe.send(Total);
                actix::spawn(async { assert_eq!(reply.await.unwrap(), 0) });
            }
            Section::of(&self.group, 0..self.group.iter().len()).multicast(Total).unwrap();
            Section::of(&self.array, 0..3).multicast(Total).unwrap();
            self.count.fetch_add(1, Ordering::SeqCst);
        }
    }

    impl Handler<Filler> for Parting {
        type Result = ();

        fn handle(&mut self, _: Filler, _: &mut Context<Self>) {}
    }

    remote!(Parting: Filler);

    let parted = Arc::new(AtomicU64::new(0));
    let counted = parted.clone();
    on(&[1, 3]).passes(async move |world| {
        let parting = Parting {
            group: Group::new(&world, "group", Probe::default())?,
            array: Array::new(&world, "array", 3, |_| Probe::default())?,
            published: world.publish(Probe::default().start()),
            count: counted.clone(),
        };
        world.publish(parting.start());
        Ok(())
    });
    assert_ne!(parted.load(Ordering::SeqCst), 0);
}
