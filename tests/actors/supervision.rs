//! A supervised actor's panic fails its request, and nothing else.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on, sleep_ms};

/// Knows which instance it is.
#[derive(Default)]
struct Phoenix {
    life: u32,
    panics_as_it_starts: bool,
    panics_as_it_prepares: bool,
    panics_as_it_stops: bool,
}

impl Actor for Phoenix {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        assert!(!self.panics_as_it_starts, "a false start");
        if self.panics_as_it_prepares {
            context.wait(sleep_ms(1).into_actor(self).map(|(), _, _| panic!("unprepared")));
        }
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        assert!(!self.panics_as_it_stops, "a bad end");
    }
}

/// Panics if it is `true`. The bytes use up credit.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u32")]
struct Now(bool, Bulk<u8>);

fn now(panics: bool) -> Now {
    Now(panics, vec![0; 10_000].into())
}

impl Handler<Now> for Phoenix {
    type Result = u32;

    fn handle(&mut self, Now(panics, _): Now, _: &mut Context<Self>) -> u32 {
        assert!(!panics, "in life {}", self.life);
        self.life
    }
}

/// Panics in the actor's context after this long.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Later(Duration);

impl Handler<Later> for Phoenix {
    type Result = ResponseActFuture<Self, ()>;

    fn handle(&mut self, Later(time): Later, _: &mut Context<Self>) -> Self::Result {
        Box::pin(actix::clock::sleep(time).into_actor(self).map(|(), _, _| panic!("later")))
    }
}

/// Panics in a future that has no part in the actor.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Apart;

impl Handler<Apart> for Phoenix {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, _: Apart, _: &mut Context<Self>) -> Self::Result {
        Box::pin(async {
            sleep_ms(1).await;
            panic!("apart")
        })
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Retire;

impl Handler<Retire> for Phoenix {
    type Result = ();

    fn handle(&mut self, _: Retire, context: &mut Context<Self>) {
        context.stop();
    }
}

remote!(Phoenix: Now, Later, Apart, Retire);

/// On the last rank. `make` is given the number of the life.
async fn phoenix(world: &World, make: fn(u32) -> Phoenix) -> ranktor::Result<RemoteAddr<Phoenix>> {
    let last = world.size() - 1;
    let mut lives = 0..;
    let factory = move || lives.next().map(|life| Phoenix { life, ..make(life) }).unwrap();
    world.broadcast(last, (world.rank() == last).then(|| world.supervise(factory))).await
}

#[test]
fn a_panic_fails_the_request_in_hand_and_the_queue_goes_to_the_next_instance() {
    on(&[1, 2]).passes(async |world| {
        let phoenix = phoenix(&world, |life| Phoenix { panics_as_it_stops: life == 1, ..Phoenix::default() }).await?;
        if world.rank() == 0 {
            let watch = actix::spawn(phoenix.stopped());
            // Panics in a row, which together have far more than the flow's credit.
            let replies: Vec<_> = (0..30).map(|number| phoenix.send(now((5..17).contains(&number)))).collect();
            for (number, reply) in (0..).zip(replies) {
                let place = format!("rank {}: ", phoenix.rank());
                let cause = format!("in life {}", number - 5);
                match number {
                    ..5 => assert_eq!(reply.await?, 0),
                    5..17 => assert_fails(reply.await, ErrorKind::Panic, &[&place, "`Phoenix`", "`Now`", &cause]),
                    _ => assert_eq!(reply.await?, 12),
                }
            }
            phoenix.do_send(now(true));
            assert_eq!((phoenix.send(now(false)).await?, watch.is_finished()), (13, false));
        }
        Ok(())
    });
}

#[test]
fn a_panic_in_the_context_fails_every_request_that_was_begun() {
    on(&[2]).passes(async |world| {
        let phoenix = phoenix(&world, |_| Phoenix::default()).await?;
        if world.rank() == 0 {
            for reply in [1_000_000, 1].map(|time| phoenix.send(Later(Duration::from_millis(time)))) {
                assert_fails(reply.await, ErrorKind::Panic, &["rank 1: ", "later"]);
            }
            assert_eq!(phoenix.send(now(false)).await?, 1);
            let unfinished = phoenix.send(Later(Duration::from_secs(1000)));
            phoenix.do_send(Retire);
            assert_fails(unfinished.await, ErrorKind::Stopped, &["stopped"]);
        }
        Ok(())
    });
}

#[test]
fn a_panic_in_a_response_future_fails_its_request_and_spares_the_actor() {
    on(&[2]).passes(async |world| {
        let phoenix = phoenix(&world, |_| Phoenix::default()).await?;
        assert_fails(phoenix.send(Apart).await, ErrorKind::Panic, &["rank 1: ", "`Phoenix`", "`Apart`", "apart"]);
        assert_eq!(phoenix.send(now(false)).await?, 0);
        Ok(())
    });
}

#[test]
fn without_supervision_a_panic_in_a_response_future_names_the_actor_and_the_message() {
    on(&[2]).fails(ErrorKind::Panic, &["rank 1: ", "`Phoenix`", "`Apart`"], async |world| {
        let _supervised = world.supervise(Phoenix::default).send(now(true)).await.unwrap_err();
        Ok(Group::new(&world, "plain", Phoenix::default())?.on(1).send(Apart).await?)
    });
}

#[test]
fn a_few_false_starts_lose_no_message() {
    on(&[2]).seeds(20).passes(async |world| {
        let phoenix = phoenix(&world, |life| Phoenix { panics_as_it_starts: life < 9, ..Phoenix::default() }).await?;
        assert_eq!(phoenix.send(now(false)).await?, 9);
        Ok(())
    });
}

#[test]
fn an_actor_that_never_starts_ends_the_job() {
    on(&[2]).seeds(20).fails(ErrorKind::Panic, &["rank 1: ", "a false start", "10 times"], async |world| {
        Ok(phoenix(&world, |_| Phoenix { panics_as_it_starts: true, ..Phoenix::default() }).await?.stopped().await?)
    });
}

#[test]
fn an_actor_that_never_gets_past_the_wait_of_its_start_ends_the_job() {
    on(&[1]).fails(ErrorKind::Panic, &["unprepared", "10 times"], async |world| {
        Ok(phoenix(&world, |_| Phoenix { panics_as_it_prepares: true, ..Phoenix::default() }).await?.stopped().await?)
    });
}

#[test]
fn a_panic_in_the_factory_ends_the_job() {
    on(&[1]).fails(ErrorKind::Panic, &["no more"], async |world| {
        let made = Rc::new(Cell::new(false));
        let phoenix = world.supervise(move || if made.replace(true) { panic!("no more") } else { Phoenix::default() });
        phoenix.do_send(now(true));
        Ok(phoenix.stopped().await?)
    });
}
