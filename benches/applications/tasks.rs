//! Work stealing, and how soon an urgent message is handled.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use ranktor::prelude::*;
use ranktor::{Result, TransportKind};
use serde::{Deserialize, Serialize};

use crate::tree::{Counts, Node, Search, Tree, search};
use crate::{ROUNDS, median};

const TREES: [(&str, Tree, u32); 2] = [
    ("geometric", Tree::Geometric { mean: 4.0, depth: 10 }, 19),
    ("binomial", Tree::Binomial { first: 2000, q: 0.124875, m: 8 }, 42),
];
const TASK_TIME: Duration = Duration::from_millis(1);

fn serial(tree: Tree, seed: u32) -> Counts {
    let mut search = Search { tree, counts: Counts::default() };
    let mut stack = vec![Node::root(seed)];
    while let Some(node) = stack.pop() {
        stack.extend(search.visit(node));
    }
    search.counts
}

pub fn uts() -> Result<()> {
    for (name, tree, seed) in TREES {
        let mut ratios = Vec::new();
        for _ in 0..ROUNDS {
            let start = Instant::now();
            let counts = serial(tree, seed);
            let plain = start.elapsed().as_secs_f64();
            let times = Runtime::builder().ranks(2).run(async move |world| {
                world.barrier().await?;
                let start = Instant::now();
                let own = search(&world, tree, seed).await?;
                let time = start.elapsed().as_secs_f64();
                assert_eq!(world.all_reduce(own, Counts::combine).await?, counts);
                Ok(time)
            })?;
            ratios.push(plain / times[0]);
        }
        println!("uts on 2 ranks, {name}: {:.2}x the speed of a serial loop", median(ratios));
    }
    Ok(())
}

struct Timed(Search);

impl Worker for Timed {
    type Task = Node;

    fn run(&mut self, node: Node, tasks: &mut Spawner<Node>) {
        tasks.simulate_work(TASK_TIME);
        self.0.run(node, tasks);
    }
}

pub fn stealing() -> Result<()> {
    const RANKS: usize = 1000;
    let (name, tree, seed) = TREES[0];
    let ranks = Runtime::builder().transport(TransportKind::Sim).ranks(RANKS).run(async move |world| {
        let start = actix::clock::Instant::now();
        let pool = TaskPool::new(&world, "tree", Timed(Search { tree, counts: Counts::default() }))?;
        let Timed(search) = pool.run((world.rank() == 0).then(|| Node::root(seed))).await?;
        Ok((search.counts.nodes, start.elapsed()))
    })?;
    let nodes: u64 = ranks.iter().map(|rank| rank.0).sum();
    assert_eq!(nodes, serial(tree, seed).nodes);
    let time = ranks.iter().map(|rank| rank.1).max().unwrap_or_default();
    let efficiency = TASK_TIME.as_secs_f64() * nodes as f64 / RANKS as f64 / time.as_secs_f64();
    println!(
        "{nodes} tasks of 1 ms on {RANKS} simulated ranks, {name}: {time:.2?}, {:.1}% efficiency",
        100.0 * efficiency
    );
    Ok(())
}

/// Counts the tasks that have ended.
struct Solver(Arc<AtomicU64>);

impl Actor for Solver {
    type Context = Context<Self>;
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
struct Work;

impl Handler<Work> for Solver {
    type Result = ();

    fn handle(&mut self, Work: Work, _: &mut Context<Self>) {
        let start = Instant::now();
        while start.elapsed() < TASK_TIME {}
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "u64")]
struct Done;

impl Handler<Done> for Solver {
    type Result = u64;

    fn handle(&mut self, Done: Done, _: &mut Context<Self>) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

remote!(Solver: Work, #[urgent] Done);

pub fn urgent() -> Result<()> {
    let done = Arc::<AtomicU64>::default();
    let job = Runtime::builder().ranks(2).run(async move |world| {
        let solver = Group::new(&world, "solvers", Solver(done.clone()))?.on(1);
        if world.rank() == 0 {
            (0..1400).for_each(|_| solver.do_send(Work));
            let mut waits = Vec::new();
            for _ in 0..50 {
                actix::clock::sleep(3 * TASK_TIME).await;
                let reply = solver.send(Done);
                let before = done.load(Ordering::SeqCst);
                waits.push(reply.await?.saturating_sub(before));
            }
            assert!(done.load(Ordering::SeqCst) < 400, "fewer than 1,000 tasks were queued");
            println!(
                "an urgent message behind 1,000 tasks of 1 ms: {} of them end first at most",
                waits.iter().max().unwrap_or(&0)
            );
        }
        Ok(())
    });
    job.map(drop)
}
