//! The state of pairs.

use std::collections::BTreeMap;

use ranktor::prelude::*;
use ranktor::{Checkpoints, PairColumn, State};

use crate::cloud::{Jiggle, by_id};
use crate::common::dice::Dice;
use crate::common::{assert_fails, on};

/// Counts for how many calls each contact has lasted, and sums those ages, plain and weighted by the neighbour's id.
struct Ages<const K: usize> {
    near: Neighbours<2>,
    history: PairColumn<[u64; 2], K>,
    sums: Column<[u64; 2]>,
}

impl<const K: usize> Ages<K> {
    fn new(set: &mut Particles<2>) -> ranktor::Result<Self> {
        Ok(Self {
            near: set.neighbours().cutoff(0.5).build()?,
            history: set.pair_column("age")?,
            sums: set.column("sums")?,
        })
    }
}

impl<const K: usize> ParticleKernel<2> for Ages<K> {
    #[inline(always)]
    fn apply(&self, p: &mut impl Particle<2>) {
        let sums = p.sum_over(&self.near, |other| {
            let [age, weighted] = other.recall(&self.history);
            other.remember(&self.history, [age + 1, weighted + other.id()]);
            [age + 1, weighted + other.id()]
        });
        p.set(&self.sums, sums);
    }
}

fn grains(world: &World) -> ranktor::Result<Particles<2>> {
    Particles::builder("grains", [0.0..3.0, 0.0..3.0]).periodic([true; 2]).build(world)
}

#[test]
fn a_contact_keeps_its_history_through_rebuilds_migration_and_a_checkpoint() {
    on(&[1, 2, 5]).seeds(9).passes(async |world| {
        let dice = &mut Dice::of(&world);
        let mut set = grains(&world)?;
        let ages = Ages::<16>::new(&mut set)?;
        for (id, at) in (0..40).map(|id| (id, [0; 2].map(|_| dice.between(0.0, 3.0)))).filter(|_| world.rank() == 0) {
            set.push_with_id(id, at)?;
        }
        let checkpoints = Checkpoints::in_memory(&world, "run");
        let mut due = BTreeMap::new();
        for step in 0..12 {
            set.apply(&Jiggle(0.1)).step(step).await?;
            if step == 4 {
                set.balance(|_| 1.0).await?;
            }
            if step == 8 {
                checkpoints.save(State::new().particles(&mut set)).await?;
                set.retain(|_| false)?;
                assert!(checkpoints.restore(State::new().particles(&mut set)).await?);
            }
            set.apply(&ages).await?;
            let at = by_id(&world, &set, set.positions()).await?;
            let gap = |i: usize, j: usize, axis: usize| (at[i][axis] - at[j][axis] + 4.5) % 3.0 - 1.5;
            let pairs = (0..40).flat_map(|i| (0..40).map(move |j| (i, j)));
            let touching = pairs.filter(|&(i, j)| i != j && gap(i, j, 0).hypot(gap(i, j, 1)) < 0.5);
            due = BTreeMap::from_iter(touching.map(|pair| (pair, due.get(&pair).unwrap_or(&0_u64) + 1)));
            let sums =
                |i| due.range((i, 0)..(i + 1, 0)).fold([0; 2], |[a, b], (&(_, j), age)| [a + age, b + age * j as u64]);
            assert_eq!(by_id(&world, &set, &ages.sums).await?, Vec::from_iter((0..40).map(sums)));
        }
        assert!(due.values().any(|&age| age > 8));
        Ok(())
    });
}

#[test]
fn too_many_pairs_and_too_short_a_box_are_errors_on_all_ranks() {
    on(&[1, 3]).seeds(2).passes(async |world| {
        let mut set = grains(&world)?;
        let ages = Ages::<2>::new(&mut set)?;
        (0..3).filter(|_| world.rank() == 0).try_for_each(|_| set.push([1.0, 1.0]).map(drop))?;
        set.apply(&ages).await?;
        (world.rank() == 0).then(|| set.push([1.1, 1.0])).transpose()?;
        assert_fails(set.apply(&ages).await, ErrorKind::Limit, &["more than 2 pairs", "column \"age\""]);
        let mut slab = Particles::builder("slab", [0.0..3.0, 0.0..0.9]).periodic([true; 2]).build(&world)?;
        let ages = Ages::<2>::new(&mut slab)?;
        assert_fails(slab.apply(&ages).await, ErrorKind::Invalid, &["axis 1", "twice"]);
        Ok(())
    });
}
