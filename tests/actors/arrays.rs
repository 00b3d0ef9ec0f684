//! Arrays of actors, and their moves.

use std::time::Duration;

use ranktor::TransportKind;
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{assert_fails, on, scaled, simulated, simulator, sleep_ms};
use crate::member::{Do, Late, Report, linked, member, note};

fn draw(numbers: [u64; 3]) -> usize {
    numbers.iter().fold(7_u64, |hash, number| (hash ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 17) as usize
}

#[test]
fn messages_requests_and_multicasts_are_handled_once_and_in_order_while_elements_move() {
    const ROUNDS: u64 = 4;
    const CHAIN: u64 = 12;
    on(&[4]).seeds(1000).passes(async |world| {
        let array = linked(&world, 64)?;
        let rank = world.rank();
        let seed = world.seed();
        let some = Section::of(&array, (rank..64).step_by(7));
        let mut replies = Vec::new();
        let mut totals = Vec::new();
        let chosen = [3, 20, 41].map(|index| array.at(index + rank % 2));
        let mut moves = 0;
        for round in 0..ROUNDS {
            let chain = (0..CHAIN).map(|step| draw([seed, round + 10 * rank as u64, step]) % 8 * 9);
            array.at(9 * rank).do_send(Do::Chain(chain.collect()));
            chosen.iter().for_each(|element| element.do_send(note(rank, 2 * round, 0)));
            some.multicast(note(10 + rank, 2 * round, 0))?;
            let mut placed = std::pin::pin!(array.place(move |index| draw([seed, round, index as u64]) % 4));
            // These leave at any stage of the move.
            let early =
                actix::clock::timeout(Duration::from_millis(draw([seed, round, rank as u64]) as u64 % 5), &mut placed)
                    .await;
            replies.extend(chosen.map(|element| (element.send(note(rank, 2 * round + 1, 0)), 2 * round + 2)));
            totals.push((some.clone().route(Route::Ring).reduce(note(10 + rank, 2 * round + 1, 0)), 2 * round + 2));
            moves += if let Ok(early) = early { early? } else { placed.await? };
        }
        world.quiet().await?;
        let own = ROUNDS * (2 * 3 + 2 * some.len() as u64 + 3 * CHAIN);
        let handled = Section::of(&array, 0..64).reduce(Report);
        assert_eq!(
            handled.await?.iter().map(|&(_, notes)| notes).sum::<u64>(),
            world.all_reduce(own, |a, b| a + b).await?
        );
        for (reply, count) in replies {
            assert_eq!(reply.await?, Sum(count));
        }
        for (total, count) in totals {
            assert_eq!(total.await?, Sum(count * some.len() as u64));
        }
        assert!(moves > 100, "{moves}");
        Ok(())
    });
}

#[test]
fn after_a_thousand_moves_a_message_takes_one_hop_and_from_outside_the_array_s_world_two() {
    let job = async |world: World| {
        let part = world.split(world.rank() / 4, 0).await?;
        let array = (world.rank() < 4).then(|| Array::movable(&part, "one", 1, member)).transpose()?;
        let element = world.broadcast(0, array.as_ref().map(|array| array.at(0))).await?;
        for round in 0..1000 {
            match &array {
                Some(array) => assert_eq!(array.place(move |_| (round + 3) % 4).await?, 1),
                None => {
                    element.do_send(note(0, round as u64, 0));
                    sleep_ms(3).await;
                }
            }
        }
        // A rank's first message to another also describes the array.
        element.send(Report).await?;
        let mut hops = Vec::new();
        for (sender, number) in [(1, 0), (4, 1000)] {
            world.quiet().await?;
            sleep_ms(1000).await;
            let before = world.traffic().messages;
            sleep_ms(1000).await;
            if world.rank() == sender {
                element.do_send(note(sender % 4, number, 0));
            }
            sleep_ms(1000).await;
            hops.push(world.traffic().messages - before);
            sleep_ms(1000).await;
        }
        assert_eq!(element.send(Report).await?, [(0, 1002)]);
        Ok(hops)
    };
    assert_eq!(simulated(move || simulator(5).run(job)).unwrap(), [[0, 1], [1, 0], [0, 0], [0, 0], [0, 1]]);
}

#[test]
fn balancing_follows_the_load_moves_few_and_then_leaves_it_alone() {
    let job = async |world: World| {
        let array = Array::movable(&world, "members", 40, member)?;
        let mut moves = Vec::new();
        for _ in 0..2 {
            for index in (0..40).filter(|_| world.rank() == 0) {
                (0..if index < 4 { 30 } else { 1 }).for_each(|_| array.at(index).do_send(Report));
            }
            world.quiet().await?;
            moves.push(array.balance().await?);
        }
        assert_eq!(std::collections::BTreeSet::from_iter((0..4).map(|index| array.at(index).rank())).len(), 4);
        Ok(moves)
    };
    assert_eq!(simulated(move || simulator(4).run(job)).unwrap(), [[3, 0]; 4]);
}

#[test]
fn an_element_with_an_unfinished_handler_or_future_stays_put_and_a_watcher_follows_one_that_moves() {
    on(&[2]).seeds(20).passes(async |world| {
        let array = linked(&world, 10)?;
        let time = scaled(&world, 500, 1000);
        let late = array.at(0).send(Late(time, vec![2.5]));
        let stopped = array.at(3).stopped();
        if world.rank() == 0 {
            for (index, task) in [(1, Do::Timer(time)), (2, Do::Wait(time)), (4, Do::Stop)] {
                array.at(index).send(task).await?;
            }
        }
        assert_eq!(array.place(|_| 1).await?, 1);
        assert_eq!([0, 1, 2, 3, 4].map(|index| array.at(index).rank()), [0, 0, 0, 1, 0]);
        assert_eq!(late.await?, Sum(2.5));
        sleep_ms(100).await;
        world.quiet().await?;
        assert_eq!(array.place(|_| 1).await?, 3);
        world.unpublish(array.at(3));
        stopped.await?;
        assert_fails(array.at(3).send(Report).await, ErrorKind::Undelivered, &["element 3 of array \"members\""]);
        Ok(())
    });
}

#[test]
fn a_slow_element_slows_its_senders_and_neither_its_neighbours_nor_their_moves() {
    on(&[2]).seeds(20).passes(async |world| {
        let array = linked(&world, 6)?;
        let pause = scaled(&world, 300, 5000);
        let slow = array.at(3);
        let start = actix::clock::Instant::now();
        if world.rank() == 1 {
            return Ok(array.place(|index| usize::from(index == 3)).await.map(drop)?);
        }
        slow.send(Do::Wait(pause)).await?;
        let fed = std::rc::Rc::new(std::cell::Cell::new(0));
        let count = fed.clone();
        let feeding = actix::spawn(async move {
            for number in 0..1000 {
                slow.feed(note(0, number, 1000)).await.unwrap();
                count.set(number);
            }
        });
        sleep_ms(100).await;
        array.at(5).send(Do::WaitFor(4)).await?;
        array.at(5).send(Report).await?;
        assert_eq!(array.place(|index| usize::from(index == 3)).await?, 2);
        assert!(
            world.transport() != TransportKind::Sim || (start.elapsed() < Duration::from_secs(1) && fed.get() < 200)
        );
        feeding.await?;
        assert_eq!(slow.send(Report).await?, [(3, 1000)]);
        Ok(())
    });
}

#[test]
fn what_an_array_cannot_do_is_named_and_then_nothing_moves() {
    #[derive(Serialize, Deserialize)]
    struct Unfit(#[serde(skip_serializing_if = "Option::is_none")] Option<u8>, u8);

    impl Actor for Unfit {
        type Context = Context<Self>;
    }

    impl Handler<Report> for Unfit {
        type Result = Vec<(usize, u64)>;

        fn handle(&mut self, Report: Report, _: &mut Context<Self>) -> Self::Result {
            vec![(self.1.into(), 0)]
        }
    }

    remote!(Unfit: Report);

    on(&[2]).seeds(10).passes(async |world| {
        let fixed = Array::new(&world, "fixed", 3, member)?;
        let unfit = Array::movable(&world, "unfit", 4, |index| Unfit((index > 0).then_some(1), 7))?;
        assert_fails(fixed.balance().await, ErrorKind::Invalid, &["\"fixed\"", "`movable`"]);
        assert_fails(fixed.at(3).send(Report).await, ErrorKind::Invalid, &["no element 3"]);
        assert_fails(unfit.place(|index| index).await, ErrorKind::Invalid, &["element 2", "rank 2"]);
        assert_fails(unfit.place(|index| 1 - index / 2).await, ErrorKind::Encoding, &["Unfit"]);
        assert_eq!([0, 1, 2, 3].map(|index| unfit.at(index).rank()), [0, 0, 1, 1]);
        assert_eq!(Section::of(&unfit, 0..4).reduce(Report).await?, [(7, 0); 4]);
        assert_fails(Array::new(&world, "vast", usize::MAX, member), ErrorKind::Limit, &["\"vast\""]);
        assert_fails(Array::new(&world, "large", 1 << 33, member), ErrorKind::Memory, &["\"large\""]);
        Ok(())
    });
}

#[test]
fn ranks_that_place_an_array_differently_end_the_job() {
    on(&[2]).seeds(5).fails(ErrorKind::Mismatch, &["array \"members\"", "placement"], async |world| {
        let rank = world.rank();
        Array::builder(&world, "members", 4).placed(move |_| rank).fixed(|_, index| member(index))?;
        Ok(world.barrier().await?)
    });
}

#[test]
fn a_slow_element_slows_senders_outside_its_world_and_on_other_threads_after_a_move() {
    on(&[3]).seeds(20).with(|job| job.queue_limit(1 << 20)).passes(async |world| {
        let part = world.split(world.rank() / 2, 0).await?;
        let array = (world.rank() < 2).then(|| Array::movable(&part, "one", 1, member)).transpose()?;
        let slow = world.broadcast(0, array.as_ref().map(|array| array.at(0))).await?;
        if let Some(array) = array {
            return Ok(array.place(|_| 1).await.and(world.barrier().await)?);
        }
        world.barrier().await?;
        slow.send(Do::Wait(scaled(&world, 600, 5000))).await?;
        let mut sent = 0;
        while let Ok(fed) = actix::clock::timeout(Duration::from_millis(200), slow.feed(note(0, sent, 1000))).await {
            sent += u64::from(fed.is_ok());
            assert!(sent < 10_000 && (world.transport() != TransportKind::Sim || sent < 300));
        }
        if world.transport() == TransportKind::Sim {
            let handle = world.handle();
            assert!(std::thread::spawn(move || handle.try_send(slow, Report).is_err()).join().unwrap());
        }
        assert_eq!(slow.send(Report).await?, [(0, sent + 1)]);
        Ok(())
    });
}

#[test]
fn paused_senders_go_on_while_their_element_moves() {
    on(&[3]).seeds(20).passes(async |world| {
        let array = linked(&world, 3)?;
        let rank = world.rank();
        let element = array.at(0);
        let feeding = actix::spawn(async move {
            for number in 0..100 {
                element.feed(note(rank, number, 1000)).await.unwrap();
                element.do_send(Do::Wait(number % 2));
            }
        });
        for round in 0..6 {
            array.place(move |_| round % 3).await?;
        }
        feeding.await?;
        world.barrier().await?;
        world.quiet().await?;
        assert_eq!(element.send(Report).await?, [(0, 300)]);
        Ok(())
    });
}

#[test]
fn a_multicast_that_waits_for_moving_elements_is_handed_over_once() {
    let job = async |world: World| {
        let array = Array::movable(&world, "members", 2000, member)?;
        let all = Section::of(&array, 0..1000);
        let before = world.traffic().bytes;
        let mut placed = std::pin::pin!(array.place(|_| 1));
        let mut sent = 0;
        while actix::clock::timeout(Duration::from_millis(1), &mut placed).await.is_err() {
            if world.rank() == 0 {
                all.multicast(note(0, sent, 200))?;
                sent += 1;
            }
        }
        world.quiet().await?;
        Ok((sent, world.traffic().bytes - before, all.reduce(Report).await?[999].1))
    };
    let delay = Duration::from_millis(2);
    let (sent, bytes, handled) = simulated(move || simulator(2).delay(delay..=delay).run(job)).unwrap()[0];
    assert!(sent > 5 && handled == sent && bytes < 200_000 + sent * 40_000, "{sent} {bytes} {handled}");
}

#[test]
fn ranks_that_give_an_array_different_lengths_are_told() {
    on(&[2]).seeds(10).fails(ErrorKind::Mismatch, &["array \"a\"", "41", "42"], async |world| {
        Ok(Array::new(&world, "a", 41 + world.rank(), member).map(drop)?)
    });
}
