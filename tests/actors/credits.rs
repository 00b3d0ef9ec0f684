//! Flow control: memory stays flat, and a slow actor holds up nobody else.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use ranktor::TransportKind;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::common::{on, resident_bytes, sleep_ms, without_simulations};
use crate::member::{Late, member};
use crate::probe::{Numbered, Probe, Total};

/// Blocks its thread for a millisecond once in so many messages.
struct Slow {
    handled: Rc<Cell<u64>>,
    every: u64,
}

impl Actor for Slow {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Crumb([u64; 4]);

impl Handler<Crumb> for Slow {
    type Result = ();

    fn handle(&mut self, Crumb([number, ..]): Crumb, _: &mut Context<Self>) {
        assert_eq!(number, self.handled.replace(number + 1));
        if number % self.every == 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

remote!(Slow: Crumb);

#[test]
fn ten_million_feeds_to_a_slow_actor_leave_memory_flat_and_its_neighbour_answering() {
    const CRUMBS: u64 = 10_000_000;
    let _measuring = without_simulations();
    on(&[2]).seeds(0).passes(async |world| {
        let handled = Rc::new(Cell::new(0));
        let slow = Group::new(&world, "slow", Slow { handled: handled.clone(), every: 5000 })?.on(1);
        let neighbour = Group::new(&world, "neighbours", Probe::default())?.on(1);
        let before = resident_bytes();
        let mut most = 0;
        for number in (0..CRUMBS).filter(|_| world.rank() == 0) {
            slow.feed(Crumb([number; 4])).await?;
            if number % 500_000 == 0 {
                assert_eq!(neighbour.send(Total).await?, 0);
                most = most.max(resident_bytes());
            }
        }
        while world.rank() == 1 && handled.get() < CRUMBS {
            most = most.max(resident_bytes());
            sleep_ms(50).await;
        }
        // The messages add up to 440 MB.
        assert!(most < before + (24 << 20), "memory grew from {before} to {most}");
        Ok(())
    });
}

#[test]
fn an_actor_with_a_long_backlog_gives_way_to_others() {
    // A share is measured in time, of which a handler takes none in the simulator.
    on(&[1]).seeds(0).passes(async |world| {
        let counts: [Rc<Cell<u64>>; 2] = Default::default();
        let slow = |index: usize| Slow { handled: counts[index].clone(), every: 1 };
        let both = [Group::new(&world, "slow", slow(0))?.on(0), world.publish(slow(1).start())];
        let neighbour = Group::new(&world, "neighbours", Probe::default())?.on(0);
        for (slow, handled) in both.into_iter().zip(&counts) {
            (0..300).for_each(|number| slow.do_send(Crumb([number; 4])));
            neighbour.send(Total).await?;
            assert!(handled.get() < 50, "the neighbour waited for {} messages", handled.get());
        }
        Ok(())
    });
}

/// Asks the next actor, and handles nothing else until that has answered. The last waits for its gate.
struct Link {
    next: Option<RemoteAddr<Link>>,
    gate: Option<oneshot::Receiver<()>>,
    ballast: usize,
}

impl Actor for Link {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u32")]
struct Depth;

impl Handler<Depth> for Link {
    type Result = AtomicResponse<Self, u32>;

    fn handle(&mut self, _: Depth, _: &mut Context<Self>) -> Self::Result {
        let next = self.next;
        let gate = self.gate.take();
        AtomicResponse::new(Box::pin(fut::wrap_future(async move {
            if let Some(gate) = gate {
                gate.await.unwrap();
            }
            if let Some(next) = next { 1 + next.send(Depth).await.unwrap() } else { 1 }
        })))
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "usize")]
struct Ballast(Vec<u8>);

impl Handler<Ballast> for Link {
    type Result = usize;

    fn handle(&mut self, _: Ballast, _: &mut Context<Self>) -> usize {
        self.ballast += 1;
        self.ballast
    }
}

remote!(Link: Depth, Ballast);

#[test]
fn a_chain_of_waits_between_two_ranks_finishes_while_a_flow_is_full() {
    on(&[2]).passes(async |world| {
        let link = |name, next, gate| Group::new(&world, name, Link { next, gate, ballast: 0 });
        let (open, gate) = oneshot::channel();
        let b = link("b", None, None)?.on(1);
        let a = link("a", Some(b), Some(gate))?.on(0);
        let d = link("d", Some(a), None)?.on(1);
        if world.rank() == 0 {
            // D waits for A, which asks B only once the flow from its own rank to D is full.
            let depth = d.send(Depth);
            let mut sent = 0;
            for _ in 0..5 {
                while d.try_send(Ballast(vec![0; 1000])).is_ok() {
                    sent += 1;
                }
                sleep_ms(10).await;
            }
            assert!(matches!(d.try_send(Ballast(Vec::new())), Err(SendError::Full(_))));
            let behind = d.send(Ballast(Vec::new()));
            open.send(()).unwrap();
            assert_eq!((depth.await?, behind.await?), (3, sent + 1));
        }
        Ok(())
    });
}

#[test]
fn do_send_past_its_limit_ends_the_job_and_names_the_sender_and_the_message() {
    let words = ["rank 1: ", "Numbered", "group \"probes\" on rank 0", "RANKTOR_QUEUE_LIMIT"];
    on(&[2]).seeds(10).with(|job| job.queue_limit(1 << 20)).fails(ErrorKind::Limit, &words, async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(0);
        (0..100_000).filter(|_| world.rank() == 1).for_each(|number| probe.do_send(Numbered::new(1, number)));
        Ok(())
    });
}

#[test]
fn the_limit_spares_one_large_message_and_senders_that_wait() {
    on(&[2]).seeds(3).with(|job| job.queue_limit(1 << 20)).passes(async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(1 - world.rank());
        let large = |number| Numbered::new(0, number).with_words(0, 1 << 20);
        let replies: Vec<_> = (0..5).map(|number| probe.send(large(number))).collect();
        probe.do_send(large(5));
        probe.do_send(Numbered::new(0, 6));
        assert_eq!(probe.send(Total).await?, 7);
        drop(replies);
        Ok(())
    });
}

#[test]
fn more_flows_than_the_pool_can_serve_all_get_through() {
    on(&[2]).seeds(1).passes(async |world| {
        let own: Vec<_> = (0..150).map(|_| world.publish(Probe::default().start())).collect();
        let others = world.all_gather(own).await?.swap_remove(1 - world.rank());
        for round in 0..2 {
            for probe in &others {
                for number in 30 * round..30 * round + 30 {
                    probe.feed(Numbered::new(0, number).with_words(0, 10_000)).await?;
                }
            }
        }
        for probe in others {
            assert_eq!(probe.send(Total).await?, 60);
        }
        Ok(())
    });
}

#[test]
fn large_messages_from_another_thread_count_against_the_limit() {
    on(&[1]).with(|job| job.queue_limit(1 << 20)).fails(ErrorKind::Limit, &["other threads"], async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(0);
        let (done, sent) = std::sync::mpsc::channel();
        Arbiter::new().spawn_fn(move || {
            (0..20).for_each(|number| probe.do_send(Numbered::new(0, number).with_words(0, 20_000)));
            done.send(()).unwrap();
        });
        Ok(sent.recv()?)
    });
}

#[test]
fn credit_returns_when_a_handler_starts_and_not_when_its_future_ends() {
    on(&[2]).seeds(3).passes(async |world| {
        let other = Group::new(&world, "members", member(0))?.on(1 - world.rank());
        let start = actix::clock::Instant::now();
        let wait = if world.transport() == TransportKind::Sim { 100_000 } else { 0 };
        for _ in 0..300 {
            other.feed(Late(wait, vec![0.0; 1000])).await?;
        }
        assert!(wait == 0 || start.elapsed() < Duration::from_millis(wait));
        Ok(())
    });
}
