//! Checkpoints in memory with no loss, and groups whose states merge.

use std::sync::Arc;

use ranktor::prelude::*;
use ranktor::{Checkpoints, State};

use crate::common::{assert_fails, on, simulated, simulator};
use crate::simulation::{Add, Setup, Tally, simulate};

#[test]
fn a_job_goes_back_to_the_last_checkpoint_of_each_name() {
    on(&[1, 4]).seeds(10).passes(async |world| {
        let size = crate::common::scaled(&world, [90, 80, 150], [3, 4, 5]);
        let u = Grid::builder("box", size).build(&world)?.field::<u64>("u").build()?;
        let [early, late] = ["early", "late"].map(|name| Checkpoints::in_memory(&world, name));
        assert!(!early.restore(State::new().field(&u)).await?);
        for (factor, checkpoints) in [(1, &early), (2, &late), (3, &late)] {
            u.fill(|[x, y, z]| factor * (x << 32 | y << 16 | z) as u64).await?;
            checkpoints.save(State::new().field(&u).unchanged("the factor", factor)).await?;
        }
        let changed = late.restore(State::new().field(&u).unchanged("the factor", 2_u64)).await;
        assert_fails(changed, ErrorKind::Mismatch, &["the factor is 2, and was 3", "\"late\" in memory"]);
        for (factor, name) in [(1, "early"), (3, "late")] {
            assert!(Checkpoints::in_memory(&world, name).restore(State::new().field(&u)).await?);
            let [a, b, c] = u.grid().block().map(|cells| cells.start);
            let is_due = |((x, y, z), &value): ((usize, usize, usize), &u64)| {
                value == factor * ((a + x) << 32 | (b + y) << 16 | (c + z)) as u64
            };
            assert!(u.owned().await?.indexed_iter().all(is_due));
        }
        Ok(())
    });
}

#[test]
fn a_field_comes_back_from_memory_with_other_cuts() {
    on(&[4]).seeds(10).passes(async |world| {
        // The large field spans several stripes of the directory.
        let size = crate::common::scaled(&world, [1100, 1000], [11, 10]);
        let field = |axis: usize| {
            let mut cuts = [Vec::new(), Vec::new()];
            cuts[axis] = vec![1, size[axis] / 2, size[axis] - 2];
            Grid::builder("sheet", size).cuts(cuts).build(&world)?.field::<u64>("u").build()
        };
        let checkpoints = Checkpoints::in_memory(&world, "run");
        let saved = field(0)?;
        saved.fill(|[x, y]| (x << 32 | y) as u64).await?;
        checkpoints.save(State::new().field(&saved)).await?;
        drop(saved);
        let u = field(1)?;
        assert!(checkpoints.restore(State::new().field(&u)).await?);
        let first = u.grid().block()[1].start;
        assert!(u.owned().await?.indexed_iter().all(|((x, y), &value)| value == (x << 32 | (first + y)) as u64));
        Ok(())
    });
}

#[test]
fn a_restore_costs_the_average_rank_no_more_bytes_in_a_larger_job() {
    let mean_bytes = |ranks: usize| {
        let folder = crate::quick_folder();
        let job = async move |world: World| {
            let tallies = Array::new(&world, "tallies", world.size(), |_| Tally(1))?;
            let state = || State::new().array(&tallies, |tally| tally);
            let both = [Checkpoints::in_memory(&world, "run"), Checkpoints::new(&world, folder.path())];
            let mut bytes = Vec::new();
            for checkpoints in both {
                checkpoints.save(state()).await?;
                let before = world.traffic();
                assert!(checkpoints.restore(state()).await?);
                bytes.push((world.traffic() - before).bytes);
            }
            Ok(bytes)
        };
        let sent = simulated(move || simulator(ranks).run(job)).unwrap();
        [0, 1].map(|place| sent.iter().map(|bytes| bytes[place]).sum::<u64>() / ranks as u64)
    };
    let small = mean_bytes(16);
    let large = mean_bytes(128);
    assert!(small.iter().zip(large).all(|(small, large)| large < small * 3 / 2), "{small:?} and {large:?}");
}

#[test]
fn a_save_that_has_no_room_or_a_split_world_is_refused_and_the_last_checkpoint_stays() {
    on(&[2]).seeds(5).with(|job| job.memory_limit(1 << 20)).passes(async |world| {
        let checkpoints = Checkpoints::in_memory(&world, "run");
        checkpoints.save(State::new().value("step", &mut 7)).await?;
        let large = Grid::builder("rod", [600_000]).build(&world)?.field::<u8>("u").build()?;
        let refused = checkpoints.save(State::new().value("step", &mut 8).field(&large)).await;
        assert_fails(refused, ErrorKind::Memory, &["\"run\"", "needs 1.1 MiB", "1.0 MiB"]);
        // Rank 0 has the smaller share, and lacks room only for what it would receive.
        let uneven = Grid::builder("lever", [550_000]).cuts([vec![50_000]]).build(&world)?.field::<u8>("u").build()?;
        assert_fails(checkpoints.save(State::new().field(&uneven)).await, ErrorKind::Memory, &["rank 0 needs"]);
        let mut step = 0;
        assert!(checkpoints.restore(State::new().value("step", &mut step)).await? && step == 7);
        let alone = Checkpoints::in_memory(&world.split(world.rank(), 0).await?, "own");
        assert_fails(alone.prepare().await, ErrorKind::Invalid, &["not split"]);
        Ok(())
    });
}

#[test]
fn a_later_job_on_other_ranks_goes_on_from_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let run = |ranks, steps, folder| {
        let setup = Setup { cells: [9, 8], steps, folder };
        let job = simulator(ranks).survive(ranks > 2);
        simulated(move || job.run(async move |world| simulate(&world, &setup, |_| ()).await)).unwrap().remove(0)
    };
    for (ranks, steps) in [(2, 4), (5, 8), (3, 9)] {
        assert_eq!(run(ranks, steps, Some(folder.path().into())), run(1, steps, None));
    }
    assert_eq!(run(4, 0, Some(folder.path().into())), run(1, 8, None));
}

#[test]
fn the_states_of_a_group_merge_in_rank_order_and_addresses_follow_them() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let run = |ranks: usize, saves: bool| {
        let folder = folder.clone();
        let job = async move |world: World| {
            let group = Group::new(&world, "digits", Tally(if saves { world.rank() as u64 + 1 } else { 9 }))?;
            let mut last = group.on(if saves { world.size() - 1 } else { 0 });
            let state = State::new().merged_group(&group, |tally| &mut tally.0, |all, digit| *all = 10 * *all + digit);
            let checkpoints = Checkpoints::new(&world, folder.path());
            match saves {
                true => checkpoints.save(state.value("last", &mut last)).await?,
                false => assert!(checkpoints.restore(state.value("last", &mut last)).await?),
            }
            Ok((group.on(world.rank()).send(Add(0)).await?, last.send(Add(0)).await?))
        };
        let results = simulated(move || simulator(ranks).run(job)).unwrap();
        (Vec::from_iter(results.iter().map(|&(own, _)| own)), results[0].1)
    };
    assert_eq!(run(5, true), run(5, false));
    assert_eq!(run(1, false), (vec![12345], 12345));
    assert_eq!(run(2, false), (vec![123, 45], 45));
    assert_eq!(run(7, false), (vec![1, 2, 3, 9, 4, 5, 9], 5));
}

#[test]
fn only_the_first_save_in_memory_goes_to_the_folder_unless_the_job_cannot_survive() {
    for (survives, on_disk) in [(true, 1), (false, 3)] {
        let folder = tempfile::tempdir().unwrap();
        let job = async move |world: World| {
            let checkpoints = Checkpoints::in_memory(&world, "run").backed_by(&folder);
            for mut step in 1..=3 {
                checkpoints.save_in_memory(State::new().value("step", &mut step)).await?;
            }
            let mut steps = [0; 2];
            checkpoints.restore(State::new().value("step", &mut steps[0])).await?;
            Checkpoints::new(&world, &folder).restore(State::new().value("step", &mut steps[1])).await?;
            Ok(steps)
        };
        assert_eq!(simulated(move || simulator(2).survive(survives).run(job)).unwrap(), [[3, on_disk]; 2]);
    }
}
