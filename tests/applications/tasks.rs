//! Task pools and shared values.

use std::time::Duration;

use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::dice::Dice;
use crate::common::{assert_fails, on, scaled, simulated, simulator, sleep_ms};

/// Visits the numbers of a range by cutting it unevenly.
struct Visitor {
    seen: Vec<u32>,
    largest: Shared<u32>,
}

impl Worker for Visitor {
    type Task = std::ops::Range<u32>;

    fn run(&mut self, range: Self::Task, tasks: &mut Spawner<Self::Task>) {
        tasks.simulate_work(Duration::from_micros(u64::from(range.start % 3) * 200));
        self.seen.push(range.start);
        self.largest.offer(range.start);
        let cut = range.start + 1 + (range.len() as u32 - 1) * (1 + range.start % 4) / 5;
        for part in [range.start + 1..cut, cut..range.end].into_iter().filter(|part| !part.is_empty()) {
            if part.start % 5 == 0 { tasks.spawn_with_priority(part, range.start.into()) } else { tasks.spawn(part) }
        }
    }
}

#[test]
fn every_task_runs_once_and_all_ranks_end_with_the_best_value() {
    on(&[1, 2, 3, 13]).passes(async |whole| {
        let half = whole.split(whole.rank() % 2, 0).await?;
        for world in [&whole, &half, &whole] {
            let each = scaled(world, 5000, 150);
            let starters = 1 + Dice::of(world).below(world.size()) as u32;
            let visitor = Visitor { seen: Vec::new(), largest: Shared::max(world, "largest", 0)? };
            let own = world.rank() as u32;
            let roots = (own < starters).then_some(own * each..(own + 1) * each);
            let Visitor { seen, largest } = TaskPool::new(world, "visits", visitor)?.run(roots).await?;
            assert_eq!(largest.get(), starters * each - 1);
            let mut all = world.all_gather(seen).await?.concat();
            all.sort_unstable();
            assert!(all.into_iter().eq(0..starters * each));
        }
        Ok(())
    });
}

#[test]
fn the_work_of_one_rank_spreads_to_all() {
    let job = async |world: World| {
        let visitor = Visitor { seen: Vec::new(), largest: Shared::max(&world, "largest", u32::MAX)? };
        let visitor = TaskPool::new(&world, "visits", visitor)?.run((world.rank() == 7).then_some(0..11_000)).await?;
        assert!((500..1500).contains(&visitor.seen.len()), "{} tasks", visitor.seen.len());
        Ok(())
    };
    simulated(move || simulator(11).sweep(10, job)).unwrap();
}

struct Ordered(Vec<i64>);

impl Worker for Ordered {
    type Task = i64;

    fn run(&mut self, task: i64, tasks: &mut Spawner<i64>) {
        assert!(task != 13, "an unlucky task");
        self.0.push(task);
        if task == 0 {
            [100, 101].into_iter().for_each(|task| tasks.spawn(task));
            [-3, 7, 2].into_iter().for_each(|task| tasks.spawn_with_priority(task, task));
        }
    }
}

#[test]
fn a_rank_runs_its_tasks_by_priority_and_then_the_newest_first() {
    on(&[1]).seeds(10).passes(async |world| {
        assert_eq!(TaskPool::new(&world, "order", Ordered(Vec::new()))?.run([0]).await?.0, [0, 7, 2, -3, 101, 100]);
        assert!(TaskPool::new(&world, "order", Ordered(Vec::new()))?.run([]).await?.0.is_empty());
        Ok(())
    });
}

#[test]
fn a_panic_in_a_task_ends_the_job() {
    on(&[3]).seeds(5).fails(ErrorKind::Panic, &["an unlucky task"], async |world| {
        TaskPool::new(&world, "order", Ordered(Vec::new()))?.run((world.rank() == 1).then_some(13)).await?;
        Ok(())
    });
}

#[derive(Serialize, Deserialize)]
enum Local {
    #[serde(skip)]
    Only,
}

struct Idler;

impl Worker for Idler {
    type Task = Local;

    fn run(&mut self, _: Local, tasks: &mut Spawner<Local>) {
        tasks.simulate_work(Duration::from_millis(1));
    }
}

#[test]
fn only_a_stolen_task_is_encoded() {
    let job = async |world: World| {
        let roots = (0..100).filter(|_| world.rank() == 0).map(|_| Local::Only);
        TaskPool::new(&world, "local", Idler)?.run(roots).await?;
        Ok(())
    };
    simulated(move || simulator(1).run(job)).unwrap();
    assert_fails(simulated(move || simulator(2).run(job)), ErrorKind::Encoding, &["task pool \"local\"", "Local"]);
}

#[test]
fn a_shared_value_reaches_ranks_that_make_it_late_or_behind_those_that_have_dropped_it() {
    on(&[2, 6, 9]).passes(async |world| {
        sleep_ms(world.rank() as u64 % 3).await;
        let least = Shared::min(&world, "least", f64::INFINITY)?;
        assert!(!least.offer(f64::NAN));
        (0..20).rev().for_each(|step| _ = least.offer((step + world.size() - world.rank()) as f64));
        assert_eq!(least.settled().await?, 1.0);
        assert!(!least.offer(1.0));
        let least = (world.rank() % 2 == 1).then_some(least);
        world.barrier().await?;
        least.iter().for_each(|least| _ = least.offer(-(world.rank() as f64)));
        world.quiet().await?;
        least.inspect(|least| assert_eq!(least.get(), 1.0 - (world.size() / 2 * 2) as f64));
        Ok(())
    });
}

#[test]
fn ranks_that_start_a_shared_value_differently_are_told() {
    on(&[2]).seeds(5).fails(ErrorKind::Mismatch, &["shared value \"best\"", "a first value"], async |world| {
        let _best = Shared::min(&world, "best", world.rank())?;
        Ok(world.quiet().await?)
    });
}
