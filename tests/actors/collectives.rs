//! Collectives give the right values, and name their mismatches.

use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled, sleep_ms};
use crate::probe::{Probe, Total};

#[test]
fn every_collective_agrees_with_a_serial_answer() {
    on(&[1, 2, 3, 7]).passes(async |world| {
        let rank = world.rank();
        let size = world.size();
        // Joining text is not commutative, so this shows the order too.
        let own = format!("{rank},");
        let join = |lower: String, higher: String| lower + &higher;
        let up_to = |end: usize| (0..end).map(|rank| format!("{rank},")).collect::<Vec<_>>();
        world.barrier().await?;
        assert_eq!(world.all_reduce(own.clone(), join).await?, up_to(size).concat());
        assert_eq!(world.scan(own.clone(), join).await?, up_to(rank + 1).concat());
        assert_eq!(world.all_gather(own.clone()).await?, up_to(size));
        for root in 0..size {
            assert_eq!(world.gather(root, own.clone()).await?, (rank == root).then(|| up_to(size)));
            let length = scaled(&world, 50_000, 2100);
            let large = (Bulk::from(vec![rank; length]), vec![rank; length]);
            let (bulk, serialised) = world.broadcast(root, Some(large)).await?;
            assert!(bulk.len() == length && *bulk == serialised && bulk[length - 1] == root);
        }
        Ok(())
    });
}

#[test]
fn the_grouping_of_values_and_the_first_error_do_not_depend_on_the_hosts() {
    on(&[7]).passes(async |world| {
        let group = |lower: String, higher: String| format!("({lower}{higher})");
        let all = world.all_reduce(world.rank().to_string(), group).await?;
        let prefix = world.scan(world.rank().to_string(), group).await?;
        assert_eq!(all, "(((01)(23))((45)6))");
        let prefixes =
            ["0", "(01)", "((01)2)", "(((01)2)3)", "(((01)(23))4)", "((((01)(23))4)5)", "((((01)(23))(45))6)"];
        assert_eq!(prefix, prefixes[world.rank()]);
        let wrong = world.exchange((world.rank() >= 3).then_some((100 + world.rank(), ()))).await;
        assert_fails(wrong, ErrorKind::Invalid, &["no rank 103"]);
        Ok(())
    });
}

#[test]
fn a_large_broadcast_arrives_whole_from_any_root_and_no_rank_sends_it_more_than_four_times() {
    on(&[2, 9]).seeds(12).passes(async |world| {
        const WORDS: usize = 40_001;
        for root in [0, world.size() - 1] {
            let value =
                || (Bulk::from_iter(0..WORDS as u64), Vec::from_iter(root..WORDS), Bulk::from(vec![7_u8; 3000]));
            let before = world.traffic();
            assert!(world.broadcast(root, (world.rank() == root).then(value)).await? == value());
            let copies = (world.traffic() - before).bytes as f64 / (16 * WORDS) as f64;
            assert!(copies < 4.1 || world.transport() == ranktor::TransportKind::Threads, "{copies}");
        }
        Ok(())
    });
}

#[test]
fn exchanges_back_to_back_never_mix() {
    on(&[1, 5]).passes(async |world| {
        let size = world.size();
        let outgoing = move |round: usize, from: usize| {
            (0..(from + round) % 4).map(move |item| ((from * round + item / 2) % size, (round, item)))
        };
        let under_way: Vec<_> =
            (0..scaled(&world, 30, 8)).map(|round| world.exchange(outgoing(round, world.rank()))).collect();
        for (round, exchange) in under_way.into_iter().enumerate() {
            let all = (0..size).flat_map(|from| outgoing(round, from).map(move |(to, value)| (to, (from, value))));
            let due: Vec<_> = all.filter(|&(to, _)| to == world.rank()).map(|(_, incoming)| incoming).collect();
            assert_eq!(exchange.await?, due);
        }
        Ok(())
    });
}

#[test]
fn a_sum_is_exact_on_any_number_of_ranks() {
    on(&[1, 2, 5]).passes(async |world| {
        let large = (1..=300).map(|power| 1.1_f64 * 10_f64.powi(power));
        let terms = large.clone().chain([0.1; 10]).chain(large.map(|term| -term));
        assert_eq!(world.sum(terms.skip(world.rank()).step_by(world.size())).await?, 1.0);
        Ok(())
    });
}

#[test]
fn scopes_have_their_own_order() {
    on(&[3]).passes(async |world| {
        let left = world.scope("left");
        let right = world.scope("right");
        let (most, all) = if world.rank() == 1 {
            (left.all_reduce(world.rank(), usize::max), right.all_gather(true))
        } else {
            let all = right.all_gather(false);
            (left.all_reduce(world.rank(), usize::max), all)
        };
        assert_eq!((most.await?, all.await?), (2, vec![false, true, false]));
        Ok(())
    });
}

#[test]
fn actors_go_on_while_a_collective_waits_and_a_dropped_one_still_takes_part() {
    on(&[2]).passes(async |world| {
        let probes = Group::new(&world, "probes", Probe::default())?;
        if world.rank() == 1 {
            sleep_ms(20).await;
            probes.on(0).send(Total).await?;
            drop(world.all_gather(1));
        } else {
            assert_eq!(world.all_gather(0).await?, [0, 1]);
        }
        Ok(())
    });
}

#[test]
fn a_mismatch_of_kind_root_or_type_names_both_call_sites_on_every_rank() {
    on(&[2, 6]).passes(async |world| {
        let odd = world.rank() == world.size() - 1;
        let one = format!("collectives.rs:{}", line!() + 2);
        let other = format!("collectives.rs:{}", line!() + 2);
        let usual = || world.barrier();
        let kind = if odd { world.quiet().await } else { usual().await };
        assert_fails(kind, ErrorKind::Mismatch, &["`barrier`", &one, "`quiet`", &other]);

        let root = world.broadcast(usize::from(odd), Some(0)).await;
        assert_fails(root, ErrorKind::Mismatch, &["broadcast(0, ..)", "broadcast(1, ..)"]);

        let types = if odd { world.all_gather(0_u64).await.map(drop) } else { world.all_gather(0_f64).await.map(drop) };
        assert_fails(
            types,
            ErrorKind::Mismatch,
            &["`f64`", &format!("rank {} calls `all_gather` on a `u64`", world.size() - 1)],
        );

        let sparse =
            if odd { world.exchange([(0, 0)]).await.map(drop) } else { world.scan(0, i32::max).await.map(drop) };
        assert_fails(sparse, ErrorKind::Mismatch, &["`scan`", "`exchange`"]);

        assert_eq!(world.all_reduce(1, |a, b| a + b).await?, world.size());
        Ok(())
    });
}

#[test]
fn a_collective_that_a_finished_closure_will_never_join_ends_the_job() {
    on(&[3]).fails(ErrorKind::Mismatch, &["`barrier`", "collectives.rs:", "rank 2 has returned"], async |world| {
        if world.rank() != 2 {
            world.barrier().await?;
        }
        Ok(())
    });
}

#[test]
fn a_bad_root_or_destination_is_an_error_on_every_rank() {
    on(&[3]).passes(async |world| {
        assert_fails(world.broadcast(3, Some(0)).await, ErrorKind::Invalid, &["no rank 3"]);
        assert_fails(world.broadcast::<u8>(1, None).await, ErrorKind::Invalid, &["rank 1", "None"]);
        assert_fails(world.gather(9, 0).await, ErrorKind::Invalid, &["no rank 9"]);
        assert_fails(world.exchange([(2 * world.rank(), 0)]).await, ErrorKind::Invalid, &["no rank 4"]);
        Ok(())
    });
}

#[test]
fn the_built_in_things_have_scopes_of_their_own() {
    on(&[2]).seeds(10).passes(async |world| {
        let u = Grid::builder("rod", [99]).build(&world)?.field::<u8>("u").build()?;
        let mut dust = Particles::builder("dust", [0.0..1.0]).build(&world)?;
        let array = Array::movable(&world, "array", 4, |_| Probe::default())?;
        let early = (world.rank() == 0).then(|| world.barrier());
        assert_eq!((u.sum().await?, dust.migrate().await?.len(), array.place(|_| 0).await?), (0, 0, 2));
        assert!(!ranktor::Checkpoints::new(&world, "no such folder").restore(ranktor::State::new()).await?);
        Ok(early.unwrap_or_else(|| world.barrier()).await?)
    });
}
