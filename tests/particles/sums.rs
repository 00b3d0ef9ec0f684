//! Sums over neighbours, against a search of all pairs, and against the same kernel on one rank.

use std::array::from_fn;

use ranktor::prelude::*;

use crate::cloud::{Cloud, Jiggle, by_id};
use crate::common::dice::Dice;
use crate::common::{on, scaled};

/// Reads from its neighbours a column that it also sets.
struct Survey<const D: usize> {
    near: Neighbours<D>,
    heat: Column<f64>,
    /// The number of neighbours, the sum of their ids, the largest id, and the least.
    found: Column<[u64; 4]>,
    pull: Column<[f64; D]>,
}

impl<const D: usize> Survey<D> {
    fn new(set: &mut Particles<D>, cutoff: f64, skin: f64) -> ranktor::Result<Self> {
        let near = set.neighbours().cutoff(cutoff).skin(skin).build()?;
        Ok(Self { near, heat: set.column("heat")?, found: set.column("found")?, pull: set.column("pull")? })
    }
}

impl<const D: usize> ParticleKernel<D> for Survey<D> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<D>) {
        let Self { near, heat, found, pull } = self;
        p.set(heat, 0.5 * p.get(heat));
        let received = p.sum_over(near, |other| other.get(heat) * 0.01 + other.distance());
        let [count, ids] = p.sum_over(near, |other| [1.into(), other.id()]);
        p.set(found, [count, ids, p.max_over(near, |other| other.id()), p.min_over(near, |other| other.id())]);
        p.set(heat, p.get(heat) + received);
        p.set(pull, p.sum_offsets(near, |other| other.squared()));
    }
}

async fn check<const D: usize>(world: &World, alone: &World, dice: &mut Dice) -> Result<(), BoxError> {
    let count = dice.below(scaled(world, 150, 30));
    let mut cloud = Cloud::<D>::random(world, dice, count).await?;
    let shortest = cloud.lengths().into_iter().fold(f64::INFINITY, f64::min);
    let cutoff = shortest * if dice.below(4) == 0 { dice.between(0.5, 0.8) } else { dice.between(0.05, 0.4) };
    let survey = Survey::new(&mut cloud.set, cutoff, dice.between(0.0, 0.2) * shortest)?;

    let mut serial = Particles::builder("serial", cloud.set.bounds()).periodic(cloud.periodic).build(alone)?;
    let serial_survey = Survey::new(&mut serial, cutoff, 0.0)?;
    cloud.all.iter().enumerate().rev().try_for_each(|(id, &at)| serial.push_with_id(id as u64, at).map(drop))?;

    let mut heat = vec![0.0; count];
    for step in 0..6 {
        let jiggle = Jiggle(shortest * [0.02, 0.02, 0.02, 1.5][dice.below(4)]);
        cloud.set.apply(&jiggle).step(step).await?;
        serial.apply(&jiggle).step(step).await?;
        if dice.below(5) == 0 {
            // Only this set's sibling gives up its particles beyond a wall.
            Particles::split_like(&format!("sibling {step}"), &cloud.set)?.balance(|_| 1.0).await?;
        }
        for _ in 0..1 + dice.below(2) {
            // One rank changes a value by itself, which its ghosts have to get.
            for (set, survey) in [(&cloud.set, &survey), (&serial, &serial_survey)] {
                if let Some(row) = set.ids().owned()?.iter().position(|&id| id == 0) {
                    survey.heat.write()?[row] += 1.0;
                }
            }
            heat.first_mut().into_iter().for_each(|first| *first += 1.0);
            cloud.set.apply(&survey).await?;
            serial.apply(&serial_survey).await?;
            heat = compare(world, &cloud, &survey, cutoff, &heat).await?;
            assert_eq!(heat, by_id(alone, &serial, &serial_survey.heat).await?);
            assert_eq!(
                by_id(world, &cloud.set, &survey.pull).await?,
                by_id(alone, &serial, &serial_survey.pull).await?
            );
        }
    }
    cloud.set.retain(|_| true)?;
    cloud.assert_whole().await
}

/// Checks the kernel's results against all pairs, and returns the heat.
async fn compare<const D: usize>(
    world: &World,
    cloud: &Cloud<D>,
    survey: &Survey<D>,
    cutoff: f64,
    old_heat: &[f64],
) -> Result<Vec<f64>, BoxError> {
    let all = by_id(world, &cloud.set, cloud.set.positions()).await?;
    let found = by_id(world, &cloud.set, &survey.found).await?;
    let heat = by_id(world, &cloud.set, &survey.heat).await?;
    let pull = by_id(world, &cloud.set, &survey.pull).await?;
    assert_eq!(all.len(), old_heat.len());
    for id in (world.rank()..all.len()).step_by(world.size()) {
        let mut due = [0, 0, 0, u64::MAX];
        let mut due_heat = 0.5 * old_heat[id];
        let mut due_pull = [0.0; D];
        for other in 0..all.len() {
            for offset in cloud.images(all[id], all[other], cutoff).into_iter().filter(|&it| it != [0.0; D]) {
                let squared: f64 = offset.iter().map(|x| x * x).sum();
                due = [due[0] + 1, due[1] + other as u64, due[2].max(other as u64), due[3].min(other as u64)];
                due_heat += old_heat[other] * 0.01 + squared.sqrt();
                due_pull = from_fn(|axis| due_pull[axis] + squared * offset[axis]);
            }
        }
        assert_eq!(found[id], due, "the neighbours of {id}");
        assert!((heat[id] - due_heat).abs() < 1e-9 * (1.0 + due_heat), "{} and {due_heat}", heat[id]);
        assert!((0..D).all(|axis| (pull[id][axis] - due_pull[axis]).abs() < 1e-9), "{:?} and {due_pull:?}", pull[id]);
    }
    Ok(heat)
}

#[test]
fn a_sum_takes_every_neighbour_and_has_the_same_bits_on_any_ranks_and_with_any_skin() {
    on(&[1, 2, 3, 7]).seeds(24).passes(async |world| {
        let alone = world.split(world.rank(), 0).await?;
        let dice = &mut Dice::of(&world);
        check::<1>(&world, &alone, dice).await?;
        check::<2>(&world, &alone, dice).await?;
        check::<3>(&world, &alone, dice).await
    });
}

struct Touches(Neighbours<2>, Column<[u64; 2]>);

impl ParticleKernel<2> for Touches {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<2>) {
        p.set(&self.1, p.sum_over(&self.0, |other| [1.into(), other.id()]));
    }
}

#[test]
fn two_sets_with_radii_keep_their_contacts_through_growth_and_balancing() {
    on(&[1, 2, 5]).seeds(15).passes(async |world| {
        let dice = &mut Dice::of(&world);
        let mut grains = Particles::builder("grains", [0.0..4.0, 0.0..4.0]).open([true, false]).build(&world)?;
        let mut walls = Particles::split_like("walls", &grains)?;
        let radii = [grains.column::<f64>("radius")?, walls.column("radius")?];
        for (set, radius) in [&mut grains, &mut walls].into_iter().zip(&radii) {
            for id in 0..60 {
                let at = [dice.between(0.0, 2.0).powi(2), dice.between(1.0, 3.0)];
                let own = dice.between(0.0, 0.8).powi(3);
                if dice.below(world.size()) == world.rank() {
                    let row = set.push_with_id(id, at)?;
                    radius.write()?[row] = own;
                }
            }
        }
        let near = grains.neighbours().among(&walls).radii(&radii[1]).radii(&radii[0]).build()?;
        let touches = Touches(near, grains.column("touches")?);
        let back = Touches(walls.neighbours().among(&grains).cutoff(0.5).build()?, walls.column("touches")?);
        for step in 0..8 {
            match step % 4 {
                0 => grains.apply(&Jiggle(0.02)).step(step).await?,
                1 => walls.apply(&Jiggle(0.1)).step(step).await?,
                2 => radii[step / 4].write()?.iter_mut().for_each(|radius| *radius += 0.1),
                _ => assert!(grains.balance(|_| 1.0).await?.is_empty()),
            }
            if step % 4 == 3 {
                let share = 120.0 / world.size() as f64;
                assert!(((grains.len() + walls.len()) as f64 - share).abs() <= 2.0);
            }
            grains.apply(&touches).await?;
            walls.apply(&back).await?;
            let at =
                [by_id(&world, &grains, grains.positions()).await?, by_id(&world, &walls, walls.positions()).await?];
            let reach = [by_id(&world, &grains, &radii[0]).await?, by_id(&world, &walls, &radii[1]).await?];
            let distance = |i: usize, j: usize| (at[0][i][0] - at[1][j][0]).hypot(at[0][i][1] - at[1][j][1]);
            let tally = |is_near: &dyn Fn(usize, usize) -> bool| {
                let of = |own| {
                    (0..60).filter(|&other| is_near(own, other)).fold([0; 2], |[n, sum], id| [n + 1, sum + id as u64])
                };
                Vec::from_iter((0..60).map(of))
            };
            assert_eq!(
                by_id(&world, &grains, &touches.1).await?,
                tally(&|i, j| distance(i, j) < reach[0][i] + reach[1][j])
            );
            assert_eq!(by_id(&world, &walls, &back.1).await?, tally(&|j, i| distance(i, j) < 0.5));
        }
        Ok(())
    });
}

#[test]
fn a_large_set_finds_its_neighbours_beside_distant_and_coincident_particles() {
    on(&[2]).seeds(0).passes(async |world| {
        let mut set = Particles::builder("cluster", [0.0..1.0, 0.0..1.0]).open([true; 2]).build(&world)?;
        let edge = scaled(&world, 200, 70);
        for id in (world.rank()..edge * edge).step_by(world.size()) {
            set.push_with_id((id as u64) << 40, [(id / edge) as f64, (id % edge) as f64])?;
        }
        for id in (1..=900).skip(world.rank()).step_by(world.size()) {
            set.push_with_id(id, [-1e9, 3e8])?;
        }
        let touches = Touches(set.neighbours().cutoff(1.2).build()?, set.column("touches")?);
        set.apply(&touches).await?;
        for (at, &[count, _]) in set.positions().owned()?.iter().zip(&*touches.1.owned()?) {
            let faces = at.iter().filter(|&&x| x == 0.0 || x == (edge - 1) as f64).count() as u64;
            assert_eq!(count, if at[0] < 0.0 { 899 } else { 4 - faces }, "at {at:?}");
        }
        Ok(())
    });
}

#[test]
fn a_particle_far_beyond_a_wall_makes_no_other_miss_a_neighbour() {
    on(&[1, 2]).seeds(2).passes(async |world| {
        let mut set = Particles::builder("dust", [0.0..10.0, 0.0..10.0]).periodic([true, false]).build(&world)?;
        for (id, at) in [(0, [1.5, 5.0]), (1, [8.5, 5.0]), (2, [5.0, 1e30])].into_iter().filter(|_| world.rank() == 0) {
            set.push_with_id(id, at)?;
        }
        let touches = Touches(set.neighbours().cutoff(1.0).build()?, set.column("touches")?);
        set.apply(&touches).await?;
        set.positions().write()?.iter_mut().for_each(|[x, _]| *x = 5.0 + (*x - 5.0) * 1.35);
        set.apply(&touches).await?;
        assert_eq!(by_id(&world, &set, &touches.1).await?, [[1, 1], [1, 0], [0, 0]]);
        Ok(())
    });
}
