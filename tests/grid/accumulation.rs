//! Halos are added back into their owners.

use std::array::from_fn;

use ranktor::ndarray::{Dim, Dimension, s};
use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled};
use crate::reference::{Case, Dice, assert_holds, some_directions, whole};

async fn check_random<const D: usize>(world: &World, dice: &mut Dice) -> Result<(), BoxError>
where
    Dim<[usize; D]>: Dimension,
{
    let case = Case::<D>::random(dice, world, 0..=3);
    let grid = case.grid(world)?;
    let chosen = dice.toss().then(|| some_directions::<D>(dice));
    let u = case.field(&grid, "u", f32::from).await?;
    let bytes = case.field(&grid, "bytes", |edge| edge as i8).await?;
    let block = grid.block();
    let mut own = Vec::new();
    {
        let mut cells = u.write_all().await?;
        let mut small = bytes.write_all().await?;
        for (number, ((index, cell), byte)) in
            cells.view_mut().into_dyn().indexed_iter_mut().zip(&mut *small).enumerate()
        {
            let (position, direction) = case.locate(&block, &index);
            let term = (number * 7 + world.rank()) % 101;
            *cell = term as f32;
            *byte = term as i8;
            let counts = direction == [0; D] || chosen.as_ref().is_none_or(|chosen| chosen.contains(&direction));
            own.extend(case.resolve(position).ok().filter(|_| counts).map(|cell| (cell.to_vec(), term)));
        }
    }
    let both = u.accumulate().and(&bytes);
    match &chosen {
        Some(chosen) => both.directions(chosen.clone()).start().await?.await?,
        None => both.await?,
    }
    let mut sums = whole(case.size, |_| 0);
    world.all_gather(own).await?.into_iter().flatten().for_each(|(cell, term)| sums[&cell[..]] += term);
    assert_holds(&u, &sums.mapv(|sum| sum as f32), (&case, &chosen)).await?;
    assert_holds(&bytes, &sums.mapv(|sum| sum as i8), (&case, &chosen)).await
}

#[test]
fn accumulated_halos_equal_a_serial_sum() {
    on(&[1, 5]).seeds(60).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 10, 1) {
            check_random::<1>(&world, dice).await?;
            check_random::<3>(&world, dice).await?;
        }
        Ok(())
    });
}

#[test]
fn terms_that_meet_in_a_corner_are_added_in_the_order_of_their_ranks_whenever_they_arrive() {
    on(&[8]).passes(async |world| {
        let grid = Grid::builder("cube", [4; 3]).cuts(from_fn(|_| vec![2])).build(&world)?;
        let u = grid.field::<f64>("u").build()?;
        let block = grid.block();
        // Any other order gives 0 in place of 1, or 1 in place of 0.
        for (terms, sum) in [([1e16, 1.0, -1e16], 0.0), ([1e16, -1e16, 1.0], 1.0), ([1.0, -1e16, 1e16], 0.0)] {
            let mut cells = u.write_all().await?;
            cells.fill(0.0);
            if let Some(place) = [1, 4, 7].iter().position(|&rank| rank == world.rank()) {
                cells[block.clone().map(|range| 2 - range.start)] = terms[place];
            }
            drop(cells);
            u.accumulate().await?;
            assert_holds(&u, &whole([4; 3], |cell| if cell == [1; 3] { sum } else { 0.0 }), terms).await?;
        }
        Ok(())
    });
}

#[test]
fn an_exchange_after_an_accumulation_sends_the_sums() {
    on(&[2]).seeds(40).passes(async |world| {
        let u = Grid::builder("ring", [6]).cuts([vec![3]]).periodic([true]).build(&world)?.field::<u32>("u").build()?;
        u.write_all().await?.slice_mut(s![..;4]).fill(5);
        let other = Grid::builder("other", [6]).build(&world)?.field::<u32>("u").build()?;
        assert_fails(u.accumulate().and(&other).await, ErrorKind::Invalid, &["\"ring\"", "\"other\""]);
        let arrival = u.accumulate().start().await?;
        u.exchange().await?;
        arrival.await?;
        assert_eq!(u.read().await?.to_vec(), [5, 5, 0, 5, 5]);
        Ok(())
    });
}
