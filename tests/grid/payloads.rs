//! Payloads whose length only the sender knows.

use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled, sleep_ms};

fn payload(rank: usize, length: usize) -> Vec<u32> {
    (0..length * (1 + rank % 2)).map(|at| (7 * at + rank) as u32).collect()
}

#[test]
fn payloads_go_from_empty_to_far_larger_than_the_last_in_every_direction() {
    on(&[1, 5]).seeds(50).passes(async |world| {
        let cuts = if world.size() == 1 { [vec![], vec![]] } else { [vec![2], vec![3]] };
        let grid = Grid::builder("sheet", [4, 6]).cuts(cuts).periodic([true, false]).build(&world)?;
        let rank = world.rank();
        let device = Device::local(&world);
        if world.size() == 5 {
            let due = [
                [Some(2), Some(1), Some(3)],
                [Some(3), None, None],
                [Some(0), Some(3), Some(1)],
                [Some(1), None, None],
                [None; 3],
            ];
            assert_eq!([[1, 0], [0, 1], [-1, 1]].map(|direction| grid.neighbour(direction)), due[rank]);
        }
        let mut passes = Vec::new();
        for length in [0, 1, 0, scaled(&world, 3_000_000, 20_000), 3] {
            let mut directions = [[1, 0], [-1, 0], [0, 1], [-1, -1]];
            directions.rotate_left(rank % 4);
            for direction in directions {
                let own = payload(rank, if grid.neighbour(direction).is_some() { length } else { 0 });
                let pass = if direction == [1, 0] {
                    let buffer = device.alloc(own.len() + 9);
                    let written = buffer.write(0, &own[..]);
                    grid.pass(direction, buffer.read(..own.len())).after(&written)
                } else {
                    grid.pass(direction, own)
                };
                passes.push((pass.enqueue(), grid.neighbour(direction.map(|along| -along)), length));
            }
        }
        for (pass, source, length) in passes {
            assert!(*pass.await? == source.map_or(Vec::new(), |source| payload(source, length)));
        }
        Ok(())
    });
}

#[test]
fn a_sender_waits_for_a_slow_receiver_and_blocks_with_no_cells_are_skipped() {
    on(&[3]).seeds(20).passes(async |world| {
        let grid = Grid::builder("line", [4]).cuts([vec![2, 2]]).build(&world)?;
        let start = actix::clock::Instant::now();
        world.barrier().await?;
        sleep_ms(if world.rank() == 2 { 50 } else { 0 }).await;
        let arrived = grid.pass([1], vec![9_u8; usize::from(world.rank() == 0)]).await?;
        assert_eq!(*arrived, [&[][..], &[], &[9]][world.rank()][..]);
        assert!(world.rank() == 1 || start.elapsed().as_millis() >= 50);
        Ok(())
    });
}

#[test]
fn a_payload_for_a_wall_or_of_another_type_is_an_error() {
    on(&[2]).seeds(20).passes(async |world| {
        let grid = Grid::builder("line", [4]).cuts([vec![2]]).build(&world)?;
        let outcome = grid.pass([1], vec![1_u8, 2]).await;
        if world.rank() == 0 {
            assert!(outcome?.is_empty());
            assert_fails(grid.pass([-1], Vec::<u8>::new()).await, ErrorKind::Mismatch, &["`u8`", "`f32`"]);
        } else {
            assert_fails(outcome, ErrorKind::Invalid, &["no neighbour towards [1]", "2 elements"]);
            grid.pass([-1], vec![1.0_f32]).await?;
        }
        Ok(())
    });
}
