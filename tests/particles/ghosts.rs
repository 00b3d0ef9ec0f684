//! Ghosts equal a serial search of all images.

use std::array::from_fn;

use ranktor::prelude::*;

use crate::cloud::{Cloud, Odd};
use crate::common::dice::Dice;
use crate::common::{on, scaled};

async fn check<const D: usize>(world: &World, dice: &mut Dice) -> Result<(), BoxError> {
    let count = dice.below(30);
    let mut cloud = Cloud::<D>::random(world, dice, count).await?;
    // Up to wider than the box.
    let cutoff = dice.between(0.2, if D == 3 { 2.0 } else { 6.0 });
    let set = &mut cloud.set;
    let count = set.column::<u32>("count")?;
    let counted = set.device_column::<[i16; 3]>("counted")?;
    let ids = set.ids().clone();
    drop(if dice.toss() { set.balance(|_| 1.0).await? } else { set.migrate().await? });

    set.build_ghosts(cutoff, &[&ids]).await?;
    assert!(cloud.odd.read().is_err());
    assert!(
        cloud.odd.write_all()?[set.len()..].iter().all(|&odd| odd == Odd([0; 3])),
        "a column that was not named has travelled"
    );
    assert!(cloud.small.all().view_mut().await?.iter().skip(set.len()).all(|&odd| odd == Odd([0; 3])));
    set.refresh_ghosts(&[&cloud.wide, &cloud.words, &cloud.odd, &cloud.small, &cloud.odd]).await?;
    cloud.assert_whole().await?;

    let before = cloud.set.positions().read()?.to_vec();
    for &own in &before[..cloud.set.len()] {
        let is_near =
            |other: &[f64; D]| (0..D).map(|axis| (own[axis] - other[axis]).powi(2)).sum::<f64>() < cutoff * cutoff;
        let mut near =
            Vec::from_iter(before.iter().zip(&*ids.read()?).filter(|(at, _)| is_near(at)).map(|(_, &id)| id));
        let due = (0..).zip(&cloud.all).flat_map(|(id, &other)| vec![id; cloud.images(own, other, cutoff).len()]);
        near.sort_unstable();
        assert_eq!(near, Vec::from_iter(due), "within {cutoff} of {own:?}");
    }

    let set = &mut cloud.set;
    set.positions().write()?.iter_mut().for_each(|position| *position = position.map(|x| x + 0.125));
    set.refresh_ghosts(&[]).await?;
    let moved =
        |(now, before): (&[f64; D], &[f64; D])| (0..D).all(|axis| (now[axis] - before[axis] - 0.125).abs() < 1e-12);
    assert!(set.positions().read()?.iter().zip(&before).all(moved));

    count.write_all()?.fill(1);
    counted.all().write(0, vec![from_fn(|number| number as i16 - 1); before.len()]);
    set.merge_ghosts(&count, Merge::Add).await?;
    set.merge_ghosts(&counted, Merge::Add).await?;
    let copies = world.all_gather(ids.read()?.to_vec()).await?.concat();
    let counted = counted.owned().read(..).await?;
    for (row, id) in ids.owned()?.iter().enumerate() {
        let due = copies.iter().filter(|&copy| copy == id).count();
        assert_eq!((count.owned()?[row], counted[row]), (due as u32, [-(due as i16), 0, due as i16]));
    }
    Ok(())
}

#[test]
fn ghosts_are_every_image_within_the_cutoff_and_merge_back_into_their_particles() {
    on(&[1, 6]).seeds(60).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 5, 1) {
            check::<1>(&world, dice).await?;
            check::<3>(&world, dice).await?;
        }
        Ok(())
    });
}

#[test]
fn only_the_columns_named_are_on_the_wire() {
    on(&[2]).seeds(2).passes(async |world| {
        let mut set = Particles::builder("rod", [0.0..2.0]).build(&world)?;
        let _heavy = set.column::<[f64; 100]>("heavy")?;
        let light = set.column::<f64>("light")?;
        for _ in 0..1000 {
            set.push([0.5 + world.rank() as f64])?;
        }
        set.build_ghosts(0.6, &[]).await?;
        let before = world.traffic();
        set.refresh_ghosts(&[&light]).await?;
        assert!((16_000..16_500).contains(&(world.traffic() - before).bytes));
        Ok(())
    });
}
