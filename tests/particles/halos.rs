//! Halos of random graphs.

use ranktor::prelude::*;

use crate::common::dice::Dice;
use crate::common::{abandon, assert_fails, on, scaled};

type Serial = fn(f32, f32) -> f32;

#[test]
fn a_halo_of_a_random_graph_equals_a_serial_reference_on_the_host_and_the_device() {
    on(&[1, 5]).passes(async |world| {
        let dice = &mut Dice::of(&world);
        let count = scaled(&world, 3000, 40);
        // Sparse ids in no order, and a rank that owns none.
        let ids = Vec::from_iter((0..count as u64).map(|node| node.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let owners = Vec::from_iter((0..count).map(|_| dice.below((world.size() - 1).max(1))));
        let ghosts = Vec::from_iter(
            (0..world.size()).map(|_| Vec::from_iter((0..dice.below(2 * count)).map(|_| dice.below(count)))),
        );
        let owned = Vec::from_iter((0..count).filter(|&node| owners[node] == world.rank()));
        let named = |nodes: &[usize]| Vec::from_iter(nodes.iter().map(|&node| ids[node]));
        let halo = Halo::new(&world, "graph", &named(&owned), &named(&ghosts[world.rank()])).await?;
        let rows = [&owned[..], &ghosts[world.rank()]].concat();

        // Their sum depends on their order.
        let term = |number: usize| [[1e16, 1.0, -1e16][number % 3] as f32 * (1 + number % 7) as f32, number as f32];
        let mut values = vec![[0.0; 2]; rows.len()];
        let buffer = Device::local(&world).alloc::<[f32; 2]>(rows.len());
        owned.iter().enumerate().for_each(|(row, &node)| values[row] = term(node));
        buffer.write(0, &values[..]);
        halo.update(&mut values).await?;
        halo.update(&buffer).await?;
        assert!(
            values.iter().zip(&rows).all(|(&value, &node)| value == term(node)) && *buffer.read(..).await? == values
        );

        let own: fn(&mut [f32; 2], [f32; 2]) = |old, new| *old = [old[1] - new[1], new[0]];
        let ways: [(_, Serial); 4] =
            [(Merge::Add, |a, b| a + b), (Merge::Min, f32::min), (Merge::Max, f32::max), (Merge::Replace, |_, b| b)];
        for way in ways.map(Some).into_iter().chain([None]) {
            let mut due = Vec::from_iter((0..count).map(term));
            for (rank, place, node) in
                ghosts.iter().enumerate().flat_map(|(rank, all)| (0..all.len()).map(move |at| (rank, at, all[at])))
            {
                match (way, term(rank + place)) {
                    (Some((_, merge)), new) => due[node] = [0, 1].map(|part| merge(due[node][part], new[part])),
                    (None, new) => own(&mut due[node], new),
                }
            }
            let copies = (0..ghosts[world.rank()].len()).map(|place| term(world.rank() + place));
            let mut values = Vec::from_iter(owned.iter().map(|&node| term(node)).chain(copies.clone()));
            buffer.write(0, &values[..]);
            match way {
                Some((how, _)) => (halo.merge(&mut values, how).await?, halo.merge(&buffer, how).await?),
                None => (halo.merge(&mut values[..], own).await?, halo.merge(&buffer, own).await?),
            };
            let due = Vec::from_iter(owned.iter().map(|&node| due[node]).chain(copies));
            assert!(values == due && buffer.view().await?.as_row() == due, "{:?}", way.map(|way| way.0));
        }
        Ok(())
    });
}

#[test]
fn an_id_with_no_owner_or_with_two_is_named_on_all_ranks() {
    on(&[3]).seeds(10).passes(async |world| {
        let rank = world.rank() as u64;
        let words = ["halo \"mesh\"", "id 77 has no owner", "rank 1"];
        assert_fails(Halo::new(&world, "mesh", &[rank], &[[1, 77, 0][world.rank()]]).await, ErrorKind::Invalid, &words);
        assert_fails(
            Halo::new(&world, "mesh", &[rank % 2], &[]).await,
            ErrorKind::Invalid,
            &["id 0", "rank 0 and by rank 2"],
        );
        let halo = Halo::new(&world, "mesh", &[rank], &[(rank + 1) % 3]).await?;
        assert_fails(
            halo.update(&mut vec![0_u8; 3]).await,
            ErrorKind::Invalid,
            &["1 owned rows and 1 ghosts", "3 rows"],
        );
        let elsewhere = Device::on(&world, (world.rank() + 1) % 3).alloc::<u8>(2);
        assert_fails(halo.update(&elsewhere).await, ErrorKind::Invalid, &["is on the device of rank"]);
        Ok(())
    });
}

#[test]
fn operations_that_are_awaited_together_do_not_mix_and_none_follows_one_that_was_dropped() {
    on(&[3]).seeds(50).passes(async |world| {
        let rank = world.rank() as u64;
        let next = (world.rank() as u64 + 1) % 3;
        let halo = std::rc::Rc::new(Halo::new(&world, "ring", &[rank], &[next]).await?);
        let tasks = Vec::from_iter((0..5).map(|round| {
            let halo = halo.clone();
            let mut values = vec![10 * round + rank, 0];
            actix::spawn(async move { halo.update(&mut values).await.map(|()| values[1] - 10 * round) })
        }));
        for task in tasks {
            assert_eq!(task.await??, next);
        }
        let mut lost = vec![0_u64; 2];
        abandon(halo.update(&mut lost));
        assert_fails(halo.update(&mut lost).await, ErrorKind::Invalid, &["\"ring\"", "dropped before its end"]);
        Ok(())
    });
}
