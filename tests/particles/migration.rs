//! Particles go to their owners, and none is lost.

use std::array::from_fn;

use ranktor::prelude::*;

use crate::cloud::{Cloud, odd, settled_ids, words};
use crate::common::dice::Dice;
use crate::common::{assert_fails, on, scaled, simulated, simulator, sleep_ms};

async fn wander<const D: usize>(world: &World, dice: &mut Dice) -> Result<(), BoxError> {
    let count = dice.below(60);
    let mut cloud = Cloud::<D>::random(world, dice, count).await?;
    let mut alive = Vec::from_iter(0..count as u64);
    for round in 0..4 {
        // A few jump several boxes.
        let mut jump = || if dice.below(20) == 0 { dice.between(-20.0, 20.0) } else { dice.between(-0.3, 0.3) };
        let jumps: Vec<[f64; D]> = (0..count).map(|_| from_fn(|_| jump())).collect();
        for (position, &id) in cloud.set.positions().write()?.iter_mut().zip(&*cloud.set.ids().owned()?) {
            *position = from_fn(|axis| position[axis] + jumps[id as usize][axis]);
        }
        let departed =
            if round == 2 { cloud.set.balance(|row| row as f64).await? } else { cloud.set.migrate().await? };
        for (row, &id) in departed.ids().iter().enumerate() {
            assert_eq!(cloud.set.owner(departed.positions()[row]), None);
            assert_eq!(
                (&departed.values(&cloud.words)[row], departed.values(&cloud.small)[row]),
                (&words(id), odd(id))
            );
        }
        let gone = world.all_gather(departed.ids().to_vec()).await?.concat();
        alive.retain(|id| !gone.contains(id));
        assert_eq!(settled_ids(world, &cloud.set).await?, alive);
        cloud.assert_whole().await?;

        (0..count).for_each(|id| cloud.all[id] = from_fn(|axis| cloud.all[id][axis] + jumps[id][axis]));
        for (position, &id) in cloud.set.positions().owned()?.iter().zip(&*cloud.set.ids().owned()?) {
            let turns = (0..D).map(|axis| (position[axis] - cloud.all[id as usize][axis]) / cloud.lengths()[axis]);
            assert!(
                turns
                    .zip(cloud.periodic)
                    .all(|(turns, wraps)| (turns - if wraps { turns.round() } else { 0.0 }).abs() < 1e-9)
            );
        }
        let ids = cloud.set.ids().clone();
        let doomed = dice.below(60) as u64;
        cloud.set.retain(|row| ids.owned().unwrap()[row] != doomed)?;
        alive.retain(|&id| id != doomed);
        cloud.set.sort_by_cell(0.4)?;
    }
    cloud.assert_whole().await
}

#[test]
fn each_particle_keeps_its_columns_and_has_one_owner_however_far_it_goes() {
    on(&[1, 6]).seeds(60).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 5, 1) {
            wander::<1>(&world, dice).await?;
            wander::<3>(&world, dice).await?;
        }
        Ok(())
    });
}

#[test]
fn a_hair_below_the_box_and_its_upper_face_are_inside_unless_there_is_a_wall() {
    on(&[3]).seeds(10).passes(async |world| {
        for wraps in [true, false] {
            let mut set = Particles::builder("rod", [0.0..0.3]).periodic([wraps]).build(&world)?;
            for x in [-1e-300, -f64::EPSILON / 4.0, 0.3, 0.3_f64.next_down(), 0.0, 0.1, 0.2, 1e300, -0.9] {
                set.push([x])?;
            }
            let departed = set.migrate().await?;
            let mut ids = settled_ids(&world, &set).await?;
            ids.dedup();
            assert_eq!((departed.len(), ids.len()), if wraps { (0, 27) } else { (5, 12) });
        }
        Ok(())
    });
}

#[test]
fn a_million_particles_cross_one_face_in_one_step_and_none_in_the_next() {
    on(&[2]).seeds(0).passes(async |world| {
        let mut set = Particles::builder("rod", [0.0..2.0]).build(&world)?;
        for number in (0..1_000_000).filter(|_| world.rank() == 0) {
            set.push_with_id(number, [number as f64 / 1e6])?;
        }
        set.migrate().await?;
        assert_eq!(set.len(), [1_000_000, 0][world.rank()]);
        set.positions().write()?.iter_mut().for_each(|[x]| *x += 1.0);
        for most in [17_000_000, 1000] {
            let before = world.traffic();
            set.migrate().await?;
            assert!((world.traffic() - before).bytes < most);
            assert!(set.ids().owned()?.iter().copied().eq(0..[0, 1_000_000][world.rank()]));
        }
        Ok(())
    });
}

#[test]
fn a_position_that_is_no_number_names_its_particle_on_all_ranks_and_nothing_moves() {
    on(&[3]).seeds(10).passes(async |world| {
        for (is_open, wrong) in [(false, f64::NAN), (true, f64::NAN), (true, f64::INFINITY)] {
            let mut set = Particles::builder("dust", [0.0..3.0, 0.0..1.0]).open([is_open, false]).build(&world)?;
            set.push_with_id(40 + world.rank() as u64, [if world.rank() == 2 { wrong } else { 2.5 }, 0.5])?;
            assert_fails(
                set.migrate().await,
                ErrorKind::Invalid,
                &["rank 2", "\"dust\"", "id 42", &format!("{wrong:?}")],
            );
            assert_fails(set.balance(|_| 1.0).await, ErrorKind::Invalid, &["id 42"]);
            assert_eq!(set.len(), 1);
            set.positions().write()?[0][0] = 2.5;
            set.migrate().await?;
            assert_eq!(settled_ids(&world, &set).await?, [40, 41, 42]);
        }
        Ok(())
    });
}

#[test]
fn a_curve_gives_each_rank_an_even_share_of_the_weight_in_one_region() {
    on(&[4]).seeds(5).passes(async |world| {
        let mut set = Particles::builder("stars", [0.0..1.0, 0.0..1.0]).open([true; 2]).build(&world)?;
        let dice = &mut Dice::of(&world);
        let weight = set.column::<f64>("weight")?;
        for _ in (0..4000).filter(|_| world.rank() == 3) {
            let position = from_fn(|_| dice.between(-9.0, 9.0).powi(3));
            let row = set.push(position)?;
            weight.write()?[row] = if position[0] > 0.0 { 10.0 } else { 1.0 };
        }
        set.balance(|row| weight.owned().unwrap()[row]).await?;
        let own: f64 = weight.owned()?.iter().sum();
        assert!((own / world.sum([own]).await? - 0.25).abs() < 0.004, "{own}");
        set.build_ghosts(1.0, &[]).await?;
        assert!(world.all_reduce(set.ids().read()?.len() - set.len(), |a, b| a + b).await? < 6000);

        set.balance(|_| 0.0).await?;
        assert!(set.len().abs_diff(1000) <= 10 && settled_ids(&world, &set).await?.len() == 4000);
        assert_fails(
            set.balance(|row| if row == 5 { -1.0 } else { 1.0 }).await,
            ErrorKind::Invalid,
            &["weight of -1.0"],
        );
        Ok(())
    });
}

#[test]
fn a_rank_with_six_neighbours_sends_those_and_a_barrier_s_messages_among_4096() {
    let job = async |world: World| {
        let mut set = Particles::builder("box", from_fn(|_| 0.0..16.0)).periodic([true; 3]).build(&world)?;
        let centre = [256, 16, 1].map(|ranks| (world.rank() / ranks % 16) as f64 + 0.5);
        let mut messages = 0;
        for _ in 0..2 {
            for face in 0..6 {
                set.push(from_fn(|axis| centre[axis] + if axis == face / 2 { [-1.0, 1.0][face % 2] } else { 0.0 }))?;
            }
            sleep_ms(1000).await;
            let before = world.traffic();
            set.migrate().await?;
            messages = (world.traffic() - before).messages;
        }
        assert!(set.len() == 12 && set.positions().owned()?.iter().all(|&position| position == centre));
        Ok(messages)
    };
    // For each neighbour a count, a receipt and the particles.
    let messages = simulated(move || simulator(4096).run(job)).unwrap();
    assert!(messages.iter().all(|messages| (12..=3 * 6 + 12).contains(messages)), "{:?}", messages.iter().max());
}

#[test]
fn sorting_puts_rows_in_the_order_of_their_cells() {
    on(&[1]).seeds(10).passes(async |world| {
        let mut line = Particles::builder("line", [0.0..50.0]).build(&world)?;
        let dice = &mut Dice::of(&world);
        (0..300).try_for_each(|_| line.push([dice.between(0.0, 50.0)]).map(drop))?;
        line.sort_by_cell(1.0)?;
        let mut highest = 0.0_f64;
        for &[x] in &*line.positions().owned()? {
            highest = highest.max(x);
            assert!(x > highest - 2.0, "{x} follows {highest}");
        }
        Ok(())
    });
}
