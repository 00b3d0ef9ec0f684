//! A task pool's handle, and the loop that runs one rank's tasks.

use std::any::type_name;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::channel::{PoolChannel, PoolMessage};
use super::shared::own_offers_spread;
use super::spawner::{Spawner, StolenTasks};
use super::stealing::Stealing;
use crate::base::{Error, Rank, Result, RunningCode, Site, fingerprint};
use crate::bridge::{Claim, Parcel};
use crate::rank::{Hold, TransportKind, World};

/// A rank runs tasks for about this long before it looks for messages, and lets its actors run.
const SLICE: Duration = Duration::from_micros(50);
/// The clock is read after this many tasks at most.
const LONGEST_BATCH: u32 = 32;
/// A slice in the simulator has up to this many tasks.
const SIMULATED_SLICE: u64 = 8;
/// tokio's timers count whole milliseconds.
const TIMER_STEP: Duration = Duration::from_millis(1);

/// What runs the tasks of a [`TaskPool`] on one rank, and collects their results.
pub trait Worker: 'static {
    /// A piece of work. A task is encoded only if another rank steals it.
    type Task: Serialize + DeserializeOwned + 'static;

    /// Runs one task, which may spawn more.
    fn run(&mut self, task: Self::Task, tasks: &mut Spawner<Self::Task>);
}

/// Runs tasks on all ranks, and balances them by work stealing. Each task runs exactly once, on any rank.
///
/// ```
/// use ranktor::prelude::*;
///
/// /// Counts the leaves of a binary tree.
/// struct Leaves(u64);
///
/// impl Worker for Leaves {
///     type Task = u32;
///     fn run(&mut self, height: u32, tasks: &mut Spawner<u32>) {
///         match height {
///             0 => self.0 += 1,
///             _ => (0..2).for_each(|_| tasks.spawn(height - 1)),
///         }
///     }
/// }
///
/// ranktor::run(async |world| {
///     let pool = TaskPool::new(&world, "leaves", Leaves(0))?;
///     let Leaves(own) = pool.run((world.rank() == 0).then_some(12)).await?;
///     assert_eq!(world.all_reduce(own, |a, b| a + b).await?, 1 << 12);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("{label}")]
pub struct TaskPool<W> {
    label: String,
    /// The pool's world, in the pool's own scope.
    world: World,
    claim: Rc<Claim>,
    worker: W,
}

impl<W: Worker> TaskPool<W> {
    /// Creates this rank's part of a pool. The name is free again once the pool has run.
    pub fn new(world: &World, name: &str, worker: W) -> Result<Self> {
        let label = format!("task pool {name:?}");
        let claim = world.claim(label.clone(), vec![format!("workers of type `{}`", type_name::<W>())])?;
        Ok(Self { label, world: world.own_scope(claim.fingerprint), claim, worker })
    }

    /// Runs these tasks, those of the other ranks, and all that they spawn. Returns this rank's worker when none is
    /// left on any rank. By then every [`Shared`](crate::Shared) value has the best that a task has offered.
    ///
    /// Every rank must call this. The run goes on if the future is dropped, and a panic in a task ends the job.
    #[track_caller]
    pub fn run<I: IntoIterator<Item = W::Task>>(self, roots: I) -> impl Future<Output = Result<W>> + use<W, I> {
        let task = actix::spawn(self.run_to_end(Spawner::new(roots), Location::caller()));
        async { task.await.map_err(|_| Error::ended())? }
    }

    async fn run_to_end(self, tasks: Spawner<W::Task>, site: Site) -> Result<W> {
        let Self { label, world, claim, worker } = self;
        let channel = PoolChannel::open(&world, claim.fingerprint);
        world.agree(format!("runs {label}"), site, Ok(())).await?;
        let seed = fingerprint((world.seed(), world.rank(), &label));
        let stealing = Stealing::new(Rank(world.rank()), world.size(), seed);
        let mut run = Run { world: &world, worker, tasks, channel, stealing, batch: 1, overslept: Duration::ZERO };
        // The other ranks cannot end without this one's tasks.
        let fail = |error: &Error| world.rank_state().handle.fail(error.clone().after(format_args!("{label}: ")));
        run.until_end().await.inspect_err(fail)?;
        own_offers_spread(world.rank_state()).await;
        world.agree(format!("ends {label}"), site, Ok(())).await?;
        Ok(run.worker)
    }
}

struct Run<'a, W: Worker> {
    world: &'a World,
    worker: W,
    tasks: Spawner<W::Task>,
    channel: PoolChannel,
    stealing: Stealing,
    /// The number of tasks between two readings of the clock.
    batch: u32,
    /// The simulated time that has passed beyond what the tasks took.
    overslept: Duration,
}

impl<W: Worker> Run<'_, W> {
    async fn until_end(&mut self) -> Result<()> {
        let rank_state = self.world.rank_state();
        loop {
            while let Ok(message) = self.channel.messages.try_recv() {
                self.receive(message)?;
            }
            while let Some((thief, signal, stride)) = self.stealing.next_thief(self.tasks.len()) {
                self.channel.send(rank_state, thief, signal, Some(Parcel::of(&self.tasks.split_off(stride))?));
            }
            if self.tasks.len() == 0 {
                self.stealing.on_idle();
            }
            self.stealing.outgoing.drain(..).for_each(|(to, signal)| self.channel.send(rank_state, to, signal, None));
            if self.stealing.has_ended {
                return Ok(());
            } else if self.tasks.len() == 0 {
                let message = self.channel.messages.recv().await.ok_or_else(Error::ended)?;
                self.receive(message)?;
            } else if self.world.transport() == TransportKind::Sim {
                self.simulate_slice().await;
            } else {
                rank_state.handle.run_as(RunningCode::Actor, || self.run_slice());
                rank_state.yield_now().await;
            }
        }
    }

    fn receive(&mut self, PoolMessage { from, signal, tasks, .. }: PoolMessage) -> Result<()> {
        if let Some(tasks) = tasks {
            self.tasks.add_stolen(tasks.decode::<StolenTasks<W::Task>>()?);
        }
        self.stealing.receive(from, signal);
        Ok(())
    }

    fn run_slice(&mut self) {
        let start = Instant::now();
        let mut last = start;
        while last - start < SLICE {
            for _ in 0..self.batch {
                let Some(task) = self.tasks.pop() else { return };
                self.worker.run(task, &mut self.tasks);
            }
            let now = Instant::now();
            self.batch = if now - last < SLICE / 4 { (2 * self.batch).min(LONGEST_BATCH) } else { 1 };
            last = now;
        }
    }

    async fn simulate_slice(&mut self) {
        let rank_state = self.world.rank_state();
        for _ in 0..rank_state.draw(1..=SIMULATED_SLICE).unwrap_or(1) {
            let Some(task) = self.tasks.pop() else { break };
            rank_state.handle.run_as(RunningCode::Actor, || self.worker.run(task, &mut self.tasks));
            if self.tasks.simulated >= self.overslept + TIMER_STEP / 2 {
                let _hold = Hold::new(&rank_state.handle);
                let due = std::mem::take(&mut self.tasks.simulated) - self.overslept;
                let start = Instant::now();
                tokio::time::sleep(due).await;
                self.overslept = start.elapsed().saturating_sub(due);
                break;
            }
        }
        rank_state.yield_now().await;
    }
}
