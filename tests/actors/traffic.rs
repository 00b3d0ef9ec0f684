//! What messages and multicasts cost on the wire, in the simulator.

use std::time::Duration;

use ranktor::prelude::*;

use crate::common::{simulated, simulator};
use crate::member::{Report, member, note};

#[test]
fn a_lone_message_leaves_at_once_and_a_burst_is_batched() {
    let job = async |world: World| {
        let other = Group::new(&world, "group", member(world.rank()))?.on(1 - world.rank());
        other.send(Report).await?;
        world.quiet().await?;
        if world.rank() == 0 {
            crate::common::sleep_ms(50).await;
            let before = world.traffic();
            other.do_send(note(0, 0, 0));
            assert_eq!((world.traffic() - before).messages, 1);
            (1..500).for_each(|number| other.do_send(note(0, number, 0)));
            assert_eq!(other.send(Report).await?, [(1, 500)]);
            assert!((world.traffic() - before).messages < 20);
        }
        Ok(world.barrier().await?)
    };
    // Where delays vary, the simulator lets some messages spend theirs at the sender.
    let delay = std::time::Duration::from_micros(100);
    simulated(move || simulator(2).delay(delay..=delay).sweep(20, job)).unwrap();
}

/// How many payloads of 8 MiB leave the source, and how many times as long as one hop the reduction takes.
fn cost(route: Route) -> (u64, f64) {
    let job = async move |world: World| {
        let all = Section::of(&Group::new(&world, "group", member(world.rank()))?, 0..8).route(route);
        let before = world.traffic();
        let start = actix::clock::Instant::now();
        if world.rank() == 0 {
            all.reduce(note(0, 0, 1 << 20)).await?;
        }
        let cost =
            ((world.traffic() - before).bytes >> 23, start.elapsed().as_secs_f64() / (f64::from(1 << 23) / 1e10));
        Ok(world.barrier().await.map(|()| cost)?)
    };
    let delay = Duration::from_micros(2);
    simulated(move || simulator(8).delay(delay..=delay).send_time(Duration::from_nanos(500)).run(job)).unwrap()[0]
}

#[test]
fn a_multicast_takes_the_route_that_is_set_and_a_ring_passes_chunks_on_as_they_come() {
    let [ring, tree, direct] = [Route::Ring, Route::Tree, Route::Direct].map(cost);
    assert_eq!([ring.0, tree.0, direct.0], [1, 3, 7]);
    assert!((1.0..2.0).contains(&ring.1) && direct.1 >= 7.0, "{ring:?}, {direct:?}");
}

#[test]
fn a_section_of_the_same_members_finds_its_route_open() {
    let job = async |world: World| {
        let array = Array::new(&world, "array", 4000, member)?;
        let mut bytes = Vec::new();
        for number in (0..2).filter(|_| world.rank() == 0) {
            let before = world.traffic();
            Section::of(&array, (0..4000).filter(|index| index * index % 101 < 50)).reduce(note(0, number, 0)).await?;
            bytes.push((world.traffic() - before).bytes);
        }
        Ok(world.barrier().await.map(|()| bytes)?)
    };
    let bytes = simulated(move || simulator(4).run(job)).unwrap().remove(0);
    assert!(bytes[1] < 1000 && bytes[0] > 5 * bytes[1], "{bytes:?}");
}
