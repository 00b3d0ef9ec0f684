//! Neighbour lists equal a serial search of all pairs.

use std::array::from_fn;

use ranktor::prelude::*;
use ranktor::{CellList, VerletList};

use crate::cloud::Cloud;
use crate::common::dice::Dice;
use crate::common::{on, scaled};

async fn check<const D: usize>(world: &World, dice: &mut Dice) -> Result<(), BoxError> {
    let count = dice.below(50);
    let mut cloud = Cloud::<D>::random(world, dice, count).await?;
    let cutoff = dice.between(0.05, 1.6);
    let ids = cloud.set.ids().clone();
    let force = cloud.set.column::<[f64; D]>("force")?;
    let mut cells = CellList::new(cutoff);
    let mut pairs = VerletList::new(cutoff, 0.2);
    drop(if dice.toss() { cloud.set.balance(|_| 1.0).await? } else { cloud.set.migrate().await? });
    assert!(pairs.is_stale(&cloud.set).await?);
    cloud.set.build_ghosts(pairs.reach(), &[&ids]).await?;
    cells.build(&cloud.set)?;
    pairs.build(&cloud.set)?;

    let near = |cloud: &Cloud<D>, id: u64| {
        let images = |(other, &at)| {
            cloud.images(cloud.all[id as usize], at, cutoff).into_iter().map(move |offset| (other, offset))
        };
        Vec::from_iter((0_u64..).zip(&cloud.all).flat_map(images).filter(|&pair| pair != (id, [0.0; D])))
    };
    let assert_pairs = async |cloud: &Cloud<D>, found: Vec<(usize, usize)>| {
        let found =
            Vec::from_iter(found.into_iter().map(|rows| ids.read().map(|ids| (ids[rows.0], ids[rows.1])).unwrap()));
        let mut found =
            Vec::from_iter(world.all_gather(found).await?.concat().into_iter().flat_map(|(a, b)| [(a, b), (b, a)]));
        found.sort_unstable();
        let due = (0..count as u64).flat_map(|id| near(cloud, id).into_iter().map(move |(other, _)| (id, other)));
        assert_eq!(found, Vec::from_iter(due));
        Ok::<_, BoxError>(())
    };
    let mut found = Vec::new();
    cells.for_each_pair(&cloud.set, |pair| found.push((pair.first, pair.second)))?;
    assert_pairs(&cloud, std::mem::take(&mut found)).await?;
    for (&position, &id) in cloud.set.positions().owned()?.iter().zip(&*ids.owned()?) {
        let mut rows = 0;
        cells.for_each_near(position, |_| rows += 1)?;
        assert_eq!(rows, near(&cloud, id).len() + 1);
    }

    // All move by less than half the skin.
    let steps: Vec<[f64; D]> = (0..count).map(|_| from_fn(|_| dice.between(-0.057, 0.057))).collect();
    (0..count).for_each(|id| cloud.all[id] = from_fn(|axis| cloud.all[id][axis] + steps[id][axis]));
    cloud.set.positions().write()?.iter_mut().zip(&*ids.owned()?).for_each(|(at, &id)| *at = cloud.all[id as usize]);
    assert!(!pairs.is_stale(&cloud.set).await?);
    cloud.set.refresh_ghosts(&[]).await?;
    pairs.for_each_pair(&cloud.set, |pair| found.push((pair.first, pair.second)))?;
    assert_pairs(&cloud, found).await?;

    let strength = |squared: f64, a: u64, b: u64| (a + b) as f64 / (1.0 + squared);
    let all = ids.read()?.to_vec();
    force.write()?.fill([1.0; D]);
    pairs.add_forces(&cloud.set, &force, |pair| strength(pair.squared, all[pair.first], all[pair.second]))?;
    cloud.set.merge_ghosts(&force, Merge::Add).await?;
    for (force, &id) in force.owned()?.iter().zip(&all) {
        let term = |axis: usize, (other, offset): (u64, [f64; D])| {
            offset[axis] * strength(offset.iter().map(|x| x * x).sum(), id, other)
        };
        let due = |axis| 1.0 + near(&cloud, id).into_iter().map(|pair| term(axis, pair)).sum::<f64>();
        assert!((0..D).all(|axis| (force[axis] - due(axis)).abs() < 1e-9), "{force:?} on {id}");
    }

    cloud.set.positions().write()?.iter_mut().zip(&all).filter(|&(_, &id)| id == 0).for_each(|(at, _)| at[0] += 0.16);
    assert_eq!(pairs.is_stale(&cloud.set).await?, count > 0);
    Ok(())
}

#[test]
fn each_pair_is_found_once_and_its_force_reaches_both() {
    on(&[1, 6]).seeds(60).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 5, 1) {
            check::<1>(&world, dice).await?;
            check::<2>(&world, dice).await?;
            check::<3>(&world, dice).await?;
        }
        Ok(())
    });
}

#[test]
fn a_few_particles_far_away_make_a_list_neither_large_nor_slow() {
    on(&[1]).seeds(0).passes(async |world| {
        let mut set = Particles::builder("stars", from_fn(|_| 0.0..1.0)).open([true; 3]).build(&world)?;
        for (x, y, z) in ranktor::ndarray::indices((60, 60, 60)) {
            set.push([x, y, z].map(|x| x as f64 - 30.0))?;
        }
        for far in [1e9, -1e15, 1e300] {
            set.push([far, -far, far])?;
        }
        set.migrate().await?;
        set.sort_by_cell(1.0)?;
        set.build_ghosts(1.1, &[]).await?;
        let mut cells = CellList::new(1.1);
        let mut pairs = 0;
        cells.build(&set)?;
        cells.for_each_pair(&set, |_| pairs += 1)?;
        assert_eq!(pairs, 3 * 59 * 60 * 60);
        Ok(())
    });
}
