//! Multicasts and reductions.

use std::time::Duration;

use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled, simulated, simulator, sleep_ms};
use crate::member::{Do, Late, Note, Report, Spread, linked, member, note};

const ROUTES: [Route; 4] = [Route::Ring, Route::Direct, Route::Tree, Route::Auto];

#[test]
fn a_small_multicast_never_overtakes_a_large_one_whatever_their_routes() {
    on(&[1, 6]).seeds(60).passes(async |world| {
        let ranks = world.size();
        let rank = world.rank();
        // The last rank is late, and the first has no member of the array's section.
        sleep_ms(if rank == ranks - 1 { 3 } else { 0 }).await;
        let group = Group::new(&world, "group", member(rank))?;
        let array = Array::new(&world, "array", 3 * ranks, member)?;
        for (section, count) in [
            (Section::of(&group, 0..ranks), ranks),
            (Section::of(&array, (2 + ranks / 2..3 * ranks).rev()), 3 * ranks - 2 - ranks / 2),
        ] {
            for number in 0..8 {
                let words = [40_000, 0, 700][number as usize % 3];
                section.clone().route(ROUTES[(number as usize + rank) % 4]).multicast(note(rank, number, words))?;
            }
            assert_eq!(section.reduce(note(rank, 8, 0)).await?, Sum(9 * count as u64));
            world.quiet().await?;
            assert!(section.reduce(Report).await?.iter().all(|&(_, notes)| notes == 9 * ranks as u64));
            world.barrier().await?;
        }
        Ok(())
    });
}

#[test]
fn replies_combine_from_the_source_s_rank_upwards_however_late_they_are() {
    on(&[5]).seeds(40).passes(async |world| {
        let array = Array::builder(&world, "array", 12)
            .placed(|index| [4, 1, 3, 1][index % 4])
            .fixed(|_, index| member(index))?;
        let mut due = Vec::from_iter(0..12);
        due.sort_by_key(|&index| (array.at(index).rank() + 5 - world.rank()) % 5);
        for route in ROUTES {
            let all = Section::of(&array, 0..12).route(route);
            assert_eq!(Vec::from_iter(all.reduce(Report).await?.into_iter().map(|(index, _)| index)), due, "{route:?}");
            let terms = vec![1e16, 1.0, -1e16, 3.0, 0.1];
            assert_eq!(all.reduce(Late(2, terms.clone())).await?, all.reduce(Late(0, terms)).await?);
        }
        Ok(())
    });
}

#[test]
fn a_member_that_has_stopped_fails_a_reduction_by_name_and_does_not_cut_the_ring() {
    on(&[4]).seeds(40).passes(async |world| {
        let group = Group::new(&world, "crew", member(world.rank()))?;
        let array = Array::new(&world, "tiles", 4, member)?;
        if world.rank() != 0 {
            return Ok(());
        }
        let cases = [
            (Section::of(&group, 0..4), [1, 3].map(|rank| group.on(rank)), "group \"crew\" on rank 1"),
            (Section::of(&array, 0..4), [1, 3].map(|index| array.at(index)), "element 1 of array \"tiles\""),
        ];
        for (section, [second, last], name) in cases {
            second.do_send(Do::Stop);
            second.stopped().await?;
            let ring = section.route(Route::Ring);
            for number in 0..40 {
                ring.feed(note(0, number, 10_000)).await?;
            }
            assert_fails(ring.reduce(note(0, 40, 0)).await, ErrorKind::Stopped, &[name]);
            assert_eq!(last.send(Report).await?, [(3, 41)]);
        }
        Ok(())
    });
}

#[test]
fn a_slow_member_slows_its_sender_and_no_other_section() {
    on(&[4]).seeds(6).with(|job| job.queue_limit(1 << 20)).passes(async |world| {
        let group = Group::new(&world, "crew", member(world.rank()))?;
        let array = Array::new(&world, "tiles", 4, member)?;
        if world.rank() != 0 {
            return Ok(());
        }
        let pause = scaled(&world, 400, 5000);
        for (slow, others) in [
            (Section::of(&group, 1..4), Section::of(&group, 1..3)),
            (Section::of(&array, 1..4), Section::of(&array, 1..3)),
        ] {
            let ring = slow.route(Route::Ring);
            let start = actix::clock::Instant::now();
            others.reduce(Report).await?;
            group.on(3).send(Do::Wait(pause)).await?;
            array.at(3).send(Do::Wait(pause)).await?;
            let mut sent = 0;
            let refusal = loop {
                match ring.multicast(note(0, sent, 8192)) {
                    Ok(()) => sent += 1,
                    refused => break refused,
                }
                tokio::task::yield_now().await;
            };
            assert_fails(refusal, ErrorKind::Limit, &["Note", "`feed`"]);
            assert_eq!(others.reduce(Report).await?.len(), 2);
            assert!(scaled(&world, true, start.elapsed() < Duration::from_secs(1) && sent < 100));
            for number in sent..sent + 100 {
                ring.feed(note(0, number, 8192)).await?;
            }
            assert!(start.elapsed() >= Duration::from_millis(pause));
            assert_eq!(ring.reduce(Report).await?[2], (3, sent + 100));
        }
        Ok(())
    });
}

#[test]
fn the_cost_on_the_wire_follows_ranks_and_not_elements() {
    let job = async |world: World| {
        let array = Array::new(&world, "array", 20_000, member)?;
        let mut costs = Vec::new();
        for (stream, step) in [(0, 5000), (1, 1)] {
            world.quiet().await?;
            let before = world.traffic();
            if world.rank() == 0 {
                let section = Section::of(&array, (0..20_000).step_by(step)).route(Route::Direct);
                assert_eq!(section.reduce(note(stream, 0, 1000)).await?, Sum(section.len() as u64));
            }
            costs.push(world.traffic().bytes - before.bytes);
        }
        Ok(costs)
    };
    let costs = simulated(move || simulator(4).run(job)).unwrap().remove(0);
    assert!((24_000..26_000).contains(&costs[0]) && costs[1] < costs[0] + 100, "{costs:?}");
}

#[test]
fn sections_of_the_same_members_share_an_order_and_thousands_can_come_and_go() {
    on(&[3]).seeds(2).passes(async |world| {
        let array = Array::new(&world, "array", 3000, member)?;
        for number in (0..3000).filter(|_| world.rank() == 0) {
            Section::of(&array, [number as usize, 2999]).multicast(Report)?;
            Section::of(&array, [2999, 0, 1500, 0]).route(ROUTES[number as usize % 4]).multicast(note(0, number, 0))?;
        }
        world.quiet().await?;
        assert_eq!(array.at(1500).send(Report).await?, [(1500, 3000)]);
        Ok(())
    });
}

#[test]
fn a_section_of_no_members_or_of_too_many_is_named_and_one_of_a_split_world_works() {
    on(&[4]).seeds(10).passes(async |world| {
        let half = world.split(world.rank() % 2, 4 - world.rank()).await?;
        let group = Group::new(&half, "half", member(world.rank()))?;
        Section::of(&group, []).multicast(Report)?;
        assert_fails(Section::of(&group, []).reduce(Report).await, ErrorKind::Invalid, &["no members"]);
        assert_fails(Section::of(&group, 0..).multicast(Report), ErrorKind::Invalid, &["member 2 of only 2"]);
        assert_eq!(Section::of(&group, [0]).reduce(Report).await?, [(2 + world.rank() % 2, 0)]);
        Ok(())
    });
}

#[test]
fn a_reply_may_wait_for_later_multicasts_to_the_same_members() {
    on(&[2]).seeds(10).passes(async |world| {
        let all = Section::of(&linked(&world, 4)?, 0..4);
        if world.rank() == 0 {
            all.reduce(Spread(3, vec![0; 3 << 20].into())).await?;
            assert_eq!(all.reduce(note(0, 3, 0)).await?, Sum(16));
        }
        Ok(())
    });
}

#[test]
fn a_slow_member_slows_a_sender_that_makes_a_new_section_each_time() {
    let job = async |world: World| {
        let array = Array::new(&world, "array", 2000, member)?;
        let payload = note(0, 0, 50_000).load;
        let start = actix::clock::Instant::now();
        let mut at_once = 0;
        if world.rank() == 0 {
            array.at(1999).send(Do::Wait(60_000)).await?;
            for other in 1000..1999 {
                Section::of(&array, [other, 1999])
                    .feed(Note { stream: other, number: 0, load: payload.clone() })
                    .await?;
                at_once += usize::from(start.elapsed() < Duration::from_secs(60));
            }
        }
        world.quiet().await?;
        Ok((at_once, array.at(1999).send(Report).await?[0].1))
    };
    // 128 MiB hold 329 of these, with what each new section costs.
    assert_eq!(simulated(move || simulator(2).run(job)).unwrap()[0], (329, 999));
}

#[test]
fn a_reduction_over_a_name_that_is_not_created_yet_does_not_count_against_quiet() {
    on(&[3]).seeds(10).passes(async |world| {
        let create = || Group::new(&world, "late", member(world.rank()));
        let early = (world.rank() == 0).then(create).transpose()?;
        let replies = early.map(|group| Section::of(&group, 0..3).route(Route::Ring).reduce(Report));
        world.quiet().await?;
        match replies {
            Some(replies) => assert_eq!(replies.await?.len(), 3),
            None => drop(create()?),
        }
        Ok(())
    });
}

#[test]
fn the_first_multicast_that_needs_relays_overtakes_none_that_went_straight_to_a_group() {
    on(&[4]).passes(async |world| {
        let group = Group::new(&world, "group", member(world.rank()))?;
        let source = world.seed() as usize % 4;
        if world.rank() == source {
            let all = Section::of(&group, 0..4);
            group.on(2).send(Do::Wait(world.seed() % 3)).await?;
            for number in 0..40 {
                let route = if number < 30 { Route::Direct } else { ROUTES[number as usize % 4] };
                all.clone().route(route).multicast(note(source, number, if number < 30 { 2000 } else { 0 }))?;
            }
            assert_eq!(all.reduce(note(source, 40, 0)).await?, Sum(4 * 41));
        }
        Ok(())
    });
}

#[test]
fn a_busy_member_does_not_hold_up_the_first_multicast_that_needs_relays() {
    on(&[4]).seeds(20).passes(async |world| {
        let create = || Group::new(&world, "group", member(world.rank()));
        let early = (world.rank() != 2).then(create).transpose()?;
        if let Some(group) = early.as_ref().filter(|_| world.rank() == 0) {
            let all = Section::of(group, 0..4).route(Route::Direct);
            (0..100).try_for_each(|number| all.multicast(note(0, number, 2000)))?;
            all.route(Route::Ring).feed(note(0, 100, 0)).await?;
        }
        world.barrier().await?;
        let group = early.map_or_else(create, Ok)?;
        if world.rank() == 0 {
            assert_eq!(Section::of(&group, 0..4).reduce(note(0, 101, 0)).await?, Sum(4 * 102));
        }
        Ok(())
    });
}
