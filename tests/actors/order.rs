//! Messages arrive once and in order.

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{on, scaled};
use crate::probe::{Numbered, Probe, Then, Total, probes};

const COUNT: u64 = 1500;

/// Sizes on both sides of every threshold: inline, a frame, and with the full count the largest window.
async fn send_mixed(probe: RemoteAddr<Probe>, sender: usize, count: u64) -> ranktor::Result<()> {
    let mut replies = Vec::new();
    let mut random = sender as u64 + 1;
    let mut draw = |choices: u64| {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (random >> 33) % choices
    };
    for number in 0..count {
        let mut words =
            || [1, 255, 257, 2030, 2050, 9000, count as usize * 280 / 3].get(draw(60) as usize).copied().unwrap_or(0);
        let message = Numbered::new(sender, number).with_words(words(), words());
        let mut message = message.then(if draw(50) == 0 { Then::Wait } else { Then::GoOn });
        match draw(7) {
            0 => probe.feed(message).await?,
            1 => replies.push((number, probe.send(message))),
            2 => drop(probe.send(message)),
            3 => drop(probe.feed(message)),
            4 => {
                while let Err(full) = probe.try_send(message) {
                    message = full.into_inner();
                    probe.ready().await?;
                }
            }
            5 => probe.recipient().do_send(message),
            _ => probe.do_send(message),
        }
    }
    for (number, reply) in replies.into_iter().rev() {
        assert_eq!(reply.await?, number);
    }
    Ok(())
}

#[test]
fn mixed_messages_arrive_once_and_in_order_also_across_waits() {
    on(&[1, 2, 4]).passes(async |world| {
        for probe in probes(&world).await? {
            let count = scaled(&world, COUNT, 25);
            send_mixed(probe, world.rank(), count).await?;
            world.quiet().await?;
            assert_eq!(probe.send(Total).await?, count * world.size() as u64);
        }
        Ok(())
    });
}

#[test]
fn a_second_arbiter_sends_in_order_too() {
    on(&[2]).seeds(3).passes(async |world| {
        let probe = probes(&world).await?[0];
        let rank = world.rank();
        let (done, sent) = tokio::sync::oneshot::channel();
        let count = scaled(&world, COUNT, 40);
        Arbiter::new().spawn(async move { done.send(send_mixed(probe, rank, count).await).unwrap() });
        sent.await??;
        world.quiet().await?;
        assert_eq!(probe.send(Total).await?, 2 * count);
        Ok(())
    });
}

#[test]
fn an_actor_outlives_its_last_addr_with_many_messages_queued() {
    on(&[2]).passes(async |world| {
        let addr = Probe::default().start();
        let probes = world.all_gather(world.publish(addr.clone())).await?;
        let other = probes[1 - world.rank()];
        let count = scaled(&world, 5000, 300);
        for number in 0..count {
            other.do_send(Numbered::new(0, number).then(if number == 0 { Then::Wait } else { Then::GoOn }));
            // actix stops an actor with no `Addr` after 256 messages from its own mailbox.
            addr.do_send(Numbered::new(1, number));
        }
        world.barrier().await?;
        drop(addr);
        world.quiet().await?;
        assert_eq!(other.send(Total).await?, 2 * count);
        Ok(())
    });
}

#[test]
fn a_sync_actor_gets_its_messages_in_order() {
    struct Blocking(u64);

    impl Actor for Blocking {
        type Context = SyncContext<Self>;
    }

    #[derive(Message, Serialize, Deserialize)]
    #[rtype(result = "Option<u64>")]
    struct Next;

    impl Handler<Next> for Blocking {
        type Result = MessageResult<Next>;

        fn handle(&mut self, _: Next, _: &mut SyncContext<Self>) -> Self::Result {
            self.0 += 1;
            MessageResult(Some(self.0))
        }
    }

    remote!(Blocking: Next);

    on(&[2]).seeds(3).passes(async |world| {
        let all = world.all_gather(world.publish(SyncArbiter::start(1, || Blocking(0)))).await?;
        let replies: Vec<_> = (0..3000).map(|_| all[1 - world.rank()].send(Next)).collect();
        for (number, reply) in (1..).zip(replies) {
            assert_eq!(reply.await?, Some(number));
        }
        Ok(())
    });
}

#[test]
fn poll_moves_messages_while_a_rank_computes() {
    on(&[2]).seeds(0).passes(async |world| {
        let probe = probes(&world).await?[0];
        let folder = tempfile::tempdir()?;
        let sign = world.broadcast(0, Some(folder.path().join("handled"))).await?;
        if world.rank() == 0 {
            (0..20_000).for_each(|number| probe.do_send(Numbered::new(0, number)));
            while !sign.exists() {
                world.poll();
            }
        } else {
            while probe.send(Total).await? < 20_000 {}
            std::fs::write(sign, "")?;
        }
        Ok(())
    });
}

#[test]
fn a_backlog_drains_with_nothing_else_going_on() {
    on(&[1, 2]).passes(async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(world.rank());
        let mut numbers = 0..;
        for (count, words) in [(3, 1500), (1000, 0), (scaled(&world, 200, 10), 1500), (scaled(&world, 30_000, 0), 0)] {
            numbers
                .by_ref()
                .take(count)
                .for_each(|number| probe.do_send(Numbered::new(0, number).with_words(words, 0)));
            assert_eq!(probe.send(Total).await?, numbers.start);
        }
        Ok(())
    });
}

#[test]
fn the_threads_of_one_rank_share_its_order() {
    on(&[2]).seeds(3).passes(async |world| {
        let probe = Group::new(&world, "probes", Probe::default())?.on(1 - world.rank());
        let arbiter = Arbiter::new();
        for number in (0..200).step_by(2) {
            let (done, sent) = std::sync::mpsc::channel();
            arbiter.spawn_fn(move || {
                probe.do_send(Numbered::new(0, number));
                done.send(()).unwrap();
            });
            sent.recv()?;
            probe.do_send(Numbered::new(0, number + 1));
        }
        assert_eq!(probe.send(Total).await?, 200);
        Ok(())
    });
}
