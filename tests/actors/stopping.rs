//! Actors that stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{alone, assert_fails, in_time, on, scaled};
use crate::probe::{Linger, Numbered, Probe, Then, Total, probes};

#[test]
fn a_request_to_a_stopped_actor_is_an_error() {
    on(&[1, 2]).passes(async |world| {
        for probe in probes(&world).await?.into_iter().filter(|_| world.rank() == 0) {
            let unfinished = probe.send(Linger(Duration::from_secs(1000)));
            let last = probe.send(Numbered::new(0, 0).then(Then::Stop));
            // Far more than the flow has credit for. If one were handled, its number would be wrong.
            let count = scaled(&world, 200, 10);
            let queued: Vec<_> = (0..count).map(|_| probe.send(Numbered::new(0, 99).with_words(100, 1000))).collect();
            assert_eq!(last.await?, 0);
            let rank = format!("on rank {} stopped", probe.rank());
            assert_fails(unfinished.await, ErrorKind::Stopped, &[&rank]);
            for reply in queued {
                assert_fails(reply.await, ErrorKind::Undelivered, &[&rank]);
            }
            assert_fails(probe.send(Total).await, ErrorKind::Undelivered, &[&rank]);
            for _ in 0..count {
                let fed = probe.feed(Numbered::new(0, 99).with_words(1000, 0)).await;
                assert_fails(fed, ErrorKind::Undelivered, &[&rank]);
            }
        }
        Ok(())
    });
}

/// Counts how often it is stopped.
struct Mayfly {
    stops: Arc<AtomicUsize>,
    at_once: bool,
}

impl Actor for Mayfly {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        if self.at_once {
            context.stop();
        }
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        // Starting anything panics outside the runtime.
        actix::spawn(async {});
        self.stops.fetch_add(1, Ordering::SeqCst);
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Hello;

impl Handler<Hello> for Mayfly {
    type Result = ();

    fn handle(&mut self, _: Hello, _: &mut Context<Self>) {}
}

remote!(Mayfly: Hello);

#[test]
fn an_actor_that_stops_by_itself_refuses_requests_and_its_address_is_not_reused() {
    on(&[2]).passes(async |world| {
        let mayfly = |at_once| Mayfly { stops: Arc::default(), at_once };
        let group = Group::new(&world, "mayflies", mayfly(true))?;
        let published = world.all_gather(world.publish(mayfly(true).start())).await?;
        for _ in 0..2 {
            assert_fails(group.on(0).send(Hello).await, ErrorKind::Undelivered, &["group \"mayflies\" on rank 0"]);
            assert_fails(published[0].send(Hello).await, ErrorKind::Undelivered, &["rank 0"]);
            world.publish(mayfly(false).start()).send(Hello).await?;
        }
        Ok(())
    });
}

#[test]
fn actors_are_stopped_when_the_job_ends() {
    let _turn = alone();
    let stops = Arc::new(AtomicUsize::new(0));
    let counter = stops.clone();
    let job = async move |world: World| {
        let mayfly = || Mayfly { stops: counter.clone(), at_once: false };
        Group::new(&world, "mayflies", mayfly())?;
        world.publish(mayfly().start());
        Ok(())
    };
    in_time(|| Runtime::builder().ranks(3).run(job)).unwrap();
    assert_eq!(stops.load(Ordering::SeqCst), 6);
}

#[test]
fn a_request_is_refused_if_its_arbiter_stops_in_the_middle_of_it() {
    on(&[1]).seeds(0).passes(async |world| {
        let arbiter = Arbiter::new();
        let probe = world.publish(Probe::start_in_arbiter(&arbiter.handle(), |_| Probe::default()));
        let unfinished = probe.send(Linger(Duration::from_secs(1000)));
        probe.send(Total).await?;
        arbiter.stop();
        assert_fails(unfinished.await, ErrorKind::Stopped, &["stopped"]);
        Ok(probe.stopped().await?)
    });
}
