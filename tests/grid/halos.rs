//! Exchanges fill halos as a serial program would.

use std::array::from_fn;

use ranktor::Element;
use ranktor::ndarray::{Dim, Dimension};
use ranktor::prelude::*;

use crate::common::{self, on, scaled, sleep_ms};
use crate::reference::{Case, Dice, number, some_directions};

#[test]
fn four_periodic_cells_with_a_halo_of_two_read_as_slices_of_one_row() {
    on(&[1, 3, 5]).passes(async |world| {
        let grid = Grid::builder("ring", [4]).periodic([true]).build(&world)?;
        let u = grid.field::<i32>("u").halo(2).build()?;
        u.fill(|[x]| 3 + x as i32).await?;
        u.exchange().await?;
        let [block] = grid.block();
        let due = if block.is_empty() { &[] } else { &[5, 6, 3, 4, 5, 6, 3, 4][block.start..block.end + 4] };
        assert_eq!(u.read().await?.to_vec(), due);
        assert_eq!(world.all_reduce(block.len(), |a, b| a + b).await?, 4);
        Ok(())
    });
}

async fn check_random<T: Element + PartialEq + std::fmt::Debug, const D: usize>(
    world: &World,
    dice: &mut Dice,
    from: fn(u32) -> T,
    fixed: fn(u8) -> T,
) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let case = Case::<D>::random(dice, world, 0..=6);
    let grid = case.grid(world)?;
    let u = case.field(&grid, "u", fixed).await?;
    let block = grid.block();
    let chosen = some_directions::<D>(dice);
    let companion = case.field(&grid, "companion", |edge| [edge; 3]).await?;
    for round in 0..4 {
        u.fill(|cell| from(number(cell) + round)).await?;
        companion.fill(|cell| [number(cell) as u8; 3]).await?;
        let before = u.read().await?.view().into_dyn().to_owned();
        match round {
            0 => u.exchange().await?,
            1 => u.exchange().faces().start().await?.await?,
            2 => u.exchange().directions(chosen.clone()).await?,
            _ => companion.exchange().and(&u).and(&companion).await?,
        }
        let companions = companion.read().await?.view().into_dyn().to_owned();
        for (index, cell) in u.read().await?.view().into_dyn().indexed_iter() {
            let (position, direction) = case.locate(&block, &index);
            let source = case.resolve(position);
            let outside = direction.iter().filter(|&&side| side != 0).count();
            let due = match round {
                1 if outside > 1 => *cell,
                2 if !chosen.contains(&direction) => before[&index],
                _ => source.map_or_else(fixed, |cell| from(number(cell) + round)),
            };
            assert!(*cell == due, "{cell:?} for {due:?} at {position:?} in round {round}: {case:?}, {chosen:?}");
            assert!(round < 3 || companions[&index] == [source.map_or_else(|edge| edge, |cell| number(cell) as u8); 3]);
        }
    }
    Ok(())
}

#[test]
fn halos_equal_a_serial_reference_for_random_shapes_splits_widths_edges_and_directions() {
    on(&[1, 2, 3, 4, 8]).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 12, 1) {
            check_random::<u32, 1>(&world, dice, |number| number, u32::from).await?;
            check_random::<u8, 2>(&world, dice, |number| number as u8, u8::from).await?;
            check_random::<[u16; 3], 2>(&world, dice, |number| [number as u16; 3], |edge| [edge.into(); 3]).await?;
            check_random::<f64, 3>(&world, dice, f64::from, f64::from).await?;
        }
        Ok(())
    });
}

#[test]
fn the_middle_of_27_ranks_hears_from_all_26_directions() {
    let job = async |world: World| {
        let grid = Grid::builder("cube", [6; 3]).cuts(from_fn(|_| vec![2, 4])).build(&world)?;
        let u = grid.field::<u8>("owner").build()?;
        u.fill(|_| world.rank() as u8).await?;
        u.exchange().await?;
        let owners: std::collections::BTreeSet<u8> = u.read().await?.iter().copied().collect();
        Ok(owners.len())
    };
    let _turn = common::alone();
    assert_eq!(common::in_time(move || Runtime::builder().ranks(27).run(job)).unwrap()[13], 27);
}

/// Rows long enough that they travel straight from the field.
fn sheet(world: &World, name: &str) -> ranktor::Result<Field<u32, 2>> {
    let cuts = [(1..world.size()).map(|rank| 4 * rank).collect(), vec![]];
    Grid::builder(name, [4 * world.size(), scaled(world, 20_000, 300)])
        .periodic([true; 2])
        .cuts(cuts)
        .build(world)?
        .field("u")
        .build()
}

#[test]
fn a_write_waits_for_the_exchange_before_it_even_if_that_was_dropped_or_forgotten() {
    on(&[2]).passes(async |world| {
        let u = sheet(&world, "sheet")?;
        for round in 1..10 {
            u.write().await?.fill(round);
            sleep_ms(5 * world.rank() as u64).await;
            let arrival = u.exchange().start().await?;
            if round % 2 == 0 {
                drop(arrival)
            } else {
                std::mem::forget(arrival)
            }
            u.write().await?.fill(0);
            assert!(u.read().await?.row(0).iter().all(|&cell| cell == round));
        }
        Ok(())
    });
}

#[test]
fn a_field_dropped_in_the_middle_of_an_exchange_still_serves_its_neighbour() {
    on(&[2]).passes(async |world| {
        let u = sheet(&world, "sheet")?;
        u.fill(|_| 9).await?;
        if world.rank() == 0 {
            drop((u.exchange().start().await?, u));
            // Starting did not wait for the neighbour, which begins only after this.
            world.barrier().await?;
        } else {
            world.barrier().await?;
            u.exchange().await?;
            assert!(u.read().await?.iter().all(|&cell| cell == 9));
        }
        Ok(())
    });
}

#[test]
fn exchanges_of_different_fields_may_start_in_any_order() {
    on(&[3]).passes(async |world| {
        let mut fields = vec![(1, sheet(&world, "one")?), (2, sheet(&world, "two")?), (3, sheet(&world, "three")?)];
        fields.rotate_left(world.rank());
        for (value, field) in &fields {
            field.fill(|_| *value).await?;
            field.exchange().start().await?;
        }
        for (value, field) in &fields {
            assert!(field.read().await?.iter().all(|cell| cell == value));
        }
        Ok(())
    });
}

#[test]
fn more_fields_than_there_are_tags_can_come_and_go() {
    on(&[2]).passes(async |world| {
        let grid = Grid::builder("pair", [2]).cuts([vec![1]]).periodic([true]).build(&world)?;
        for round in 0..scaled(&world, 33_000, 10) {
            let u = grid.field::<u32>("scratch").build()?;
            u.write().await?.fill(round);
            u.exchange().await?;
            assert_eq!(u.read().await?[0], round);
        }
        Ok(())
    });
}

#[test]
fn an_exchange_outlives_the_last_handle_of_its_field() {
    on(&[2]).passes(async |world| {
        let u = sheet(&world, "sheet")?;
        u.exchange().await?;
        let second = u.exchange();
        let _kept = (world.rank() == 1).then(|| u.clone());
        drop(u);
        Ok(second.await?)
    });
}

#[test]
fn thousands_of_exchanges_can_be_queued() {
    on(&[2]).passes(async |world| {
        let u = Grid::builder("ring", [200]).periodic([true]).build(&world)?.field::<u8>("u").build()?;
        u.fill(|_| 1).await?;
        (0..scaled(&world, 30_000, 20)).for_each(|_| drop(u.exchange().into_future()));
        assert_eq!(u.read().await?.sum(), 102);
        Ok(())
    });
}

#[test]
fn a_job_that_fails_in_an_exchange_frees_its_fields() {
    const BYTES: usize = 100 << 20;
    let job = async |world: World| {
        let u = Grid::builder("line", [BYTES]).build(&world)?.field::<u8>("u").build()?;
        if world.rank() == 0 {
            u.exchange().start().await?;
        }
        world.barrier().await?;
        Err::<(), BoxError>("in the middle".into())
    };
    let _measuring = common::without_simulations();
    let _turn = common::alone();
    let before = common::resident_bytes();
    for _ in 0..5 {
        common::in_time(move || Runtime::builder().ranks(2).run(job)).unwrap_err();
    }
    assert!(common::resident_bytes() < before + BYTES as u64);
}

#[test]
fn grids_of_one_name_on_split_worlds_keep_apart() {
    on(&[5]).passes(async |world| {
        let part = world.split(world.rank() % 2, world.size() - world.rank()).await?;
        let dice = &mut Dice::of(&part);
        check_random::<u32, 1>(&part, dice, |number| number, u32::from).await?;
        check_random::<f64, 3>(&part, dice, f64::from, f64::from).await
    });
}

/// The two blocks lie on either side of 2^19 cells, and their faces are sent with the padding of their rows.
#[test]
fn large_slabs_of_unequal_thickness_get_each_others_faces() {
    on(&[2]).seeds(0).passes(async |world| {
        let grid = Grid::builder("slabs", [257, 64, 64]).cuts([vec![128], vec![], vec![]]).build(&world)?;
        let u = grid.field::<u32>("u").halo(1).build()?;
        let value = |[x, y, z]: [usize; 3]| (4096 * x + 64 * y + z) as u32;
        u.fill(value).await?;
        u.exchange().await?;
        let cells = u.read().await?;
        let (plane, x) = [(129, 128), (0, 127)][world.rank()];
        assert!((0..64).all(|y| (0..64).all(|z| cells[[plane, y + 1, z + 1]] == value([x, y, z]))));
        Ok(())
    });
}
